package traces

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/tracecmd/gosource"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/selection"
)

// A Selection is the tests that changes may break.
type Selection struct {
	Affected []Affected `json:"affected"`
	// LeftOut is the traced tests that no change reaches.
	LeftOut int `json:"left_out"`
}

// Affected is a test, with the first thing that was found to reach it.
type Affected struct {
	TestID
	Why string `json:"why"`
}

// Affected lists the tests whose traces the checkout no longer matches, and those with no
// complete trace. With a ref it adds those that the changes since the merge base reach.
func (t *Tracer) Affected(ctx context.Context, steps []*spec.Step, ref string) (*Selection, error) {
	var base *baseline
	if ref != "" {
		var err error
		if base, err = sinceMergeBase(ctx, t.Session.Project.Root, ref); err != nil {
			return nil, err
		}
	}
	makers, err := t.makersNow(ctx, steps, ref)
	if err != nil {
		return nil, err
	}
	selection := &Selection{Affected: []Affected{}}
	for _, step := range steps {
		r, err := t.Store.Load(step.Name)
		switch {
		case err != nil:
			return nil, err
		case r == nil:
			selection.add(TestID{Step: step.Name}, "it has not been recorded")
		case r.Refused != "":
			selection.add(TestID{Step: step.Name}, "refused: "+r.Refused)
		case r.Definition != t.definition(step) || base.redefines():
			selection.add(TestID{Step: step.Name}, "its definition may have changed")
		default:
			if err := t.selectOf(ctx, selection, step, r, base, makers); err != nil {
				return nil, err
			}
		}
	}
	return selection, nil
}

func (s *Selection) add(id TestID, why string) {
	if why == "" {
		s.LeftOut++
	} else {
		s.Affected = append(s.Affected, Affected{id, why})
	}
}

// makersNow returns the keys of those makers that have a result, and that no change since ref reaches.
func (t *Tracer) makersNow(ctx context.Context, steps []*spec.Step, ref string) (map[string]string, error) {
	keys, needed := map[string]string{}, Needs(steps)
	if len(needed) == 0 {
		return keys, nil
	}
	var reached []*spec.Step
	if ref != "" {
		var err error
		if reached, err = selection.Select(ctx, t.Session, selection.Selection{Names: needed, Changed: true, ChangedRef: ref}); err != nil {
			return nil, err
		}
	}
	forecasts, _, err := executor.Preview(ctx, t.Session, selection.Selection{Names: needed}, false)
	for _, f := range forecasts {
		if f.Cached && f.Nearest != nil {
			keys[f.Step] = f.Nearest.Key.Hex()
		}
	}
	for _, step := range reached {
		delete(keys, step.Name)
	}
	return keys, err
}

// Needs returns the names of the steps that steps need directly.
func Needs(steps []*spec.Step) (names []string) {
	for _, step := range steps {
		for _, need := range step.Needs {
			names = append(names, need.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

func (t *Tracer) selectOf(ctx context.Context, into *Selection, step *spec.Step, r *Recording, base *baseline, makers map[string]string) error {
	s, err := t.subject(ctx, step)
	if err != nil {
		return err
	}
	var all string
	for _, maker := range makersOf(step) {
		if all == "" && (makers[maker] == "" || makers[maker] != r.Makers[maker]) {
			all = fmt.Sprintf("it needs %s, whose outputs may have changed", maker)
		}
	}
	if step.Chunk != nil {
		for _, g := range r.Groups {
			newComparison(s.tree, g, base).choose(into, step.Name, step.Chunk.Files, all)
		}
		return nil
	}
	command, err := parseGoCommand(step)
	if err != nil {
		into.add(TestID{Step: step.Name}, err.Error())
		return nil
	}
	recorded := map[string]bool{}
	for _, g := range r.Groups {
		recorded[g.Package] = true
		c, why := newComparison(s.tree, g, base), all
		if why == "" && c.shared == "" && c.edited {
			if why, err = s.whyNotBuilt(ctx, command, g.Package); err != nil {
				return err
			}
		}
		c.choose(into, step.Name, c.goTests(command), why)
	}
	if len(command.patterns) == 1 && len(r.Groups) == 1 && !strings.Contains(command.patterns[0], "...") {
		return nil // it can have gained no package
	}
	packages, err := s.packages(ctx, command)
	if refused, ok := errors.AsType[refusal](err); ok {
		into.add(TestID{Step: step.Name}, refused.Error())
		return nil
	}
	for _, p := range packages {
		if !recorded[p.importPath] {
			into.add(TestID{Step: step.Name, Package: p.importPath}, "it has not been recorded")
		}
	}
	return err
}

// whyNotBuilt builds a package's tests, since a body that none of them runs still
// breaks them all if it does not compile, or does not pass go test's vet.
func (s *subject) whyNotBuilt(ctx context.Context, c *goCommand, importPath string) (string, error) {
	if err := s.Runner.Admits(s.step); err != nil {
		return "tq cannot check that it builds: " + err.Error(), nil
	}
	binary := filepath.Join(s.Runner.Folder(), "check.test")
	defer os.Remove(binary)
	a, err := s.mustPass(ctx, "its build", attempt{cmd: c.compile(binary, importPath)})
	if refused, ok := errors.AsType[refusal](err); ok {
		return refused.Error(), nil
	} else if err == nil {
		a.discard()
	}
	return "", err
}

// A comparison holds a group against the checkout. Each text says what differs, or is empty.
type comparison struct {
	*Group
	tree             *tree
	base             *baseline
	files, functions []string // beside the group's tables
	shared           string   // what reaches every test
	edited           bool     // a Go file differs, perhaps in bodies alone
}

func newComparison(t *tree, g *Group, base *baseline) *comparison {
	c := &comparison{Group: g, tree: t, base: base}
	for _, f := range g.Files {
		c.files = append(c.files, c.fileChange(f))
	}
	hashes := map[string]map[string]string{}
	for _, f := range g.Functions {
		if hashes[f.File] == nil {
			now, _ := t.outline(f.File) // then all its functions have gone
			hashes[f.File] = functionHashes(now)
		}
		var why string
		if hashes[f.File][f.Name] != f.Hash || base.lacks(f) {
			why = f.String() + " changed"
		}
		c.functions = append(c.functions, why)
	}
	if c.shared = c.first(g.Build); c.shared == "" {
		if c.shared = c.first(g.Setup); c.shared != "" {
			c.shared += ", in the shared set-up"
		}
	}
	return c
}

func functionHashes(outline *gosource.Outline) map[string]string {
	hashes := map[string]string{}
	if outline != nil {
		for _, f := range outline.Functions {
			hashes[f.Name] = f.Hash
		}
	}
	return hashes
}

func (c *comparison) fileChange(f File) string {
	if f.Content != "" {
		if s, _ := c.tree.state(f.Path); s.value == f.Content && !c.base.touches(f.Path) {
			return "" // with no need to parse it
		}
		c.edited = true
	}
	now, err := c.tree.file(f.Path, f.Aspect)
	switch {
	case err == nil && now.Value == f.Value && !c.base.differs(f):
		return ""
	case f.Aspect == listing:
		return "the entries of " + f.Path + " changed"
	case err == nil && f.Content != "":
		return f.Path + " changed outside its function bodies"
	}
	return f.Path + " changed"
}

func (c *comparison) first(t Trace) string {
	for _, why := range slices.Concat(pick(c.functions, t.Functions), pick(c.files, t.Files)) {
		if why != "" {
			return why
		}
	}
	return ""
}

// goTests returns the package's tests as they are now: the traced, and the new.
func (c *comparison) goTests(command *goCommand) []string {
	now, tests := c.tree.testEntries(c.Dir), map[string]bool{}
	for name, hash := range now {
		if hash != c.Entries[name] && command.selects(name) {
			tests[name] = true
		}
	}
	for _, t := range c.Tests {
		// Where the build is in doubt, so is the absence of a test.
		if now[t.Name] != "" || c.shared != "" {
			tests[t.Name] = true
		}
	}
	return slices.Sorted(maps.Keys(tests))
}

// choose decides on each of the tests. Unless all is empty, it reaches every one.
func (c *comparison) choose(into *Selection, step string, tests []string, all string) {
	traces := map[string]Trace{}
	for _, t := range c.Tests {
		traces[t.Name] = t
	}
	for _, name := range tests {
		t, traced := traces[name]
		why := "it has no trace"
		switch reasons := c.reasons(t); {
		case !traced:
		case len(reasons) > 0:
			why = "its trace is incomplete: " + reasons[0].String()
		case all != "":
			why = all
		case c.shared != "":
			why = c.shared
		default:
			why = c.first(t)
		}
		into.add(TestID{step, c.Package, name}, why)
	}
}
