package traces

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/adhoc"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
)

// A Tracer runs the tests of a workspace from session.OpenForRun.
type Tracer struct {
	Session *session.Session
	Runner  *adhoc.Runner
	Store   Store
	ModeEnv map[string]string
	Jobs    int // tests at once, of a step whose tests cannot meet
}

// A refusal says why a step cannot be traced.
type refusal struct{ error }

// A subject is one step in a tracer's hands.
type subject struct {
	*Tracer
	step *spec.Step
	tree *tree

	mu   sync.Mutex
	cost Cost
}

// A Cost is the processor time of some commands, and the peak memory of their largest process.
type Cost struct {
	CPU  time.Duration `json:"cpu_ns"`
	Peak int64         `json:"peak_bytes"` // 0 where it could not be read
}

func (t *Tracer) subject(ctx context.Context, step *spec.Step) (*subject, error) {
	visible, err := t.Runner.Visibility(ctx, step)
	return &subject{Tracer: t, step: step, tree: &tree{root: t.Session.Project.Root, visible: visible}}, err
}

// Admits returns why a step cannot be traced, as far as is known without running it.
func (t *Tracer) Admits(step *spec.Step) error {
	if step.Chunk == nil {
		if _, err := parseGoCommand(step); err != nil {
			return refusal{err}
		}
	} else if step.Chunk.ExpectsFailure || step.Chunk.ExpectsTimeout {
		return refusal{errors.New("it is not expected to pass")}
	}
	if err := t.Runner.Admits(step); err != nil {
		return refusal{err}
	}
	return nil
}

// holdsTests reports whether a step is known to run tests.
func holdsTests(step *spec.Step) bool {
	return step.Chunk != nil || step.TestReport != "" || goWords(step) != nil
}

type attempt struct {
	cmd    []string
	dir    string // "" is the step's
	env    map[string]string
	report string
	hide   []string
}

type attempted struct {
	*adhoc.Result
	logs string
}

func (a *attempted) discard() { _ = os.RemoveAll(a.logs) }

// excerpt returns the start of what the command complained of.
func (a *attempted) excerpt() string {
	for _, name := range []string{"stderr", "stdout"} {
		if file, err := os.Open(filepath.Join(a.logs, name)); err == nil {
			text, _ := io.ReadAll(io.LimitReader(file, 300))
			if file.Close(); len(text) > 0 {
				return ": " + strings.Join(strings.Fields(string(text)), " ")
			}
		}
	}
	return ""
}

func (s *subject) try(ctx context.Context, a attempt) (*attempted, error) {
	logs, err := os.MkdirTemp(s.Runner.Folder(), "")
	if err != nil {
		return nil, err
	}
	found, err := s.Runner.Run(ctx, adhoc.Command{
		Step: s.step, Cmd: a.cmd, Dir: cmp.Or(a.dir, s.step.Dir), Env: a.env, TestReport: a.report, Logs: logs, Hide: a.hide,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.step.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cost.CPU += found.CPU
	for _, p := range found.Profile {
		s.cost.Peak = max(s.cost.Peak, p.Peak)
	}
	return &attempted{found, logs}, nil
}

// mustPass makes a command's failure a refusal.
func (s *subject) mustPass(ctx context.Context, what string, try attempt) (*attempted, error) {
	a, err := s.try(ctx, try)
	if err != nil || a.Status == journal.Pass {
		return a, err
	}
	defer a.discard()
	return nil, refusal{fmt.Errorf("%s failed (%s)%s", what, cmp.Or(a.Trace.Incomplete, a.Failure), a.excerpt())}
}

// observe adds a command's verdict and files to an observation.
func (s *subject) observe(o *observation, a *attempted, aspectOf func(string) string) {
	if o.outcome = passed; a.Trace.Incomplete != "" {
		o.doubt(unfollowed, "%s", a.Trace.Incomplete)
	}
	if a.Status != journal.Pass {
		o.outcome = failed
		o.doubt(map[bool]string{true: killed, false: didNotPass}[a.Killed], "%s", a.Failure)
	}
	s.tree.note(o, a.Trace.Accesses, aspectOf)
}

// A batch is a group's tests, ready to run.
type batch struct {
	pkg, dir     string
	build, setup observation
	entries      map[string]string
	tests        []string
	run          func(ctx context.Context, test string, hide []string) (*observation, error)
}

// batches readies each group of the step that is wanted, in turn.
func (s *subject) batches(ctx context.Context, wanted func(pkg string) bool, use func(*batch) error) error {
	if err := s.Admits(s.step); err != nil {
		return err
	}
	if s.step.Chunk != nil {
		return use(s.suiteBatch(s.step.Chunk))
	}
	command, _ := parseGoCommand(s.step)
	packages, err := s.packages(ctx, command)
	if err != nil {
		return err
	}
	for _, p := range packages {
		if wanted != nil && !wanted(p.importPath) {
			continue
		}
		place, err := os.MkdirTemp(s.Runner.Folder(), "")
		if err != nil {
			return err
		}
		b, err := s.buildTests(ctx, command, p, place)
		if err == nil {
			err = use(b)
		}
		if _ = os.RemoveAll(place); err != nil {
			return err
		}
	}
	return nil
}

func (s *subject) suiteBatch(chunk *spec.Chunk) *batch {
	return &batch{dir: s.step.Dir, tests: chunk.Files, run: func(ctx context.Context, file string, hide []string) (*observation, error) {
		a, err := s.try(ctx, attempt{cmd: chunk.Command(s.step.Dir, []string{file}), report: s.step.TestReport, hide: hide})
		if err != nil {
			return nil, err
		}
		defer a.discard()
		o := &observation{}
		s.observe(o, a, nil)
		if tests := a.Tests; o.outcome == passed && tests != nil && tests.Passed == 0 && tests.Skipped > 0 {
			o.outcome = skipped
		}
		return o, nil
	}}
}

// each calls do for 0 to n-1, several at once where the step's tests share nothing.
func (s *subject) each(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	step := s.step
	if group.SetLimit(max(s.Jobs, 1)); s.Runner.InPlace(step) || step.Network || step.Pool != "" || len(step.Writable)+len(step.Caches) > 0 {
		group.SetLimit(1)
	}
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	interrupted := ctx.Err()
	return cmp.Or(group.Wait(), interrupted)
}

// Record traces every test of a step. Its needs must have been made, under the keys in makers.
func (t *Tracer) Record(ctx context.Context, step *spec.Step, makers map[string]string) (*Recording, error) {
	r, _, err := t.record(ctx, step)
	if refused, ok := errors.AsType[refusal](err); ok {
		return Refuse(step, refused.Error()), nil
	} else if err != nil {
		return nil, err
	}
	r.Makers = map[string]string{}
	for _, maker := range makersOf(step) {
		r.Makers[maker] = makers[maker]
	}
	return r, nil
}

// Refuse returns the recording of a step that cannot be traced.
func Refuse(step *spec.Step, why string) *Recording {
	r := &Recording{Step: step.Name, Made: time.Now().UTC(), Refused: why}
	if step.Chunk != nil {
		r.Untraced = new(len(step.Chunk.Files))
	}
	return r
}

// makersOf returns the names of all that a step needs, directly or not.
func makersOf(step *spec.Step) (names []string) {
	seen := map[*spec.Step]bool{}
	for queue := slices.Clone(step.Needs); len(queue) > 0; queue = queue[1:] {
		if need := queue[0]; !seen[need] {
			seen[need], names, queue = true, append(names, need.Name), append(queue, need.Needs...)
		}
	}
	return names
}

func (t *Tracer) record(ctx context.Context, step *spec.Step) (*Recording, Cost, error) {
	s, err := t.subject(ctx, step)
	if err != nil {
		return nil, Cost{}, err
	}
	r := &Recording{Step: step.Name, Made: time.Now().UTC(), Definition: t.definition(step)}
	err = s.batches(ctx, nil, func(b *batch) error {
		var files table[File]
		var functions table[Function]
		g := &Group{Package: b.pkg, Dir: b.dir, Entries: b.entries, Tests: make([]Trace, len(b.tests))}
		var adding sync.Mutex
		add := func(name string, o *observation) Trace {
			adding.Lock()
			defer adding.Unlock()
			return Trace{name, o.outcome, o.reasons, files.add(o.files, g.Setup.Files), functions.add(o.functions, g.Setup.Functions)}
		}
		g.Build = add("", &b.build)
		g.Setup = add("", &b.setup)
		err := s.each(ctx, len(b.tests), func(ctx context.Context, i int) error {
			o, err := b.run(ctx, b.tests[i], nil)
			if err == nil {
				g.Tests[i] = add(b.tests[i], o)
			}
			return err
		})
		g.Files, g.Functions, r.Groups = files.items, functions.items, append(r.Groups, g)
		return err
	})
	return r, s.cost, err
}
