package results

import (
	"cmp"
	"context"
	"strings"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// A Pass is a result that is yet to be stored, with its records. Its outputs' blobs are on disk already.
type Pass struct {
	Result      Result // without its Key, Log and Stderr
	Log, Stderr string // files; Stderr is "" where Log holds both streams
	Report      []byte // all the tests' outcomes

	Base   key.Base
	Reads  readset.Set
	Stamps readset.Set // what counts on this machine only
	Seen   *cas.Folder // all that an unobserved step could see, or nil
}

// Save stores a pass on disk, and starts to upload it.
func Save(ctx context.Context, s *Stores, pass Pass) (*Result, error) {
	result := &pass.Result
	tree := result.Outputs.Tree()
	if _, err := cas.ParseTree(tree); err != nil {
		return nil, cause.NameNotUTF8.Of()
	}
	reads := pass.Reads.Encode()
	action := pass.Base.With(cas.Sum(reads))
	records := map[string][]byte{actionFile: action, commandFile: pass.Base.Command.Bytes, inputsFile: pass.Base.Inputs.Tree(), readsFile: reads}
	if pass.Seen != nil {
		records[viewFile] = pass.Seen.Tree()
	}
	if len(result.Removed) > 0 {
		records[removedFile] = []byte(strings.Join(result.Removed, "\x00"))
	}
	if len(pass.Report) > 0 {
		records[reportFile] = pass.Report
	}
	var stamps cas.Digest
	var errs [4]error
	result.tree, errs[0] = s.putRecord(ctx, tree)
	stamps, errs[1] = s.putRecord(ctx, pass.Stamps.Encode())
	result.Log, errs[2] = putLog(ctx, s, pass.Log)
	result.Stderr, errs[3] = putLog(ctx, s, pass.Stderr)
	err := cmp.Or(errs[:]...)
	if err == nil {
		err = s.disk.PutResult(ctx, scope.Machine, s.stampsKey(action.Key()), &repb.ActionResult{StdoutDigest: stamps.Proto()})
	}
	if err == nil {
		err = store(ctx, s, keyed{result, pass.Base, pass.Reads, action}, records)
	}
	if err != nil {
		return nil, s.DiskFailed(err)
	}
	s.upload(ctx, keyed{result, pass.Base, pass.Reads, action})
	return result, nil
}

func putLog(ctx context.Context, s *Stores, path string) (cas.Digest, error) {
	if path == "" {
		return cas.Sum(nil), nil
	}
	return s.disk.PutFile(ctx, path)
}

// store writes a result's records before the entry that names them.
func store(ctx context.Context, s *Stores, k keyed, records map[string][]byte) (err error) {
	k.result.Key, k.result.records = k.action.Key(), map[string]cas.Digest{}
	for name, data := range records {
		digest, putErr := s.putRecord(ctx, data)
		k.result.records[name], err = digest, cmp.Or(err, putErr)
	}
	if err != nil {
		return err
	}
	return s.onDisk(k.result.Scope).publish(ctx, k)
}

// Withdraw ends every pass that a query finds, for the readers of one scope, and returns the key of
// one. It stores the result that describe gives in the place of each.
func Withdraw(ctx context.Context, s *Stores, q Query, describe func() Result) (last cas.Key, found bool) {
	search := newSearch(ctx, s, q)
	search.keysOnly = true
	passes := map[cas.Key]readset.Set{}
	for hit := range search.passes {
		last, passes[hit.Result.Key] = hit.Result.Key, hit.Reads
	}
	for _, reads := range passes {
		withdrawal := describe()
		withdrawal.Withdrawn = true
		k := keyed{&withdrawal, q.Base, reads, q.Base.With(cas.Sum(reads.Encode()))}
		if err := store(ctx, s, k, map[string][]byte{actionFile: k.action, commandFile: q.Base.Command.Bytes}); err != nil {
			_ = s.DiskFailed(err)
		}
		s.upload(ctx, k)
	}
	return last, len(passes) > 0
}
