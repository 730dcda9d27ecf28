// Package reach holds traces against the checkout, and says which tests the differences reach. It runs nothing.
package reach

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"path"
	"slices"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/executor/traces/internal/subject"
	"github.com/tq/tq/executor/traces/recording"
)

// Outside returns a change that reaches every test of a recording, since no trace covers it, or "".
func Outside(ctx context.Context, files *subject.Files, r *recording.Recording) string {
	switch {
	case r.Definition != files.Definition.String():
		return "its command, arguments or variables changed"
	case r.Inputs != files.Inputs:
		return "its inputs, or the outputs of a step that it needs, changed"
	}
	for _, read := range r.Outside {
		if today, err := files.Value(read); err != nil || today != read.Value {
			return fmt.Sprintf("%s %s changed", read.Kind, read.Path)
		}
	}
	path, err := files.ChangedStamp(ctx, r.Machine, r.Stamps)
	if err != nil {
		return "the record of this machine's tools is gone"
	} else if path != "" {
		return path + " changed on this machine"
	}
	return ""
}

// Distance counts the files of a recording that differ today.
func Distance(files *subject.Files, r *recording.Recording) int {
	differing := map[readset.Read]bool{}
	for _, g := range r.Groups {
		for _, f := range g.Files {
			if today, err := files.Value(f.Read()); err != nil || today != cmp.Or(f.Content, f.Value) {
				differing[f.Read()] = true
			}
		}
	}
	return len(differing)
}

// A Comparison holds one group against the checkout.
type Comparison struct {
	// Edited is the sources that differ in their functions' bodies alone.
	Edited []string
	// NewTests is set if a searched folder has gained what may be tests.
	NewTests bool

	group            *recording.Group
	today            *subject.Files
	runner           subject.Runner
	base             *Baseline
	files, functions []string // beside the group's tables: what differs, or ""
	first            func(recording.Trace) string
}

// Compare looks at every file and function of a group. base may be nil.
func Compare(today *subject.Files, runner subject.Runner, g *recording.Group, base *Baseline) *Comparison {
	c := &Comparison{group: g, today: today, runner: runner, base: base}
	same := map[string]bool{} // spares parsing them
	for _, f := range g.Files {
		value, err := today.Value(f.Read())
		unchanged := err == nil && value == cmp.Or(f.Content, f.Value)
		if f.Content != "" {
			same[f.Path] = unchanged
		}
		c.files = append(c.files, c.fileChange(f, value, unchanged))
	}
	hashes := map[string]map[string]string{}
	for _, f := range g.Functions {
		if hashes[f.File] == nil && !same[f.File] {
			now, _ := today.Outline(f.File) // then all its functions have gone
			hashes[f.File] = now.Hashes()
		}
		var why string
		if !same[f.File] && hashes[f.File][f.Name] != f.Hash || base.lacks(f) {
			why = f.String() + " changed"
		}
		c.functions = append(c.functions, why)
	}
	c.Break(nil)
	return c
}

func (c *Comparison) fileChange(f recording.File, today string, unchanged bool) string {
	switch {
	case unchanged && !c.base.differs(f):
		if f.Aspect == recording.Declarations && c.base.touches(f.Path) {
			c.Edited = append(c.Edited, f.Path)
		}
		return ""
	case f.Aspect == recording.Search && !c.base.differs(f):
		return c.searchChange(f, today)
	case f.Read().Listing:
		return "the entries of " + f.Path + " changed"
	case f.Content == "":
		return f.Path + " changed"
	}
	part, err := c.today.Part(f.Path, f.Aspect)
	switch {
	case err != nil || f.Aspect == recording.Header && (part != f.Value || c.base.differs(f)):
		return f.Path + " changed"
	case part != f.Value || c.base.differs(f):
		return f.Path + " changed outside its function bodies"
	case f.Aspect == recording.Declarations:
		c.Edited = append(c.Edited, f.Path)
	}
	return ""
}

func (c *Comparison) searchChange(f recording.File, today string) string {
	times := map[string]int{}
	for _, name := range slices.Concat(readset.Names(f.Value), readset.Names(today)) {
		times[name]++
	}
	for _, name := range slices.Sorted(maps.Keys(times)) {
		if times[name] == 2 {
			continue
		}
		harmless, bringsTests := c.runner.Harmless(name)
		if c.NewTests = c.NewTests || bringsTests; !harmless {
			return path.Join(f.Path, name) + " came or went"
		}
	}
	return ""
}

// Break takes sources as changed for all who load them. whys has the reasons by path, and may have empty ones.
func (c *Comparison) Break(whys map[string]string) {
	for i, f := range c.group.Files {
		if f.Aspect == recording.Declarations {
			c.files[i] = cmp.Or(c.files[i], whys[f.Path])
		}
	}
	c.first = c.group.Spread(func(t recording.Trace) string {
		return cmp.Or(cmp.Or(recording.Pick(c.functions, t.Functions)...), cmp.Or(recording.Pick(c.files, t.Files)...))
	})
}

// Shared returns a change that reaches every test, or "".
func (c *Comparison) Shared() string {
	if why := c.first(c.group.Setup); why != "" && c.first(c.group.Build) == "" {
		return why + ", in the shared set-up"
	}
	return c.first(c.group.Build)
}

// Own returns a change that reaches a test by its own trace, or "".
func (c *Comparison) Own(t recording.Trace) string { return c.first(t) }

// Pick decides on each of the group's tests. also gives any other reason to run one.
func (c *Comparison) Pick(also func(test string) string) *subject.Pick {
	traces := map[string]recording.Trace{}
	for _, t := range c.group.Tests {
		traces[t.Name] = t
	}
	pick, shared := &subject.Pick{Group: c.group, Run: map[string]string{}}, c.Shared()
	for _, name := range c.runner.Tests(c.group, shared != "") {
		t, traced := traces[name]
		why := "it has no trace"
		if reasons := c.group.Reasons(t); traced && len(reasons) > 0 {
			why = "its trace is incomplete: " + reasons[0].String()
		} else if traced {
			why = cmp.Or(also(name), shared, c.first(t))
		}
		if why == "" {
			pick.Leave = append(pick.Leave, name)
		} else {
			pick.Run[name] = why
		}
	}
	return pick
}

// Unloaded returns the edited sources that none of the picked tests loads.
func (c *Comparison) Unloaded(pick *subject.Pick) []string {
	if len(pick.Run) == 0 {
		return c.Edited
	}
	traces := []recording.Trace{c.group.Build, c.group.Setup}
	for _, t := range c.group.Tests {
		if pick.Run[t.Name] != "" {
			traces = append(traces, t)
		}
	}
	files, _ := c.group.Touched(traces...)
	return slices.DeleteFunc(slices.Clone(c.Edited), func(name string) bool {
		return slices.ContainsFunc(files, func(f recording.File) bool { return f.Path == name })
	})
}
