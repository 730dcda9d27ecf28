package executor

import (
	"context"
	"errors"
	"fmt"
	"path"
	"slices"
	"strings"

	"al.essio.dev/pkg/shellescape"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

// BisectOptions name a test file that fails in the order of Options.Shuffle.
type BisectOptions struct {
	Victim string // its path, or the end of it
	Suite  string // needed only if several hold it
	// Tried hears of each run: how many files were beside the victim, and whether it failed.
	Tried  func(others int, failed bool)
	Report func(*journal.Run) []byte
}

// A Pollution is the files that make another fail in the same process.
type Pollution struct {
	Suite     string   `json:"suite"`
	Seed      string   `json:"seed"`
	Victim    string   `json:"victim"`
	Polluters []string `json:"polluters"` // in the order of the seed; it takes them all
	Runs      int      `json:"runs"`
	Dir       string   `json:"dir"`
	Command   []string `json:"command"` // shows the failure, from Dir
}

type bisection struct {
	BisectOptions
	step     *actions.Step
	own      map[string]bool // the names of the victim's tests
	certain  bool            // a report has put a failure on the victim
	attempts *attempts
	found    Pollution
	err      error
}

// Bisect finds what pollutes a test file, in a number of runs that is logarithmic
// for each polluter. It runs the suite's needs first, and stores nothing of the suite.
func (w *Workspace) Bisect(ctx context.Context, options BisectOptions) (*Pollution, error) {
	b := &bisection{BisectOptions: options, err: errors.New("a step that the suite needs has failed; 'tq report' shows it")}
	if err := b.locate(w.Project); err != nil {
		return nil, err
	}
	if _, err := w.Run(ctx, RunOptions{Selection: Selection{Names: []string{b.step.Name}}, Rerun: true, Report: options.Report, bisection: b}); err != nil {
		return nil, err
	}
	if b.err != nil {
		return nil, b.err
	}
	return &b.found, nil
}

func (b *bisection) locate(project *actions.Project) error {
	var all, matches []string
	victim := strings.TrimPrefix(path.Clean(b.Victim), project.Root+"/")
	for _, exact := range []bool{true, false} {
		for _, step := range project.Steps {
			if c := step.Chunk; c != nil && c.Seed != "" && (b.Suite == "" || b.Suite == c.Suite) {
				all = append(all, c.Files...)
				for _, file := range c.Files {
					if file == victim || !exact && strings.HasSuffix(file, "/"+victim) {
						b.step, b.found = step, Pollution{Suite: c.Suite, Seed: c.Seed, Victim: file, Dir: step.Dir}
						matches = append(matches, file+" of "+c.Suite)
					}
				}
			}
		}
		if len(matches) == 1 {
			return nil
		} else if len(matches) > 1 {
			return fmt.Errorf("%q could be %s; give its whole path, or --suite", b.Victim, some(matches))
		}
	}
	return unknown("shuffled file", victim, all, "a shuffle takes a suite's files, or those of its shared list, but for the ones in its expectations")
}

func (b *bisection) search(ctx context.Context, a *attempts) {
	b.attempts, a.provisional = a, "it ran for tq bisect"
	b.found.Polluters, b.err = b.polluters(ctx)
	switch {
	case a.record.Status == journal.NotRun:
	case b.err != nil:
		a.fail(b.err.Error())
	default:
		b.found.Command = b.step.Chunk.Command(b.step.Dir, b.withVictim(b.found.Polluters))
		a.fail(fmt.Sprintf("%s is polluted by %s", b.found.Victim, some(b.found.Polluters)))
	}
}

func (b *bisection) polluters(ctx context.Context) ([]string, error) {
	files, victim := b.step.Chunk.Files, b.found.Victim
	failed, err := b.fails(ctx, nil)
	if err != nil || failed {
		return nil, errorOr(err, "%s fails alone, so no other file is to blame; see %s", victim, b.attempts.record.Log)
	}
	b.own = map[string]bool{}
	if tests := b.attempts.record.Tests; tests != nil {
		for _, test := range tests.Cases {
			b.own[outcomes.FullName(test)] = true
		}
	}
	at := slices.Index(files, victim)
	suspects := files[:at]
	if at > 0 {
		failed, err = b.fails(ctx, suspects)
	}
	// Runners load every file before they run one, so a later file can do harm too.
	if err == nil && !failed && at < len(files)-1 {
		suspects = slices.Delete(slices.Clone(files), at, at+1)
		failed, err = b.fails(ctx, suspects)
	}
	if err != nil || !failed {
		return nil, errorOr(err, "%s passes in the order of seed %s; check the seed, or measure a flake with 'tq run --repeat'", victim, b.found.Seed)
	}
	found, err := narrow(suspects, func(others []string) (bool, error) { return b.fails(ctx, others) })
	if err != nil || b.certain {
		return found, err
	}
	if err := b.try(ctx, found); err != nil || b.attempts.record.Status.Failed() {
		return nil, errorOr(err, "the run fails without %s too, at %s; mend that first, or set test_report so that tq can tell whose failure it is", victim, some(found))
	}
	return found, nil
}

func errorOr(err error, format string, args ...any) error {
	if err != nil {
		return err
	}
	return fmt.Errorf(format, args...)
}

// narrow returns a least set of suspects that fails, given that all of them do and none does not.
// Each round finds the shortest start of the list that still fails, whose last file is needed.
func narrow(suspects []string, fails func([]string) (bool, error)) ([]string, error) {
	var found []string
	for len(suspects) > 0 {
		passes, failing := 0, len(suspects)
		for failing-passes > 1 {
			middle := (passes + failing) / 2
			if failed, err := fails(slices.Concat(suspects[:middle], found)); err != nil {
				return nil, err
			} else if failed {
				failing = middle
			} else {
				passes = middle
			}
		}
		found, suspects = slices.Insert(found, 0, suspects[failing-1]), suspects[:failing-1]
		if failed, err := fails(found); err != nil || failed {
			return found, err
		}
	}
	return nil, errors.New("the failure comes and goes in one order, so it is a flake; measure it with 'tq run --repeat'")
}

func (b *bisection) withVictim(others []string) []string {
	taken := map[string]bool{b.found.Victim: true}
	for _, file := range others {
		taken[file] = true
	}
	return slices.DeleteFunc(slices.Clone(b.step.Chunk.Files), func(file string) bool { return !taken[file] })
}

func (b *bisection) try(ctx context.Context, files []string) error {
	a := b.attempts
	a.part, a.failedBefore = files, ""
	a.say("bisect: running %s", count(len(files), "file"))
	a.once(ctx)
	if b.found.Runs++; !a.judged {
		return errorOr(ctx.Err(), "%s could not run: %s", b.step.Name, a.record.Failure)
	}
	return nil
}

// fails reports whether the victim fails beside others. A failure that the report puts wholly on them is not its own.
func (b *bisection) fails(ctx context.Context, others []string) (bool, error) {
	files := b.withVictim(others)
	if err := b.try(ctx, files); err != nil {
		return false, err
	}
	a := b.attempts
	failed := a.actual.Kind != "" && (!a.testsExplainFailure() || len(others) == 0)
	b.certain = false
	for _, test := range failures(a.record.Tests) {
		file := outcomes.FileOf(test, files)
		b.certain = b.certain || file == b.found.Victim
		failed = failed || file == b.found.Victim || file == "" && b.own[outcomes.FullName(test)]
	}
	if b.Tried != nil {
		b.Tried(len(others), failed)
	}
	return failed, nil
}

// suggestBisect says how to repeat a shuffled step, and how to find what made it fail.
func (a *attempts) suggestBisect() {
	s, c := &a.record, a.step.Chunk
	if s.Flags = []string{"--shuffle=" + c.Seed}; s.Status == journal.Pass || s.Status == journal.NotRun {
		return
	}
	victim := "FILE"
	for _, test := range failures(s.Tests) {
		if file := outcomes.FileOf(test, c.Files); file != "" {
			victim = file
			break
		}
	}
	s.Again = nil // fewer tests would hide what pollutes them
	a.note("to find what pollutes a file: %s", shellescape.QuoteCommand([]string{"tq", "bisect", "--suite=" + c.Suite, "--seed=" + c.Seed, "--", victim}))
}
