package snapshot

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/internal/paths"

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

	// Inherited is what the caches that it started with rest on, with the values that they had then.
	Inherited readset.Set
	// How is the circumstances, such as readset.CheckoutPath, on which its result rests.
	How []string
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
	now, err := look(ctx, before.Subject, before.Unobserved, before.Tick)
	if err != nil {
		return Key{}, err
	}
	if now.f.Base.Inputs.Digest() != before.Base.Inputs.Digest() || !slices.Equal(now.reads, before.Reads) {
		was := fingerprint.Merged(before.Parts).Merge(before.Base.Inputs)
		if path := difference(was, fingerprint.Merged(now.f.Parts).Merge(now.f.Base.Inputs)); path != "" {
			return Key{}, cause.FileChanged.Of(path)
		}
		return Key{}, cause.InputChanged.Of()
	}
	for node, was := range before.folders {
		path, _ := before.Subject.Grants.Layout.Checkout.Rel(node.Path())
		is := now.f.View.Reader.Stat(node).Stamp
		// In place, the step's own writes change folders. A move of the folder itself leaves its mtime.
		if is.Ctime != was.Ctime && (trace.Isolated && !run.DeliveredTo(path) || !trace.Isolated && is.Mtime == was.Mtime) {
			return Key{}, cause.ListingChanged.Of(path)
		}
	}
	k := Key{Base: before.Base, Reads: now.reads, Parts: now.f.Parts}
	var more []readset.Read
	if trace.Observed {
		if k.Reads, k.Stamps, err = observedReads(ctx, before, now.f, run); err != nil {
			return Key{}, err
		}
	} else if more, err = classify.UnobservedGit(now.f.ViewFor(!trace.Isolated), trace.Calls); err != nil {
		return Key{}, err
	} else if step.Network {
		more = append(more, assumedDownloads(before.Subject.Tools.Tools())...)
	}
	inherited, err := stillHolding(now.f, run.Inherited, k.Reads)
	if err != nil {
		return Key{}, err
	}
	for _, how := range run.How {
		more = append(more, readset.How.Of(how))
	}
	more, err = now.f.Evaluate(readset.New(more))
	k.Reads = readset.New(slices.Concat(k.Reads, more, inherited))
	if slices.ContainsFunc(k.Reads, func(r readset.Read) bool { return r.Kind == readset.Git && r.Path != readset.GitPlace }) {
		if path := before.Subject.Grants.Layout.Checkout.Repository().ChangedSince(before.Tick); path != "" {
			return Key{}, cause.FileChanged.Of("git's " + paths.Base(path))
		}
	}
	return k, err
}

// difference returns a path that only one of two trees has, or "".
func difference(a, b *cas.Folder) string {
	for _, pair := range [][2]*cas.Folder{{a, b}, {b, a}} {
		for path := range pair[0].All() {
			if _, found := pair[1].Find(path); !found {
				return path
			}
		}
	}
	return ""
}

// stillHolding returns the inherited reads that concern a run, and fails if one of them has changed.
func stillHolding(f *fingerprint.Fingerprinter, inherited, reads readset.Set) (readset.Set, error) {
	inherited = slices.DeleteFunc(slices.Clone(inherited), func(r readset.Read) bool {
		_, ranTool := reads.Find(readset.Tool.Of(r.Path))
		return r.Kind == readset.Unhashed && !ranTool
	})
	today, err := f.Evaluate(inherited)
	if err == nil && !slices.Equal(today, inherited) {
		err = cause.InputChanged.Of()
	}
	return today, err
}

// Unchanged reports whether the checkout is still as a run found it, for all that the run can have read.
func Unchanged(ctx context.Context, before *Snapshot, trace *access.Trace) bool {
	now, err := look(ctx, before.Subject, before.Unobserved, before.Tick)
	if err == nil && trace.Observed {
		_, err = WorkspaceReads(ctx, before, trace)
	}
	return err == nil && now.f.Base.Inputs.Digest() == before.Base.Inputs.Digest() && slices.Equal(now.reads, before.Reads)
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

// Holds reports whether a read of unhashed files has its value on disk now.
func Holds(f *fingerprint.Fingerprinter, read readset.Read) bool {
	for _, tool := range f.View.Grants.Layout.Tools() {
		if tool.Name == read.Path {
			_, _ = view.Named(f.View, tool.Unhashed).Scan(&merkle.Scanner{Reader: f.View.Reader}) // so that the shared scan is done again
		}
	}
	today, err := f.Value(read, false)
	return err == nil && today == read.Value
}
