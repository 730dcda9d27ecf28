// Package executor gets a project's steps done: it looks each up, runs the rest in a
// sandbox, records the passes and delivers their outputs.
//
// It prints nothing, and says what happens through events. No process that it
// starts outlives it, and trouble with a store or a remote changes no verdict.
package executor

import (
	"cmp"
	"context"
	"runtime"
	"sync"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/job"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/internal/service"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
)

// Init must be the first call in main: the sandbox starts the program again as its helper,
// and to supervise services.
func Init() {
	actions.Init()
	command.Init()
	sandbox.Init()
	service.Main()
}

// RunOptions say what to run, and how. A zero number is the default.
type RunOptions struct {
	Selection    selection.Selection
	Rerun        bool // the chosen steps take no result; their needs may
	Repeat       int  // how often each chosen step runs; it needs Rerun
	Trace        bool // steps with tests run, and their traces are stored
	Affected     bool // of a step with traces and no result, only the tests that changes reach are run
	Outputs      Outputs
	Jobs         int
	LightJobs    int
	RemoteJobs   int
	FailFast     bool
	TimeoutScale float64
	Profile      bool
	Timings      bool
	// Report gives the text of report.txt.
	Report func(*journal.Run) []byte

	// runChosen, if set, runs each chosen step in place of its usual attempts.
	runChosen func(context.Context, *job.Job, verdict.Policy)
}

func (o RunOptions) withDefaults(inCI bool) RunOptions {
	lightJobs := 4
	if inCI {
		lightJobs = 2
	}
	o.Jobs, o.LightJobs, o.RemoteJobs = cmp.Or(o.Jobs, sched.DefaultJobs(runtime.GOMAXPROCS(0))), cmp.Or(o.LightJobs, lightJobs), cmp.Or(o.RemoteJobs, 32)
	o.TimeoutScale = cmp.Or(o.TimeoutScale, 1)
	return o
}

// Run gets the selected steps done. An error means that tq could not do what was
// asked; the steps' verdicts are in the record.
func Run(ctx context.Context, s *session.Session, options RunOptions) (*journal.Run, error) {
	options = options.withDefaults(s.Policy.CI)
	newCache := sync.OnceValue(s.NewCache)
	choice, err := selection.Choose(ctx, s, newCache, options.Selection)
	if err != nil {
		return nil, err
	}
	cache := newCache()
	var prefetch sync.WaitGroup
	defer prefetch.Wait()
	prefetch.Go(func() { cache.PrefetchMemos(choice.Steps) })
	steps := newStepper(ctx, s, cache, choice, options)
	settled, left := steps.settleHits(ctx)
	scheduler, err := newScheduler(steps, left)
	if err != nil {
		return nil, err
	}
	defer scheduler.slots.Close()
	if steps.writer, err = journal.Begin(s.Project.Root, s.Opened); err != nil {
		return nil, err
	}
	record := &journal.Run{
		ID: steps.writer.ID(), Started: s.Opened, Policy: s.Policy.Row, Sandbox: s.Machine.LastKnown(),
		Mode: s.Options.Mode, Selection: options.Selection.Words(), Shard: choice.Shard, Jobs: options.Jobs,
		Selected: len(choice.Steps), LeftOut: len(s.Project.Steps) - len(choice.Steps), Steps: make([]*journal.Step, 0, len(choice.Steps)),
	}
	for _, named := range choice.Services {
		record.Services = append(record.Services, named.Name)
	}
	s.Events.Emit(journal.RunStarted{Run: record})
	var meter *host.Meter
	if options.Profile {
		meter = host.StartMeter()
	}
	publish := func(step *journal.Step) {
		record.Steps = append(record.Steps, step)
		s.Events.Emit(journal.StepDone{Step: step})
	}
	for _, step := range settled {
		publish(step)
	}
	err = scheduler.run(ctx, publish)
	prefetch.Wait()
	record.Load, record.Interrupted, record.Notes = meter.Stop(), ctx.Err() != nil, choice.Notes
	if s.Options.UpdateExpectations && !record.Interrupted && err == nil {
		var notes []string
		notes, err = steps.findings.Update(s.Project, choice.Chosen)
		record.Notes = append(record.Notes, notes...)
	}
	s.Finish(ctx, cache)
	record.Wall, record.Warnings = time.Since(s.Opened), s.Events.Warnings()
	var report []byte
	if options.Report != nil {
		report = options.Report(record)
	}
	if err := steps.writer.Finish(record, report); err != nil {
		s.Events.Warn("the run's record could not be written: " + err.Error())
	}
	s.Events.Emit(journal.RunDone{Run: record})
	return record, err
}
