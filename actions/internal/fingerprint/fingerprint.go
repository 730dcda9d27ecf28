// Package fingerprint says what a step's reads come to today. Lookups and new results
// both get their keys from it, so the two cannot come to differ.
package fingerprint

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/hostpath"
)

// Shared is what the fingerprints of one run have in common. It is safe for concurrent use.
type Shared struct {
	// MachineID differs between machines.
	MachineID func() string

	outputs               files.Shared[*spec.Step, *cas.Folder]
	parts                 files.Shared[string, *cas.Folder]
	hostParts             files.Shared[string, string]
	matches, outwardLinks sync.Map // by the digest of a tree
	markers               sync.Map // what hasAny found, by the ID of a part
}

// A Subject is the step that a fingerprint is taken of.
type Subject struct {
	Shared  *Shared
	Grants  *view.Grants
	Tools   toolchain.Finder
	Command key.Command
	// Secrets returns the values of the secrets that can reach the step.
	Secrets func() []string
	// InPlace reports whether the step would run here with nothing hidden. Finding out may
	// start a process, so it is asked only for a read set that was made in place.
	InPlace func() bool
}

// A Fingerprinter evaluates reads against the files as one reader finds them. It serves one goroutine.
type Fingerprinter struct {
	Base   key.Base
	View   *view.View
	Inputs map[string]*files.Node // the declared ones
	// Parts is the trees behind the reads of the kind View that have been evaluated.
	Parts map[string]*cas.Folder

	subject     Subject
	host        host
	inPlaceView *view.View
	known       map[question]string
}

type question struct {
	read    readset.Read
	inPlace bool
}

// New works out a step's base action.
func New(ctx context.Context, s Subject, r *files.Reader) (*Fingerprinter, error) {
	f := &Fingerprinter{
		View: view.New(s.Grants, r), Parts: map[string]*cas.Folder{},
		subject: s, host: host{ctx, s.Grants.Layout.Checkout, r, s.Tools}, known: map[question]string{},
	}
	var err error
	if f.Inputs, err = view.Declare(f.View); err != nil {
		return nil, fmt.Errorf("inputs: %w", err)
	}
	var inputs merkle.Builder
	scanner := &merkle.Scanner{Reader: r}
	for path, node := range f.Inputs {
		if err := scanner.Add(&inputs, node, path, nil); err != nil {
			return nil, fmt.Errorf("inputs: %w", err)
		}
	}
	needed, err := f.outputsOf(keyedNeeds(f.View))
	f.Base = key.Base{Command: s.Command, Inputs: inputs.Folder().Merge(needed)}
	return f, err
}

// keyedNeeds returns the direct needs with declared outputs, and those whose outputs are copied into the
// step's caches, where no read is keyed.
func keyedNeeds(v *view.View) []*spec.Step {
	g := v.Grants
	needs := slices.DeleteFunc(slices.Clone(g.Step.Needs), func(need *spec.Step) bool { return need.AutoOutputs })
	for need := range v.NeedsNearCaches {
		for _, p := range g.Layout.Owners.Outputs(need).Include {
			if v.InCache(p.Prefix()) && !g.Unkeyed.Covers(p.Prefix()) && !slices.Contains(needs, need) {
				needs = append(slices.Clip(needs), need)
			}
		}
	}
	return needs
}

// outputsOf merges the outputs of steps in pairs, so that thousands of needs stay cheap.
func (f *Fingerprinter) outputsOf(steps []*spec.Step) (*cas.Folder, error) {
	if len(steps) == 0 {
		return nil, nil
	}
	if len(steps) > 1 {
		left, leftErr := f.outputsOf(steps[:len(steps)/2])
		right, rightErr := f.outputsOf(steps[len(steps)/2:])
		return left.Merge(right), cmp.Or(leftErr, rightErr)
	}
	folder, err := f.subject.Shared.outputs.Get(f.View.Reader, steps[0], func(r *files.Reader) (*cas.Folder, error) {
		return scanOutputs(r, f.View.Grants.Layout, steps[0])
	})
	if err != nil {
		return nil, fmt.Errorf("outputs of %q: %w", steps[0].Name, err)
	}
	return folder, nil
}

// Evaluate returns the same reads with today's values. A set that was made in place is
// evaluated as the step would find things here.
func (f *Fingerprinter) Evaluate(reads readset.Set) (readset.Set, error) {
	inPlace := f.AsInPlace(reads)
	if len(f.known) == 0 {
		f.known = make(map[question]string, len(reads))
	}
	today := slices.Clone(reads)
	for i := range today {
		var err error
		if today[i].Value, err = f.Value(today[i], inPlace); err != nil {
			return nil, err
		}
	}
	return today, nil
}

// AsInPlace reports whether a set's reads are evaluated with nothing hidden.
func (f *Fingerprinter) AsInPlace(reads readset.Set) bool {
	return reads.Ran(readset.InPlace) && f.subject.InPlace()
}

// Value evaluates one read.
func (f *Fingerprinter) Value(read readset.Read, inPlace bool) (string, error) {
	q := question{read.Subject(), inPlace}
	value, known := f.known[q]
	if !known {
		var err error
		if value, err = f.evaluate(read, f.ViewFor(inPlace)); errors.Is(err, fs.ErrPermission) && read.Kind != readset.View {
			value = readset.Unreadable // the step cannot read it either
		} else if err != nil {
			return "", err
		}
		f.known[q] = value
	}
	return value, nil
}

// Assume gives a read the value that it had before a step in place changed the file.
func (f *Fingerprinter) Assume(read readset.Read) {
	f.known[question{read.Subject(), true}] = read.Value
}

// ViewFor returns the step's view when it runs isolated, or in place.
func (f *Fingerprinter) ViewFor(inPlace bool) *view.View {
	if !inPlace {
		return f.View
	}
	if f.inPlaceView == nil {
		f.inPlaceView = f.View.InPlace()
	}
	return f.inPlaceView
}

// evaluate has a case for each kind of read.
func (f *Fingerprinter) evaluate(read readset.Read, v *view.View) (string, error) {
	root := f.host.checkout.Root
	switch read.Kind {
	case readset.File:
		if read.Listing {
			return workspaceListing(v, read.Path)
		}
		return workspaceFile(v, read.Path)
	case readset.Skimmed:
		return skimmedFile(v, read.Path)
	case readset.Written:
		return writtenPath(v, read.Path)
	case readset.Host:
		return f.host.path(read.Path, read.Listing)
	case readset.Nearby:
		return f.host.path(hostpath.Join(root, read.Path), read.Listing)
	case readset.Above:
		return f.host.above(read.Path)
	case readset.Program:
		return f.host.program(read.Path)
	case readset.Tool:
		return f.host.tool(read.Path)
	case readset.Package:
		return f.host.inAny(f.host.inTool(read.Path), read.Listing)
	case readset.Download:
		return f.host.download(read.Path), nil
	case readset.Stamp:
		return f.host.stamp(read)
	case readset.Git:
		return f.host.git(read.Path)
	case readset.Unhashed:
		return f.unhashed(read.Path)
	case readset.View:
		return f.part(v, read.Path)
	case readset.How:
		return f.circumstance(read.Path), nil
	}
	return "", fmt.Errorf("a read of the kind %q has no value", read.Kind)
}

// circumstance gives the value of a read of the kind How.
func (f *Fingerprinter) circumstance(how string) string {
	switch how {
	case readset.CheckoutPath:
		return f.host.checkout.Root
	case readset.Unneeded:
		if f.View.Grants.Layout.Needed(f.View.Grants.Step) && f.subject.InPlace() {
			return "no"
		}
	case readset.Secrets:
		return cas.Sum(fmt.Appendf(nil, "%q %q", f.subject.Shared.MachineID(), f.subject.Secrets())).Hex()
	case readset.Machine:
		return f.subject.Shared.MachineID()
	}
	return "yes"
}

// ChangedStamp returns the first path of a set of Stamp reads whose stamp is no longer the same, or "".
func ChangedStamp(s Subject, r *files.Reader, stamps readset.Set) string {
	h := host{checkout: s.Grants.Layout.Checkout, r: r, tools: s.Tools}
	for _, read := range stamps {
		today, err := h.stamp(read)
		if errors.Is(err, fs.ErrPermission) {
			today = readset.Unreadable
		}
		if today != read.Value {
			return read.Path
		}
	}
	return ""
}
