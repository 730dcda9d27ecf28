package executor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/internal/bisect"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/suites"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/testlist"
)

// ShareOptions say whose shared list to propose, and how hard to try it.
type ShareOptions struct {
	Suite  string
	Orders int
	Seed   uint64 // of the first order; the others follow it
	// Tried hears of each run.
	Tried  func(files int, failed bool)
	Report func(*journal.Run) []byte
}

// An Exclusion is a test file that cannot share a process, and why.
type Exclusion = suites.Exclusion

// A Proposal is the files of a suite that can share a process. Its paths are relative to the suite's folder.
type Proposal struct {
	Suite    string      `json:"suite"`
	Shared   []string    `json:"shared"`
	Excluded []Exclusion `json:"excluded"`
	Runs     int         `json:"runs"`
	// The processor time of the shared files under the suite's cmd, and under its shared_cmd.
	Apart    time.Duration `json:"apart_cpu_ns"`
	Together time.Duration `json:"together_cpu_ns"`
}

// chunksOf returns the steps of a suite whose files are expected to pass, and the suite's other files.
func chunksOf(project *spec.Project, suite string) (steps []*spec.Step, failing []Exclusion, _ error) {
	var known []string
	for _, step := range project.Steps {
		switch c := step.Chunk; {
		case c == nil:
		case c.Suite != suite:
			known = append(known, c.Suite)
		case c.ExpectsFailure || c.ExpectsTimeout:
			failing = append(failing, Exclusion{File: c.Files[0], Why: "it is not expected to pass"})
		default:
			steps = append(steps, step)
		}
	}
	if steps == nil {
		return nil, nil, workspace.Unknown("suite", suite, slices.Compact(known), "name a suite() with files that are expected to pass")
	}
	return steps, failing, nil
}

// CheckShared returns the files in a suite's shared list that have a sign in their text. It runs nothing.
func CheckShared(s *session.Session, suite string) ([]Exclusion, error) {
	steps, _, err := chunksOf(s.Project, suite)
	if err != nil {
		return nil, err
	}
	sharing := steps[0].Chunk.Sharing
	if sharing.List == "" {
		return nil, fmt.Errorf("%s has no shared list to check; 'tq shared %[1]s' proposes one", suite)
	}
	return suites.WithSigns(s.Project, sharing, sharing.Listed)
}

// ProposeShared finds the files of a suite that pass together. It runs the suite's needs first, and stores nothing of the suite.
func ProposeShared(ctx context.Context, s *session.Session, options ShareOptions) (*Proposal, error) {
	steps, failing, err := chunksOf(s.Project, options.Suite)
	if err != nil {
		return nil, err
	}
	step, sharing := steps[0], steps[0].Chunk.Sharing
	if sharing.SharedCmd == nil {
		return nil, fmt.Errorf("%s has no shared_cmd; add the command that runs many files in one process", options.Suite)
	}
	var files []string
	for _, step := range steps {
		files = append(files, step.Chunk.Files...)
	}
	slices.Sort(files)
	signed, err := suites.WithSigns(s.Project, sharing, files)
	if err != nil {
		return nil, err
	}
	p := &Proposal{Suite: options.Suite, Shared: suites.Without(files, signed), Excluded: append(failing, signed...)}
	searchErr := errors.New("a step that the suite needs has failed; 'tq report' shows it")
	search := func(ctx context.Context, j *job.Job, policy verdict.Policy) {
		policy.NoRetries, policy.NotStored = true, cause.Bisecting.Of()
		policy.Limit = verdict.Scaled(policy.Limit, float64(len(steps)))
		searchErr = p.try(options, j.Record.Log, func(runner, files []string) (verdict.Verdict, time.Duration, error) {
			before := j.Record.CPU
			policy.Rules.Files, j.Extras.Args = files, (&spec.Chunk{Runner: runner}).Command(step.Dir, files)
			v := j.Run(ctx, policy).Verdict
			if p.Runs++; !v.Judged {
				return v, 0, cmp.Or(ctx.Err(), fmt.Errorf("%s could not run: %s", options.Suite, v.Failure))
			}
			options.Tried(len(files), v.Actual.Kind != "")
			return v, j.Record.CPU - before, nil
		}, sharing)
		j.Record.Status, j.Record.Failure = journal.Pass, ""
		if searchErr != nil {
			j.Record.Status, j.Record.Failure = journal.Fail, searchErr.Error()
		}
	}
	_, err = Run(ctx, s, RunOptions{Selection: selection.Selection{Names: []string{step.Name}}, Rerun: true, Report: options.Report, runChosen: search})
	for i, file := range p.Shared {
		p.Shared[i] = suites.ListedAs(file, step)
	}
	for i, x := range p.Excluded {
		p.Excluded[i].File = suites.ListedAs(x.File, step)
	}
	slices.SortFunc(p.Excluded, func(a, b Exclusion) int { return cmp.Compare(a.File, b.File) })
	return p, cmp.Or(err, searchErr)
}

// try drops files until the rest pass together in every order, and then times them apart.
func (p *Proposal) try(options ShareOptions, log string, run func(runner, files []string) (verdict.Verdict, time.Duration, error), sharing *spec.Sharing) error {
	for i := 0; i < options.Orders && len(p.Shared) > 0; {
		seed := strconv.FormatUint(options.Seed+uint64(i), 10)
		chunk := &spec.Chunk{Files: testlist.Shuffle(slices.Clone(p.Shared), seed), Seed: seed}
		v, cpu, err := run(sharing.SharedCmd, chunk.Files)
		if err != nil {
			return err
		}
		if v.Actual.Kind == "" {
			i, p.Together = i+1, cpu
			continue
		}
		culprits, why, err := bisect.Culprits(chunk, v, log, func(files []string) (verdict.Verdict, error) {
			v, _, err := run(sharing.SharedCmd, files)
			return v, err
		})
		if err != nil {
			return err
		}
		for _, file := range culprits {
			p.Excluded = append(p.Excluded, Exclusion{File: file, Why: why})
		}
		p.Shared = suites.Without(p.Shared, p.Excluded)
	}
	if len(p.Shared) == 0 {
		return nil
	}
	v, cpu, err := run(sharing.Cmd, p.Shared)
	if p.Apart = cpu; err == nil && v.Actual.Kind != "" {
		return fmt.Errorf("the files pass together but not under cmd (%s), so one needs another; see %s", v.Failure, log)
	}
	return err
}
