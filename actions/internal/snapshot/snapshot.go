// Package snapshot makes the key of a run. It notes a step's inputs just before the command
// starts, and afterwards gives a key only if nothing in it changed meanwhile.
package snapshot

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/paths"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// A Snapshot is what was known of a step's inputs just before it ran.
type Snapshot struct {
	Subject    fingerprint.Subject
	Unobserved cause.Cause
	Base       key.Base
	Reads      readset.Set            // what an unobserved step is assumed to read
	Parts      map[string]*cas.Folder // the trees behind those reads
	Tick       int64                  // of the file system's clock; later changes have a ctime from here on

	taken time.Time
	// folders has the stamps of the folders that an unobserved step can see. Only they show a
	// file that came and went, or a folder that was away for a while.
	folders map[*files.Node]files.Stamp
}

// Take looks at the step's inputs on disk. It also returns the step's view of them.
func Take(ctx context.Context, subject fingerprint.Subject, unobserved cause.Cause) (*Snapshot, *view.View, error) {
	now, err := look(ctx, subject, unobserved, 0)
	if err != nil {
		return nil, nil, err
	}
	c, v := subject.Grants.Layout.Checkout, now.f.View
	s := &Snapshot{Subject: subject, Unobserved: unobserved, Base: now.f.Base, Reads: now.reads, Parts: now.f.Parts}
	if !unobserved.None() && unobserved.Kind != cause.OnWorker {
		s.folders = map[*files.Node]files.Stamp{}
		r := c.Tree.FreshReader()
		for _, node := range slices.AppendSeq(now.folders, v.Named) {
			s.folders[node] = r.Stat(node).Stamp
		}
	}
	s.Tick, s.taken = c.Tick(), time.Now()
	return s, v, v.CheckDir()
}

// assumedReads returns, without values, what an unobserved step is taken to read.
func assumedReads(ctx context.Context, s fingerprint.Subject, unobserved cause.Cause) []readset.Read {
	if unobserved.None() {
		return nil
	}
	step := s.Grants.Step
	reads := []readset.Read{readset.How.Of(readset.Unobserved), readset.View.Of(readset.Sources), readset.View.Of(readset.VisiblePaths), readset.View.Of(readset.NeedsOutputs)}
	if unobserved.Kind == cause.Conflict {
		reads = append(reads, readset.How.Of(readset.Unobservable))
	}
	if s.InPlace() {
		reads = append(reads, readset.How.Of(readset.InPlace))
	}
	if unobserved.Kind == cause.OnWorker {
		return reads // it has nothing else, and its platform stands for the programs and tools
	}
	reads = append(reads, readset.View.Of(readset.LinkTargets), readset.View.Of(readset.Programs), readset.View.Of(readset.Packages))
	if c := s.Grants.Layout.Checkout; c.Ignore().HoldsWorkspace() && c.Repository().Top != c.Root && len(step.Reads) == 0 {
		reads = append(reads, readset.View.Of(readset.Repository))
	}
	if !strings.Contains(step.Cmd[0], "/") {
		reads = append(reads, readset.Program.Of(step.Cmd[0]))
	}
	for _, tool := range s.Tools.Tools() {
		reads = append(reads, readset.Tool.Of(tool.Name))
	}
	s.Tools.Versions(ctx) // asks them side by side, so that evaluating the reads need not wait for each
	return reads
}

// inputs is one look at a step's inputs.
type inputs struct {
	f       *fingerprint.Fingerprinter
	reads   readset.Set
	folders []*files.Node
}

// look asks the disk again about the declared inputs and about all that an unobserved step can
// see. Unless tick is 0, it fails if one of those files was changed at or after it.
func look(ctx context.Context, s fingerprint.Subject, unobserved cause.Cause, tick int64) (now inputs, err error) {
	c := s.Grants.Layout.Checkout
	r, assumed, changed := c.Tree.FreshReader(), assumedReads(ctx, s, unobserved), ""
	scanner := &merkle.Scanner{Reader: r, Hash: func(node *files.Node) (files.Info, cas.Digest, error) {
		info, digest, err := r.Hash(node)
		if info.Kind == files.Dir {
			now.folders = append(now.folders, node)
		}
		if changed == "" && tick != 0 && info.ChangedSince(tick) {
			changed, _ = c.Rel(node.Path())
		}
		return info, digest, err
	}}
	for _, read := range assumed {
		if read.Kind == readset.View && slices.Contains([]string{readset.Sources, readset.VisiblePaths, readset.NeedsOutputs}, read.Path) {
			err = cmp.Or(err, rescan(scanner, s, read.Path))
		}
	}
	if err == nil {
		now.f, err = fingerprint.New(ctx, s, r)
	}
	if err != nil {
		return now, err
	}
	for path, node := range now.f.Inputs {
		if tick != 0 && r.Stat(node).ChangedSince(tick) {
			changed = path
		}
	}
	if changed != "" {
		return now, cause.FileChanged.Of(changed)
	}
	now.reads, err = now.f.Evaluate(readset.New(assumed))
	return now, err
}

func rescan(scanner *merkle.Scanner, s fingerprint.Subject, part string) (err error) {
	if part != readset.NeedsOutputs {
		v := view.New(s.Grants, scanner.Reader)
		if s.InPlace() {
			v = v.InPlace()
		}
		_, err = fingerprint.PartOf(v, part).Scan(scanner)
		return err
	}
	for need := range s.Grants.Needs {
		_, scanErr := s.Grants.Layout.ScanMade(scanner, need)
		err = cmp.Or(err, scanErr)
	}
	return err
}

// NewIgnoredFiles returns the files that git ignores and that have appeared since the snapshot
// of an unobserved step in place. They are the best guess at what it wrote.
func NewIgnoredFiles(ctx context.Context, before *Snapshot) (changes []access.Change) {
	now, err := look(ctx, before.Subject, before.Unobserved, 0)
	if err != nil {
		return nil // KeyOf meets the same error
	}
	isNew := map[string]bool{}
	add := func(path string) {
		for above := range paths.Upwards(path) {
			if _, was := before.Parts[readset.Sources].Find(above); !was && above != "." {
				isNew[above] = true
			}
		}
	}
	for path, entry := range now.f.Parts[readset.Sources].All() {
		if _, was := before.Parts[readset.Sources].Find(path); !was && !entry.Mode.IsDir() && now.f.View.Ignores(path) {
			add(path)
		}
	}
	// What it made last time was moved aside, and is no part of the sources.
	g, v := before.Subject.Grants, now.f.ViewFor(true)
	made := g.Layout.Leftovers
	if g.Step.AutoOutputs {
		made = g.Layout.Made
	}
	made(v.Reader, g.Step, func(path string, _ *files.Node, info files.Info) {
		if info.Kind != files.Absent && v.Owner(path) == g.Step {
			add(path)
		}
	})
	// So was a build by hand, which the step may have made again byte for byte.
	g.Layout.BuiltByHand(v.Reader, func(path string, _ *files.Node, info files.Info) {
		if info.Kind != files.Absent && info.Kind != files.Dir && info.ChangedSince(before.Tick) {
			add(path)
		}
	})
	// So was all else in the folders that it had made.
	if g.Step.AutoOutputs {
		var addAll func(path string)
		addAll = func(path string) {
			add(path)
			node, _ := v.Reader.Find(g.Layout.Checkout.Top, path)
			entries, _ := v.Reader.List(node)
			for _, entry := range entries {
				addAll(paths.Join(path, entry.Node.Name()))
			}
		}
		for _, path := range view.AutoStrays(v, g.Step) {
			addAll(path)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(isNew)) {
		changes = append(changes, access.Change{Path: path})
	}
	return changes
}
