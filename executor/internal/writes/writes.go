// Package writes decides where a step's files go: its outputs into the checkout, the rest beside its log.
package writes

import (
	"context"
	"fmt"
	"os"
	"sync"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/executor/internal/deliver"
	"github.com/tq/tq/executor/internal/scratch"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Checkout is the folder that receives outputs. It is safe for concurrent use.
type Checkout struct {
	Root    string
	Store   *disk.Store
	Scratch *scratch.Dir

	leftovers    sync.Once
	leftoversErr error
	strays       sync.Map // by step, the once that moves them from among its outputs
	mu           sync.Mutex
	cacheUsers   map[string]int // by path, how many steps in place are using a cache
}

// A Report is what a person should know of where files went.
type Report struct {
	Notes     []string
	Displaced []string // workspace paths
}

func (r *Report) note(format string, args ...any) {
	r.Notes = append(r.Notes, fmt.Sprintf(format, args...))
}

// A Run holds what one run of a command writes, until one of its methods is called.
type Run interface {
	// Deliver puts the outputs of a pass in the checkout, and the other files in the folder kept.
	Deliver(ctx context.Context, trace *access.Trace, made *actions.Outputs, kept string) (Report, error)
	// Reject moves what the command wrote to the folder kept, and leaves the old outputs in the checkout.
	Reject(trace *access.Trace, kept string) (Report, error)
}

// DeliverHit makes the checkout hold a result's outputs. copyBlob writes a blob to an empty file.
func (c *Checkout) DeliverHit(ctx context.Context, a *actions.Action, result *actions.Result, copyBlob func(context.Context, *actions.Result, cas.Digest, *os.File) error) (Report, error) {
	return c.deliver(a, nil, result.Outputs, result.Removed, func(_ string, entry cas.Entry, dst string) error {
		return fsutil.Create(dst, func(file *os.File) error { return copyBlob(ctx, result, entry.Digest, file) })
	})
}

// LeaveOut removes a step's older outputs, unless they are those of a result.
func (c *Checkout) LeaveOut(a *actions.Action, result *actions.Result) (Report, error) {
	have, err := actions.CurrentOutputs(a, result.Outputs, nil)
	if err != nil || have.Digest() == result.Outputs.Digest() {
		return Report{}, err
	}
	return c.deliver(a, nil, nil, nil, nil)
}

func (c *Checkout) deliver(a *actions.Action, l *actions.Launch, want *cas.Folder, removed []string, fetch func(string, cas.Entry, string) error) (Report, error) {
	have, err := actions.CurrentOutputs(a, want, removed)
	if err != nil {
		return Report{}, err
	}
	d := &deliver.Delivery{
		Root: c.Root, Owns: a.Claim().Owns, Standing: a.Claim().StandingOf, Displacer: c.displacer(), Fetch: fetch,
		Staging: func() (string, error) { return c.Scratch.Name(".") }, KeepFolderModes: a.Step.AutoOutputs,
	}
	err = actions.Deliver(a, l, have, want, removed, func(plan *actions.Delivery) ([]actions.Placed, error) {
		d.Edited, d.Mtime = plan.Edited, plan.Mtime
		err := d.Apply(have, want)
		return d.Placed, err
	})
	report := c.report(d.Displacer)
	for _, path := range d.Left {
		report.note("%s was edited meanwhile, and stays as you left it", path)
	}
	return report, err
}

func (c *Checkout) displacer() *deliver.Displacer {
	return &deliver.Displacer{Folder: scratch.DisplacedFolder(c.Root)}
}

func (c *Checkout) report(d *deliver.Displacer) (r Report) {
	for _, path := range d.Displaced {
		shown, _ := hostpath.Rel(c.Root, path)
		r.Displaced = append(r.Displaced, shown)
	}
	return r
}
