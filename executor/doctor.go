package executor

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/sandbox"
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
func Examine(ctx context.Context, options Options) (findings []Finding, err error) {
	var w *Workspace
	if _, findErr := workspace.Find(options.Dir); findErr == nil {
		w, err = Open(options)
	} else {
		w, err = openEmpty(options)
		if w != nil {
			defer fsutil.RemoveAll(w.scratch.root) //nolint:errcheck // it lies in the temporary folder
		}
	}
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	can := w.machine.probe()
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
	findings = append(findings, Finding{Name: "results", OK: w.Policy.Write != "" || len(w.Policy.Take) > 0, Detail: w.Policy.Row}, w.examineStore(ctx))
	if w.Remote != nil {
		findings = append(findings, w.examineRemote(ctx))
	}
	cache := w.newCache()
	defer cache.Close()
	for _, tool := range cache.Action(actions.NewStep("doctor", nil)).Tools(ctx) {
		f := Finding{Name: "tool " + tool.Name, OK: tool.Err == nil, Detail: tool.Version}
		if !f.OK {
			f.Detail, f.Remedy = tool.Err.Error(), "mend the install; until then, steps that run it are not stored"
		}
		findings = append(findings, f)
	}
	return findings, nil
}

func openEmpty(options Options) (*Workspace, error) {
	root, err := os.MkdirTemp("", "tq-doctor-")
	if err == nil {
		root, err = filepath.EvalSymlinks(root)
	}
	if err != nil {
		return nil, err
	}
	w := newWorkspace(options, root)
	return w, w.openBare()
}

func (w *Workspace) examineStore(ctx context.Context) Finding {
	probe := []byte("tq doctor")
	err := w.Store.Put(ctx, cas.Sum(probe), cas.Bytes(probe))
	if err == nil {
		err = errors.Join(w.Store.RemoveBlob(cas.Sum(probe)), w.Store.CheckOwnership())
	}
	if err != nil {
		return Finding{Name: "store", Detail: err.Error(), Remedy: "set TQ_CACHE_DIR to a folder of its own that you can write"}
	}
	return Finding{Name: "store", OK: true, Detail: fmt.Sprintf("%s, kept under %s", w.Store.Dir(), humanize.IBytes(uint64(w.Store.Limit())))}
}

func (w *Workspace) examineRemote(ctx context.Context) Finding {
	instance := w.sharedScope().Instance(w.Project.Instance)
	canWrite, err := w.Remote.CanWrite(ctx, instance)
	switch {
	case err != nil:
		return Finding{Name: "remote", Detail: err.Error(), Remedy: "check TQ_REMOTE and TQ_TOKEN; runs go on without it"}
	case w.Policy.CI && w.Policy.Write != "" && !canWrite:
		return Finding{Name: "remote", Detail: "it answers, but does not let this job write " + instance, Remedy: "give the job a token for that scope"}
	}
	return Finding{Name: "remote", OK: true, Detail: "it answers"}
}
