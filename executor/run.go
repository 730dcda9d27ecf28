package executor

import (
	"cmp"
	"context"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/journal"
)

// RunOptions say what to run, and how. A zero number is the default.
type RunOptions struct {
	Selection
	Rerun        bool // the chosen steps take no result; their makers may
	Repeat       int  // how often each chosen step runs; it needs Rerun
	Jobs         int
	LightJobs    int
	RemoteJobs   int
	FailFast     bool
	TimeoutScale float64
	Profile      bool
	Timings      bool
	// Report gives the text of report.txt.
	Report func(*journal.Run) []byte

	bisection *bisection
}

// A run is one Run. One goroutine decides what starts; others look up and execute.
type run struct {
	*Workspace
	RunOptions
	choice *choice
	cache  *actions.Cache
	writer *journal.Writer
	record *journal.Run

	plan      *sched.Plan
	tasks     []task
	slots     *host.Pool
	done      chan *task
	lookups   chan *task
	lookers   int             // goroutines that serve lookups
	underWay  int             // lookups and executions
	running   int             // executions that hold a job slot
	whole     context.Context // ends at an interrupt only; what has passed is recorded under it
	stop      context.CancelFunc
	fatal     error
	findings  findings
	heldSince time.Duration

	sandboxReady  func() error
	coldCaches    sync.Map
	cachesDropped atomic.Bool
}

// A task is one step's way through a run.
type task struct {
	index    int
	step     *actions.Step
	action   *actions.Action
	record   journal.Step
	usable   bool  // what needs it may go on
	fatal    error // keeps every step from running
	sentBack bool  // no worker could run it
}

// Run gets the selected steps done. An error means that tq could not do what was
// asked; the steps' verdicts are in the record.
func (w *Workspace) Run(ctx context.Context, options RunOptions) (*journal.Run, error) {
	r := &run{Workspace: w, RunOptions: options, cache: w.newCache()}
	var err error
	if r.choice, err = w.choose(ctx, func() *actions.Cache { return r.cache }, options.Selection); err != nil {
		return nil, err
	}
	var ahead sync.WaitGroup
	defer ahead.Wait()
	ahead.Go(func() { r.cache.LookAhead(r.choice.steps) })
	if r.slots, err = host.Slots(w.options.Getenv); err != nil {
		return nil, err
	}
	defer r.slots.Close()
	if err := r.makePlan(); err != nil {
		return nil, err
	}
	if r.writer, err = journal.Begin(w.Project.Root, w.opened); err != nil {
		return nil, err
	}
	r.record = &journal.Run{
		ID: r.writer.ID(), Started: w.opened, Policy: w.Policy.Row, Sandbox: w.machine.lastKnown(),
		Mode: w.options.Mode, Selection: options.words(), Shard: r.choice.shard, Jobs: r.Jobs,
		Selected: len(r.tasks), LeftOut: len(w.Project.Steps) - len(r.tasks), Steps: make([]*journal.Step, 0, len(r.tasks)),
	}
	w.emit(journal.RunStarted{Run: r.record})
	var meter *host.Meter
	if r.Profile {
		meter = host.StartMeter()
	}
	r.loop(ctx)
	ahead.Wait()
	r.record.Load, r.record.Interrupted = meter.Stop(), ctx.Err() != nil
	r.endSuites()
	r.end(ctx)
	return r.record, r.fatal
}

func (r *run) makePlan() error {
	r.Jobs = cmp.Or(r.Jobs, sched.DefaultJobs(runtime.GOMAXPROCS(0)))
	r.TimeoutScale = cmp.Or(r.TimeoutScale, 1)
	if r.LightJobs == 0 {
		if r.LightJobs = 4; r.Policy.CI {
			r.LightJobs = 2
		}
	}
	steps := r.choice.steps
	places, planned := make(map[*actions.Step]int, len(steps)), make([]sched.Task, len(steps))
	r.tasks = make([]task, len(steps))
	for i, step := range steps {
		t := &r.tasks[i]
		t.index, t.step, t.action, t.record.Name = i, step, r.cache.Action(step), step.Name
		if err := t.action.CheckInputs(); err != nil {
			return err
		}
		places[step] = i
		planned[i] = sched.Task{Cost: cmp.Or(r.checkout.History(step.Name).Duration, step.Estimate, time.Second), Light: step.Light, Pool: step.Pool}
		planned[i].Remote = t.action.OnWorker()
		for _, need := range step.Needs {
			planned[i].Needs, t.record.Needs = append(planned[i].Needs, places[need]), append(t.record.Needs, need.Name)
		}
	}
	r.plan = sched.New(planned, sched.Limits{Jobs: r.Jobs, LightJobs: r.LightJobs, RemoteJobs: cmp.Or(r.RemoteJobs, defaultRemoteJobs), Pools: r.Project.Pools})
	r.done, r.lookups = make(chan *task, len(steps)), make(chan *task, len(steps))
	r.sandboxReady = sync.OnceValue(r.readySandbox)
	return nil
}

func (r *run) readySandbox() error {
	pool, err := r.machine.sandbox()
	if err != nil {
		return err
	}
	go host.Calibrate(r.options.Getenv)
	go pool.Abilities()
	r.cache.Prepare() // while the helper starts
	return r.machine.ready()
}

func (r *run) now() time.Duration { return time.Since(r.opened) }

func (r *run) loop(ctx context.Context) {
	r.whole = ctx
	ctx, r.stop = context.WithCancel(ctx)
	defer r.stop()
	defer close(r.lookups)
	for !r.plan.Done() {
		if ctx.Err() != nil {
			for _, i := range r.plan.Abandon() {
				r.skip(&r.tasks[i], stoppedCause)
			}
		} else if r.lookUpUnblocked(ctx) {
			continue
		}
		var retry <-chan time.Time
		if r.holdsBack() || !r.startQueued(ctx) {
			retry = time.After(50 * time.Millisecond)
		}
		if r.underWay == 0 && retry == nil {
			continue
		}
		select {
		case t := <-r.done:
			r.underWay--
			r.arrived(ctx, t)
		case <-retry:
		}
	}
}

const stoppedCause = "the run was stopped"

// lookUpUnblocked reports whether a step ended on the spot, and so may have unblocked more.
func (r *run) lookUpUnblocked(ctx context.Context) (ended bool) {
	for _, i := range r.plan.Unblocked() {
		t := &r.tasks[i]
		t.record.Ready = r.now()
		t.record.Start = t.record.Ready
		if r.Rerun && r.choice.chosen[t.step] {
			t.record.Cause = "--rerun"
			r.plan.Want(i)
		} else if result, ok := t.action.Recall(); ok {
			t.took(result)
			r.finish(t)
			ended = true
		} else {
			r.plan.Awaits(i)
			r.queueLookup(ctx, t)
		}
	}
	return ended
}

// holdsBack keeps a cheap step whose lookup missed first from taking the slot of a
// costly one, but waits only so long for a slow lookup.
func (r *run) holdsBack() bool {
	if !r.plan.Overtakes(r.Jobs) {
		r.heldSince = 0
		return false
	}
	r.heldSince = cmp.Or(r.heldSince, r.now())
	return r.now()-r.heldSince < 100*time.Millisecond
}

// startQueued reports whether the host gave all the slots that the run asked for.
func (r *run) startQueued(ctx context.Context) (sated bool) {
	want := min(r.Jobs, r.running+r.plan.Queued())
	granted := r.slots.Resize(want)
	r.plan.SetJobs(granted)
	for {
		i, slot, ok := r.plan.Start()
		if !ok {
			return granted >= want
		}
		t := &r.tasks[i]
		if t.record.Slot, t.record.Start = slot, r.now(); slot > 0 {
			r.running++
		}
		r.spawn(t, func() { r.execute(ctx, t) })
	}
}

func (r *run) spawn(t *task, work func()) {
	r.underWay++
	go func() {
		work()
		r.done <- t
	}()
}

// arrived takes a task back from its lookup or its execution.
func (r *run) arrived(ctx context.Context, t *task) {
	if t.record.Slot > 0 {
		r.running--
	}
	if t.sentBack {
		r.takeBack(ctx, t)
		return
	}
	if t.record.Status == "" && ctx.Err() == nil {
		r.plan.Want(t.index)
		return
	}
	if t.record.Status == "" {
		t.record.Status, t.record.Cause = journal.NotRun, stoppedCause
	}
	if r.FailFast && t.record.Status.Failed() {
		r.stop()
	}
	if t.fatal != nil {
		r.fatal = t.fatal
		r.stop()
	}
	r.finish(t)
}

func (r *run) finish(t *task) {
	t.record.End = r.now()
	r.publish(t)
	cause := stoppedCause
	if t.record.Status != journal.NotRun && !t.usable {
		cause = fmt.Sprintf("%s failed", t.step.Name)
	}
	for _, i := range r.plan.Finish(t.index, t.usable) {
		skipped := &r.tasks[i]
		r.skip(skipped, cause)
		if cause != stoppedCause {
			r.checkout.SetHistory(skipped.step.Name, actions.History{Duration: r.checkout.History(skipped.step.Name).Duration, Failed: true})
		}
	}
}

func (r *run) skip(t *task, cause string) {
	now := r.now()
	t.record.Status, t.record.Cause, t.record.Ready, t.record.Start, t.record.End = journal.NotRun, cause, now, now, now
	r.publish(t)
}

func (r *run) publish(t *task) {
	r.options.ledger.published(r.whole, t)
	t.action = nil // it holds much of what the step read
	r.record.Steps = append(r.record.Steps, &t.record)
	r.emit(journal.StepDone{Step: &t.record})
}

// end writes what the run leaves behind.
func (r *run) end(ctx context.Context) {
	r.leave(ctx, r.cache)
	r.record.Wall, r.record.Warnings = r.now(), r.warnings
	var report []byte
	if r.Report != nil {
		report = r.Report(r.record)
	}
	if err := r.writer.Finish(r.record, report); err != nil {
		r.warn("the run's record could not be written: " + err.Error())
	}
	r.emit(journal.RunDone{Run: r.record})
}
