package snapshot

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/classify"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// maxDownloads is how many of a fetch's paths, the shallowest, must exist for it to count as done.
const maxDownloads = 4000

// A Run is what a step did after its snapshot was taken.
type Run struct {
	Trace   *access.Trace
	Unkeyed []string // host paths that it was given outside its key
	Opened  classify.OpenedDocuments

	Outputs   *cas.Folder
	Removed   []string
	HoldsRoot bool // an output holds the checkout's path
	// DeliveredTo reports whether tq itself may have changed a folder during the run.
	DeliveredTo func(dir string) bool
}

// A Key is all that a result is stored under.
type Key struct {
	Base   key.Base
	Reads  readset.Set
	Stamps readset.Set            // what counts on this machine only
	Parts  map[string]*cas.Folder // all that an unobserved step could see
}

// KeyOf returns the key of a run. Its error is a cause.Cause where something in the key changed meanwhile.
func KeyOf(ctx context.Context, before *Snapshot, run Run) (Key, error) {
	step, trace := before.Subject.Grants.Step, run.Trace
	// Each of the two clocks is read twice, and they part only if the wall clock was set.
	if jump := time.Since(before.taken) - time.Since(before.taken.Round(0)); jump.Abs() > 500*time.Millisecond {
		return Key{}, cause.ClockSet.Of()
	}
	expected, tick := before.Base.Inputs, before.Tick
	if step.AutoOutputs && !trace.Isolated && trace.Observed {
		// It may have changed its inputs itself, and the observer has checked those that it read.
		expected, tick = inputsAfter(before.Subject.Grants, expected, run.Outputs, run.Removed), 0
	}
	now, err := look(ctx, before.Subject, before.Unobserved, tick)
	if err != nil {
		return Key{}, err
	}
	if now.f.Base.Inputs.Digest() != expected.Digest() || !slices.Equal(now.reads, before.Reads) {
		return Key{}, cause.InputChanged.Of()
	}
	for node, ctime := range before.folders {
		path, _ := before.Subject.Grants.Layout.Checkout.Rel(node.Path())
		if now.f.View.Reader.Stat(node).Stamp.Ctime != ctime && !run.DeliveredTo(path) {
			return Key{}, cause.ListingChanged.Of(path)
		}
	}
	k := Key{Base: before.Base, Reads: now.reads, Parts: now.f.Parts}
	var more []readset.Read
	if trace.Observed {
		if k.Reads, k.Stamps, err = observedReads(ctx, before, now.f, run); err != nil {
			return Key{}, err
		}
	} else if step.Network {
		more = assumedDownloads(before.Subject.Tools.Tools())
	}
	if run.HoldsRoot && !step.Relocatable {
		more = append(more, readset.How.Of(readset.CheckoutPath))
	}
	more, err = now.f.Evaluate(readset.New(more))
	k.Reads = readset.New(slices.Concat(k.Reads, more))
	return k, err
}

// assumedDownloads returns what an unobserved step with network is taken to have fetched.
func assumedDownloads(tools []*spec.Tool) []readset.Read {
	reads := []readset.Read{readset.How.Of(readset.Machine)}
	for _, tool := range tools {
		for _, template := range tool.Downloads {
			reads = append(reads, readset.Download.Of(readset.InTool(tool.Name, template, "")))
		}
	}
	return reads
}

func observedReads(ctx context.Context, before *Snapshot, f *fingerprint.Fingerprinter, run Run) (reads, stamps readset.Set, err error) {
	found, err := classify.Trace(ctx, classify.Input{Trace: run.Trace, View: f.View, Tools: before.Subject.Tools, Unkeyed: run.Unkeyed, Opened: run.Opened})
	if err != nil {
		return nil, nil, err
	}
	v := verifier{f, run.Trace, before.Tick}
	if err := v.unchanged(found.Checked); err != nil {
		return nil, nil, err
	}
	if err := v.takeFromObserver(); err != nil {
		return nil, nil, err
	}
	if reads, err = f.Evaluate(readset.New(found.Keyed)); err != nil {
		return nil, nil, err
	}
	limit := len(reads) + maxDownloads
	for _, read := range found.Downloads {
		if len(reads) < limit {
			if read.Value, _ = f.Value(read, false); read.Value == readset.Present {
				reads = append(reads, read)
			}
		}
	}
	if stamps, err = f.Evaluate(readset.New(found.Stamps)); err != nil {
		return nil, nil, err
	}
	// A file may have changed between the first check and its hashing.
	return readset.New(reads), stamps, v.unchanged(found.Checked)
}

// WorkspaceReads returns today's values of what a run read in the workspace, whatever its
// verdict. Its error says if those may not be what the run saw.
func WorkspaceReads(ctx context.Context, before *Snapshot, trace *access.Trace) (readset.Set, error) {
	s := before.Subject
	if !trace.Observed {
		var err error
		if trace.Isolated {
			_, err = look(ctx, s, before.Unobserved, before.Tick)
		}
		return before.Reads, err
	}
	f, err := fingerprint.New(ctx, s, s.Grants.Layout.Checkout.Tree.FreshReader())
	if err != nil {
		return nil, err
	}
	found, v := classify.Workspace(ctx, classify.Input{Trace: trace, View: f.View, Tools: s.Tools}), verifier{f, trace, before.Tick}
	if s.Grants.Step.AutoOutputs { // what it changed has been delivered over what it saw
		found.Checked = slices.DeleteFunc(found.Checked, func(a *access.Access) bool { return a.Did(access.Write) })
	} else if trace.Isolated {
		if err := v.takeFromObserver(); err != nil {
			return nil, err
		}
	}
	reads, err := f.Evaluate(readset.New(found.Keyed))
	return reads, cmp.Or(err, v.unchanged(found.Checked))
}
