package executor

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/executor/internal/engine"
	"github.com/tq/tq/executor/session"
)

// trialScope is where a machine with no shared scope of its own tries to write.
const trialScope scope.Scope = "branch/tq-doctor"

// examineRemote finds out by trying, since servers differ in what the protocol leaves open.
func examineRemote(ctx context.Context, s *session.Session) []Finding {
	own := s.Policy.Write
	if own == "" || own == scope.Local {
		own = trialScope
	}
	instance, trusted := own.Instance(s.Project.Instance), scope.Trusted.Instance(s.Project.Instance)
	canWriteTrusted, err := s.Remote.CanWrite(ctx, trusted)
	if err == nil {
		err = tryReading(ctx, s.Remote, trusted)
	}
	// A laptop may be denied the trial's scope, but a server that does not know the name knows no pull request's.
	if err == nil {
		if err = tryReading(ctx, s.Remote, instance); own == trialScope && errors.Is(err, cas.ErrDenied) {
			err = nil
		}
	}
	if err != nil {
		remedy := "check the address, and this machine's access to it; runs go on without it"
		if _, overGRPC := s.Remote.(*remote.Client); overGRPC {
			remedy = "check TQ_REMOTE and TQ_TOKEN; for a server that takes only the instance names in its configuration, add one, as in grpcs://HOST/main"
		}
		return []Finding{{Name: "remote", Detail: err.Error(), Remedy: remedy}}
	}
	findings := []Finding{{Name: "remote", OK: true, Detail: "it answers"}}
	if canWriteTrusted && own != scope.Trusted {
		findings = append(findings, Finding{Name: "remote trust", Detail: "these credentials could write " + trusted + ", whose results everyone takes",
			Remedy: "let only CI on the default branch write there, and give this machine other credentials"})
	} else if own != scope.Trusted {
		findings = append(findings, Finding{Name: "remote trust", OK: true, Detail: "these credentials cannot write " + trusted})
	}
	switch canWrite, err := s.Remote.CanWrite(ctx, instance); {
	case err == nil && canWrite:
		return append(findings, examineWrites(ctx, s, instance, trusted))
	case own != trialScope:
		return append(findings, Finding{Name: "remote writes", Detail: "it does not let this job write " + instance, Remedy: "give the job credentials for that scope"})
	}
	return findings
}

func tryReading(ctx context.Context, shared cas.Remote, instance string) error {
	if _, err := shared.In(instance).GetResult(ctx, instance, cas.Key(cas.Sum([]byte(rand.Text())))); !errors.Is(err, cas.ErrNotFound) {
		return err
	}
	return nil
}

func examineWrites(ctx context.Context, s *session.Session, instance, trusted string) Finding {
	f := Finding{Name: "remote writes"}
	replaced, blob, err := tryReplacing(ctx, s, instance)
	switch {
	case err != nil:
		f.Detail, f.Remedy = err.Error(), "let these credentials write and delete in "+instance
	case !replaced:
		f.Detail = "it still gives the old entry after one is replaced, so withdrawals and new read sets may go unseen"
		f.Remedy = "turn off the server's cache of action results, or use another remote"
	default:
		f.OK, f.Detail = true, "an entry in "+instance+" can be written and replaced"
		if missing, _ := s.Remote.In(trusted).Missing(ctx, []cas.Digest{blob}); len(missing) > 0 {
			f.Detail += "; each scope keeps its own blobs"
		}
	}
	return f
}

// tryReplacing writes an entry twice, under a key that no step has, and reads it back with a new client each time.
func tryReplacing(ctx context.Context, s *session.Session, instance string) (replaced bool, blob cas.Digest, err error) {
	store := s.Remote.In(instance)
	put := func(message proto.Message) cas.Digest {
		data, marshalErr := proto.Marshal(message)
		err = errors.Join(err, marshalErr, store.Put(ctx, cas.Sum(data), cas.Bytes(data)))
		return cas.Sum(data)
	}
	blob = put(&repb.Command{Arguments: []string{"tq doctor", rand.Text()}})
	key := cas.Key(put(&repb.Action{CommandDigest: blob.Proto(), InputRootDigest: cas.Sum(nil).Proto()}))
	for _, worker := range []string{"first", "second"} {
		if err == nil {
			err = store.PutResult(ctx, instance, key, &repb.ActionResult{ExecutionMetadata: &repb.ExecutedActionMetadata{Worker: worker}})
		}
		if err = errors.Join(err, s.Remote.Flush(ctx)); err != nil {
			return false, blob, err
		}
		reader, err := s.OpenRemote()
		if err != nil {
			return false, blob, err
		}
		entry, err := reader.In(instance).GetResult(ctx, instance, key)
		if _ = reader.Close(); err != nil {
			return false, blob, err
		}
		replaced = entry.GetExecutionMetadata().GetWorker() == worker
	}
	return replaced, blob, nil
}

// examineEngine runs a command that does nothing, with the longest timeout that a step has.
func examineEngine(ctx context.Context, s *session.Session) Finding {
	longest := spec.NewStep("any step", nil)
	for _, step := range s.Project.Steps {
		if step.Timeout > longest.Timeout && step.NeedsThisMachine() == "" {
			longest = step
		}
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	writes, err := os.MkdirTemp("", "tq-doctor-")
	if err == nil {
		defer os.RemoveAll(writes)
		_, err = s.Engine.Run(ctx, &engine.Command{Args: []string{"true"}, Dir: ".", Files: cas.NewFolder(nil, cas.FolderMode), Timeout: longest.Timeout, Log: io.Discard, Writes: writes})
	}
	switch {
	case errors.Is(err, engine.ErrLimitRefused):
		return Finding{Name: "workers", Detail: err.Error(), Remedy: fmt.Sprintf("lower the timeout of %s, or raise the service's limit", longest.Name)}
	case err != nil:
		return Finding{Name: "workers", Detail: err.Error(), Remedy: "check --remote-exec and the credentials; steps run here meanwhile"}
	}
	return Finding{Name: "workers", OK: true, Detail: fmt.Sprintf("one ran a command with a timeout of %v", longest.Timeout)}
}
