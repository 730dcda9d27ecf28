package executor

import (
	"context"
	"errors"
	"fmt"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/fsutil"
)

// A Finding is one thing that tq can or cannot do here.
type Finding struct {
	Name   string `json:"name"`
	OK     bool   `json:"ok"`
	Detail string `json:"detail"`
	Remedy string `json:"remedy,omitempty"`
}

// Examine tries what a run would need: in the workspace if there is one, else in an empty folder.
func Examine(ctx context.Context, options session.Options) (findings []Finding, err error) {
	open := session.Open
	if _, err := workspace.Find(options.Dir); err != nil {
		root, err := os.MkdirTemp("", "tq-doctor-")
		if err != nil {
			return nil, err
		}
		defer fsutil.RemoveAll(root) //nolint:errcheck // it lies in the temporary folder
		options.Dir, open = fsutil.RealPath(root), func(o session.Options) (*session.Session, error) { return session.OpenBare(o) }
	}
	s, err := open(options)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, s.Close()) }()
	can := s.Machine.Probe()
	finding := func(name string, ability sandbox.Ability, meaning string) Finding {
		if ability.OK {
			return Finding{Name: name, OK: true, Detail: meaning}
		}
		return Finding{Name: name, Detail: ability.Cause, Remedy: ability.Remedy}
	}
	findings = []Finding{
		finding("isolation", can.Isolate, "steps see a fresh clone, a read-only host and only a loopback"),
		finding("observation", can.Observe, "steps are keyed by what they read"),
	}
	if !can.Isolate.OK {
		findings = append(findings, finding("landlock", can.Landlock, "steps in place cannot write outside the workspace"))
	}
	findings = append(findings, Finding{Name: "results", OK: s.Policy.Write != "" || len(s.Policy.Take) > 0, Detail: s.Policy.Row}, examineStore(ctx, s.Store))
	if s.Remote != nil {
		findings = append(findings, examineRemote(ctx, s)...)
	}
	if s.Engine != nil {
		findings = append(findings, examineEngine(ctx, s))
	}
	cache := s.NewCache()
	defer cache.Close()
	for _, tool := range actions.Plan(cache, spec.NewStep("doctor", nil)).ToolVersions(ctx) {
		f := Finding{Name: "tool " + tool.Name, OK: tool.Err == nil, Detail: tool.Version}
		if !f.OK {
			f.Detail, f.Remedy = tool.Err.Error(), "mend the install or its tool(); until then, steps that may run it are not stored"
		}
		findings = append(findings, f)
	}
	return findings, nil
}

func examineStore(ctx context.Context, store *disk.Store) Finding {
	probe := []byte("tq doctor")
	err := store.Put(ctx, cas.Sum(probe), cas.Bytes(probe))
	if err == nil {
		err = errors.Join(store.RemoveBlob(cas.Sum(probe)), store.CheckOwnership())
	}
	if err != nil {
		return Finding{Name: "store", Detail: err.Error(), Remedy: "set TQ_CACHE_DIR to a folder of its own that you can write"}
	}
	return Finding{Name: "store", OK: true, Detail: fmt.Sprintf("%s, kept under %s", store.Dir(), humanize.IBytes(uint64(store.Limit())))}
}
