package actions

import (
	"cmp"
	"context"
	"iter"
	"maps"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/actions/internal/classify"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/actions/internal/hints"
	"github.com/tq/tq/actions/internal/launch"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/outputs"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/internal/reuse"
	"github.com/tq/tq/actions/internal/snapshot"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/paths"
)

// A Launch is the world in which a step is to run once, and what its inputs were just before.
type Launch struct {
	Action     *Action
	InPlace    bool
	Unobserved cause.Cause
	Hiding     Hiding
	launch.Setup

	// Needed is the base action's inputs, among them the outputs of needs that lie in Caches.
	Needed *cas.Folder
	// For a worker, Files is all that the step may see, and Wanted is the paths that hold its outputs and test reports.
	Files  *cas.Folder
	Wanted []string

	// Reused is set by Ran.
	Reused ReuseReport

	calls      *reuse.Calls
	toolCaches []reuse.ToolCache
	before     *snapshot.Snapshot
	position   outputs.Position
	shield     *outputs.Shield
}

// Prepare readies a run of the step. Start its command at once afterwards: what
// changes from here on keeps a result from being stored. Release must follow.
func Prepare(ctx context.Context, a *Action) (*Launch, error) {
	for {
		l, err := prepare(ctx, a)
		// Other steps can start over if they see an output arrive, and one that takes no results may never end.
		if err != nil || l.InPlace || a.OnWorker || !a.Step.HasEffects() || !a.Step.Cache {
			return l, err
		}
		if l.shield = (&outputs.Shield{WouldSee: l.wouldSee}); a.cache.tracker().Raise(l.shield, l.position) {
			return l, nil
		}
	}
}

// Release lets the outputs arrive that were kept out of the step's sight. It may be called twice.
func (l *Launch) Release() { l.Action.cache.tracker().Lower(l.shield) }

// wouldSee reports whether a path is the declared output of a step that this one does not need, and is not hidden.
func (l *Launch) wouldSee(path string) bool {
	g := l.before.Subject.Grants
	owner := g.Layout.Owners.Of(path)
	return owner != nil && owner != g.Step && !g.Needs[owner] && !l.Hiding.Hides(path) && !g.Unkeyed.Covers(path) && !paths.WithinAny(path, g.Mounts) &&
		view.New(g, g.Layout.Checkout.Tree.Reader()).Owner(path) != nil
}

func prepare(ctx context.Context, a *Action) (*Launch, error) {
	subject, err := a.subject()
	if err != nil {
		return nil, err
	}
	c, tracker := a.cache, a.cache.tracker()
	l := &Launch{Action: a, InPlace: a.InPlace(), Unobserved: a.Unobserved(), position: tracker.Position()}
	if !a.OnWorker {
		r := c.checkout.Tree.Reader()
		if len(a.Step.Caches) > 0 {
			r = c.checkout.Tree.FreshReader()
		}
		today, err := a.fingerprint(ctx, r)
		if err = cmp.Or(err, view.New(subject.Grants, r).CheckDir()); err != nil {
			return nil, err
		}
		request := launch.Request{
			Today: today, View: today.View, Env: a.env, Tools: subject.Tools, Dirs: c.dirs,
			InPlace: l.InPlace, Observed: l.Unobserved.None(), Secret: len(a.reachingSecrets()) > 0,
		}
		if l.Setup, err = launch.Prepare(ctx, request); err != nil {
			return nil, err
		}
	}
	l.startReuse(ctx)
	var v *view.View
	if l.before, v, err = snapshot.Take(ctx, subject, l.Unobserved); err != nil {
		return nil, err
	}
	l.Needed = l.before.Base.Inputs
	switch {
	case a.OnWorker:
		l.Env, l.Files, l.Wanted = a.env.Unkeyed(), workerFiles(a.Step, l.before), wanted(subject.Grants)
		maps.Copy(l.Env, a.env.Keyed())
	case !l.InPlace:
		l.Hiding = tracker.Masker.Hiding(v.WithReader(c.checkout.Tree.Reader())) // hiding may walk far, and need not ask the disk again
	}
	return l, nil
}

func workerFiles(step *spec.Step, before *snapshot.Snapshot) *cas.Folder {
	var folders merkle.Builder
	for _, path := range append([]string{step.Dir}, step.Caches...) {
		if path != "." {
			folders.AddFolder(path, 0)
		}
	}
	return folders.Folder().Merge(fingerprint.Merged(before.Parts)).Merge(before.Base.Inputs)
}

// wanted returns the paths that hold a step's outputs and test reports. None lies within another.
func wanted(g *view.Grants) (tops []string) {
	starts := map[string]bool{}
	for _, p := range g.Outputs().Include {
		starts[p.Prefix()] = true
	}
	if _, glob, inFiles := strings.Cut(g.Step.TestReport, ":"); inFiles {
		p, _ := pattern.Parse(glob) // the WORKSPACE was checked when it was loaded
		starts[p.Prefix()] = true
	}
	for _, path := range slices.Sorted(maps.Keys(starts)) {
		if path == "." || !slices.ContainsFunc(slices.Collect(paths.Upwards(paths.Dir(path))), func(dir string) bool { return starts[dir] }) {
			tops = append(tops, path)
		}
	}
	return tops
}

func (l *Launch) openedDocuments() classify.OpenedDocuments {
	return classify.OpenedDocuments{Dir: l.ToolCache, Step: l.Action.cache.checkout.Root + "\x00" + l.Action.Step.Name}
}

// GuessesOutputs reports whether nothing tells which files the step makes, but that they appear while it runs.
func (l *Launch) GuessesOutputs() bool {
	return l.InPlace && !l.Unobserved.None() && l.Action.Step.AutoOutputs && l.Action.Claim().HidesOld()
}

// Ran takes note of what the step wrote beyond its sandbox, so that later lookups see it. Call it after every run.
func (l *Launch) Ran(ctx context.Context, trace *access.Trace) {
	c, g := l.Action.cache, l.before.Subject.Grants
	l.openedDocuments().Add(trace, c.checkout.Root, c.config.Project.Tools)
	written := g.Writable
	if !trace.Isolated && !trace.Observed {
		if written = append(slices.Clip(written), c.checkout.Root); !g.Step.Sandbox || g.Step.AutoOutputs {
			written = append(written, "/")
		}
	} else if !trace.Isolated {
		v := view.New(g, c.checkout.Tree.Reader())
		for _, a := range trace.Accesses {
			path, inside := c.checkout.Rel(a.Path)
			if a.Did(access.Write) && !a.Did(access.Denied) && !paths.WithinAny(a.Path, l.Unkeyed) && (!inside || !v.Unkeyed(path) && !g.Layout.Private(path)) {
				written = append(slices.Clip(written), a.Path)
			}
		}
	}
	for _, path := range written {
		c.tracker().Refresh(path)
	}
	if !trace.Observed && !l.Action.OnWorker {
		var err error
		if trace.Calls, err = l.GitCalls(); err != nil {
			trace.Incomplete = err.Error()
		}
	}
	for _, read := range l.Generations() {
		if f, err := l.Action.fingerprint(ctx, c.checkout.Tree.FreshReader()); err != nil || !snapshot.Holds(f, read) {
			l.DropGeneration(read.Path)
		}
	}
	l.endReuse(ctx, trace)
	hasLeftovers := l.InPlace && g.Step.Sandbox && !g.Step.AutoOutputs
	if l.GuessesOutputs() || hasLeftovers && !trace.Observed {
		trace.Changes = snapshot.NewIgnoredFiles(ctx, l.before)
	}
	if hasLeftovers {
		l.Action.Claim().MarkLeftovers(trace)
	}
}

// SawUndeclaredOutput returns an output that was delivered while the step ran and that it saw (or, if unobserved,
// could have seen) without needing its maker. One that a wildcard matches cannot be hidden before it has a name.
func (l *Launch) SawUndeclaredOutput(trace *access.Trace) string {
	c, g := l.Action.cache, l.before.Subject.Grants
	if !trace.Isolated || l.Action.OnWorker {
		return ""
	}
	v := sync.OnceValue(func() *view.View { return view.New(g, c.checkout.Tree.Reader()) })
	found := sync.OnceValue(trace.Found)
	for _, path := range c.tracker().DeliveredSince(l.position) {
		if !l.wouldSee(path) || v().Unkeyed(path) {
			continue
		}
		if !trace.Observed || found()[paths.Join(c.checkout.Root, path)] {
			return path
		}
	}
	return ""
}

// Strays returns what others have put among the outputs of one of the step's needs.
func (l *Launch) Strays(need *spec.Step) []string {
	c := l.Action.cache
	return c.tracker().Masker.Strays(view.New(l.before.Subject.Grants, c.checkout.Tree.Reader()), need)
}

// Sources returns the regular files that a clone would have, each with whether git holds its present content.
func (l *Launch) Sources() (map[string]bool, error) {
	c := l.Action.cache.checkout
	r := c.Tree.FreshReader()
	tree, err := view.Sources(view.New(l.before.Subject.Grants, r)).Scan(&merkle.Scanner{Reader: r})
	if err != nil {
		return nil, err
	}
	var unmodified map[string]git.Indexed
	if c.Ignore().HoldsWorkspace() {
		if unmodified, err = c.Repo.Unmodified(); err != nil {
			return nil, err
		}
	}
	sources := map[string]bool{}
	for path, entry := range tree.All() {
		if entry.Mode.IsRegular() {
			_, sources[path] = unmodified[path]
		}
	}
	return sources, nil
}

// Needs yields the step's needs, direct or not.
func (l *Launch) Needs() iter.Seq[*spec.Step] { return maps.Keys(l.before.Subject.Grants.Needs) }

// MissingNeeds names the steps whose outputs this one sought without needing them.
func (l *Launch) MissingNeeds(trace *access.Trace) []string {
	return hints.MissingNeeds(l.before.Subject.Grants, trace)
}

// Hints says, for a step that failed, what it was kept from and what would allow it. log is the end of what it printed.
func (l *Launch) Hints(ctx context.Context, trace *access.Trace, log string) []string {
	return hints.ForFailure(ctx, hints.Run{
		Grants: l.before.Subject.Grants, Tools: l.before.Subject.Tools, Trace: trace, Env: l.Env,
		OnWorker: l.Action.OnWorker,
	}, log)
}
