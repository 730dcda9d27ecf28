package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"github.com/dustin/go-humanize/english"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/bisect"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/cause"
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

// Bisect finds what pollutes a test file, in a number of runs that is logarithmic
// for each polluter. It runs the suite's needs first, and stores nothing of the suite.
func Bisect(ctx context.Context, s *session.Session, options BisectOptions) (*Pollution, error) {
	step, victim, err := findVictim(s.Project, options)
	if err != nil {
		return nil, err
	}
	found := &Pollution{Suite: step.Chunk.Suite, Seed: step.Chunk.Seed, Victim: victim, Dir: step.Dir}
	searchErr := errors.New("a step that the suite needs has failed; 'tq report' shows it")
	search := func(ctx context.Context, j *job.Job, policy verdict.Policy) {
		searchErr = searchPolluters(ctx, j, policy, found, options.Tried)
		switch {
		case j.Record.Status == journal.NotRun:
		case searchErr != nil:
			j.Record.Status, j.Record.Failure = journal.Fail, searchErr.Error()
		default:
			j.Record.Status, j.Record.Failure = journal.Fail, fmt.Sprintf("%s is polluted by %s", victim, verdict.Some(found.Polluters))
		}
	}
	_, err = Run(ctx, s, RunOptions{Selection: selection.Selection{Names: []string{step.Name}}, Rerun: true, Report: options.Report, runChosen: search})
	if err := cmp.Or(err, searchErr); err != nil {
		return nil, err
	}
	return found, nil
}

func searchPolluters(ctx context.Context, j *job.Job, policy verdict.Policy, found *Pollution, tried func(int, bool)) (err error) {
	step := j.Action.Step
	policy.NoRetries, policy.NotStored = true, cause.Bisecting.Of()
	search := &bisect.Search{Chunk: step.Chunk, Victim: found.Victim, Log: j.Record.Log, Tried: tried}
	search.Run = func(files []string) (verdict.Verdict, error) {
		j.Say("bisect: running " + english.Plural(len(files), "file", ""))
		policy.Rules.Files, found.Runs = files, found.Runs+1
		v := j.Run(ctx, policy).Verdict
		if !v.Judged {
			return v, cmp.Or(ctx.Err(), fmt.Errorf("%s could not run: %s", step.Name, v.Failure))
		}
		return v, nil
	}
	found.Polluters, err = search.Polluters()
	found.Command = step.Chunk.Command(step.Dir, search.WithVictim(found.Polluters))
	return err
}

func findVictim(project *spec.Project, b BisectOptions) (holder *spec.Step, found string, _ error) {
	var all, matches []string
	victim := strings.TrimPrefix(path.Clean(b.Victim), project.Root+"/")
	for _, exact := range []bool{true, false} {
		for _, step := range project.Steps {
			if c := step.Chunk; c != nil && c.Seed != "" && (b.Suite == "" || b.Suite == c.Suite) {
				all = append(all, c.Files...)
				for _, file := range c.Files {
					if file == victim || !exact && strings.HasSuffix(file, "/"+victim) {
						holder, found = step, file
						matches = append(matches, file+" of "+c.Suite)
					}
				}
			}
		}
		if len(matches) == 1 {
			return holder, found, nil
		} else if len(matches) > 1 {
			return nil, "", fmt.Errorf("%q could be %s; give its whole path, or --suite", b.Victim, verdict.Some(matches))
		}
	}
	return nil, "", workspace.Unknown("shuffled file", victim, all, "a shuffle takes a suite's files, or those of its shared list, but for the ones in its expectations")
}

// suggestBisect says how to repeat a shuffled step, and how to find what made it fail.
func suggestBisect(s *journal.Step, c *spec.Chunk, failures []journal.Test) {
	s.Flags = []string{"--shuffle=" + c.Seed}
	if s.Status == journal.Pass || s.Status == journal.NotRun {
		return
	}
	victim := "FILE"
	for _, test := range failures {
		if file := outcomes.FileOf(test, c.Files); file != "" {
			victim = file
			break
		}
	}
	s.Again = nil // fewer tests would hide what pollutes them
	s.Notes = append(s.Notes, "to find what pollutes a file: "+shellescape.QuoteCommand([]string{"tq", "bisect", "--suite=" + c.Suite, "--seed=" + c.Seed, "--", victim}))
}
