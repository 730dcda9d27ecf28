package actions

import (
	"context"
	"slices"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
)

// maxIndex is how many read sets a base action leads to.
const maxIndex = 16

// A shelf is one scope of one store.
type shelf struct {
	cas.Store
	scope    scope.Scope
	instance string
	remote   bool
}

func (c *Cache) onDisk(s scope.Scope) shelf {
	return shelf{c.Store, s, s.Instance(c.Project.Instance), false}
}

// onRemote is false where the scope is not shared, or there is no remote.
func (c *Cache) onRemote(s scope.Scope) (shelf, bool) {
	return shelf{c.Remote, s, s.Instance(c.Project.Instance), true}, c.Remote != nil && s != scope.Local
}

// shelves returns the disk's shelves for scopes, and then the remote's.
func (c *Cache) shelves(scopes []scope.Scope) []shelf {
	var all []shelf
	for _, s := range scopes {
		all = append(all, c.onDisk(s))
	}
	for _, s := range scopes {
		if remote, ok := c.onRemote(s); ok {
			all = append(all, remote)
		}
	}
	return all
}

// get returns the entry of an action, which is given with no scope.
func (s shelf) get(ctx context.Context, action []byte) (*repb.ActionResult, error) {
	return s.GetResult(ctx, s.instance, keyOf(inScope(action, s.scope)))
}

func (s shelf) put(ctx context.Context, action []byte, entry *repb.ActionResult) error {
	action = inScope(action, s.scope)
	if s.remote { // the protocol asks for it
		if err := s.Put(ctx, cas.Sum(action), cas.Bytes(action)); err != nil {
			return err
		}
	}
	return s.PutResult(ctx, s.instance, keyOf(action), entry)
}

// readSets returns the read sets that a base action leads to, newest first.
func (s shelf) readSets(ctx context.Context, b *base) ([]cas.Digest, error) {
	entry, err := s.get(ctx, b.action(cas.Digest{}))
	var digests []cas.Digest
	for _, file := range entry.GetOutputFiles() {
		if digest, err := cas.FromProto(file.GetDigest()); err == nil && len(digests) < maxIndex {
			digests = append(digests, digest)
		}
	}
	return digests, err
}

// index puts a result's read set first among those of its base action. Two runs
// that do so at once may lose one, which costs a rerun.
func (s shelf) index(ctx context.Context, b *base, r *Result) error {
	action, shape := b.action(cas.Digest{}), r.reads.shape()
	old, _ := s.get(ctx, action)
	entry := origin{Kind: kindIndex, Step: r.Step}.entry(time.Now())
	entry.OutputFiles = []*repb.OutputFile{{Path: shape, Digest: r.files[readsFile].Proto()}}
	others := slices.DeleteFunc(old.GetOutputFiles(), func(f *repb.OutputFile) bool { return f.GetPath() == shape })
	entry.OutputFiles = append(entry.OutputFiles, others[:min(len(others), maxIndex-1)]...)
	return s.put(ctx, action, entry)
}

// nameCommand and nameAction stand for a step's name alone, whatever its key.
func nameCommand(step string) []byte {
	return marshal(&repb.Command{Arguments: []string{"tq", "latest", asText(step)}})
}

func nameAction(step string) []byte {
	return marshal(&repb.Action{CommandDigest: cas.Sum(nameCommand(step)).Proto(), InputRootDigest: cas.Sum(nil).Proto(), Salt: []byte(keySalt)})
}

// markLatest lets people find a result by its step's name. No lookup uses it.
func (s shelf) markLatest(ctx context.Context, r *Result) error {
	if command := nameCommand(r.Step); s.remote {
		if err := s.Put(ctx, cas.Sum(command), cas.Bytes(command)); err != nil {
			return err
		}
	}
	return s.put(ctx, nameAction(r.Step), origin{Kind: kindLatest, Step: r.Step, Key: cas.Digest(r.Key)}.entry(r.Made))
}

// latest returns the last result that was made for a step of this name.
func (s shelf) latest(ctx context.Context, step string) (*Result, error) {
	entry, err := s.get(ctx, nameAction(step))
	if err != nil {
		return nil, err
	}
	return s.byKey(ctx, cas.Key(originOf(entry).Key))
}

// byKey returns the result that people know by a key.
func (s shelf) byKey(ctx context.Context, key cas.Key) (*Result, error) {
	action, err := readRecord(ctx, s, cas.Digest(key))
	if err != nil {
		return nil, err
	}
	entry, err := s.get(ctx, action)
	if err != nil {
		return nil, err
	}
	return parseResult(entry)
}
