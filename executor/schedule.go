package executor

import (
	"cmp"
	"context"
	"runtime"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/sched"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/cause"
)

// lookupsWithRemote is how many lookups may wait for a remote at once.
const lookupsWithRemote = 512

// A scheduler decides what starts, in one goroutine. Others look up and execute.
type scheduler struct {
	steps   *stepper
	session *session.Session
	plan    *sched.Plan
	tasks   []task
	slots   *host.Pool
	publish func(*journal.Step)
	stop    context.CancelFunc
	fatal   error

	done, lookups chan *task
	lookers       int // goroutines that serve lookups
	underWay      int // lookups and executions
	running       int // executions that hold a job slot
	heldSince     time.Duration
}

func newScheduler(steps *stepper, all []*spec.Step) (_ *scheduler, err error) {
	s, o := steps.session, steps.options
	r := &scheduler{steps: steps, session: s, tasks: make([]task, len(all)), done: make(chan *task, len(all)), lookups: make(chan *task, len(all))}
	places, planned := make(map[*spec.Step]int, len(all)), make([]sched.Task, len(all))
	for i, step := range all {
		t := &r.tasks[i]
		t.index, t.step, t.action, t.record = i, step, actions.Plan(steps.cache, step), newRecord(step)
		if err := t.action.CheckInputs(); err != nil {
			return nil, err
		}
		places[step] = i
		planned[i] = sched.Task{
			Cost: cmp.Or(s.Checkout.History(step.Name).Duration, step.Estimate, time.Second), Light: step.Light, Pool: step.Pool, Remote: t.action.OnWorker,
		}
		for _, need := range step.Needs {
			planned[i].Needs = append(planned[i].Needs, places[need])
		}
	}
	sched.RunAlone(planned, func(i int) bool { return all[i].Edits })
	r.plan = sched.New(planned, sched.Limits{Jobs: o.Jobs, LightJobs: o.LightJobs, RemoteJobs: o.RemoteJobs, Pools: s.Project.Pools})
	r.slots, err = host.Slots(s.Options.Getenv)
	return r, err
}

func (r *scheduler) now() time.Duration { return time.Since(r.session.Opened) }

// run ends every task, and publishes each record. Its error is one that kept all steps from running.
func (r *scheduler) run(ctx context.Context, publish func(*journal.Step)) error {
	r.publish = publish
	ctx, r.stop = context.WithCancel(ctx)
	defer r.stop()
	defer close(r.lookups)
	for !r.plan.Done() {
		if ctx.Err() != nil {
			for _, i := range r.plan.Abandon() {
				r.skip(&r.tasks[i], cause.Stopped.Of())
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
	return r.fatal
}

// lookUpUnblocked reports whether a step ended on the spot, and so may have unblocked more.
func (r *scheduler) lookUpUnblocked(ctx context.Context) (ended bool) {
	for _, i := range r.plan.Unblocked() {
		t := &r.tasks[i]
		t.record.Ready = r.now()
		t.record.Start = t.record.Ready
		switch {
		case r.steps.mustRerun(t):
			t.record.Cause = r.session.Options.Words.Cause(map[bool]cause.Kind{true: cause.Tracing, false: cause.Rerun}[r.steps.mustTrace(t)].Of())
			r.plan.Want(i)
		case r.steps.fastLookup(ctx, t):
			r.finish(t)
			ended = true
		default:
			r.plan.Awaits(i)
			r.queueLookup(ctx, t)
		}
	}
	return ended
}

// queueLookup hands a task to goroutines that are kept, since each new one would have to grow its stack.
func (r *scheduler) queueLookup(ctx context.Context, t *task) {
	most := 2 * runtime.GOMAXPROCS(0)
	if r.session.Remote != nil {
		most = lookupsWithRemote
	}
	r.underWay++
	r.lookups <- t
	if r.lookers >= min(most, r.underWay) {
		return
	}
	r.lookers++
	go func() {
		for t := range r.lookups {
			if ctx.Err() == nil {
				r.steps.lookup(ctx, t)
			}
			r.done <- t
		}
	}()
}

// holdsBack keeps a cheap step whose lookup missed first from taking the slot of a
// costly one, but waits only so long for a slow lookup.
func (r *scheduler) holdsBack() bool {
	if !r.plan.Overtakes(r.steps.options.Jobs) {
		r.heldSince = 0
		return false
	}
	r.heldSince = cmp.Or(r.heldSince, r.now())
	return r.now()-r.heldSince < 100*time.Millisecond
}

// startQueued reports whether the host gave all the slots that the run asked for.
func (r *scheduler) startQueued(ctx context.Context) (gotAll bool) {
	want := min(r.steps.options.Jobs, r.running+r.plan.Queued())
	granted := r.slots.Resize(want)
	r.plan.SetJobs(granted)
	for {
		i, slot, ok := r.plan.Start()
		if !ok {
			return granted >= want
		}
		t := &r.tasks[i]
		t.record.Slot, t.record.Start = slot, r.now()
		if slot > 0 {
			r.running++
		}
		r.underWay++
		go func() {
			r.steps.execute(ctx, t)
			r.done <- t
		}()
	}
}

// arrived takes a task back from its lookup or its execution.
func (r *scheduler) arrived(ctx context.Context, t *task) {
	s := &t.record
	if s.Slot > 0 {
		r.running--
	}
	if t.fatal != nil || r.steps.options.FailFast && s.Status.Failed() {
		r.fatal = cmp.Or(t.fatal, r.fatal)
		r.stop()
	}
	switch {
	case t.requeued: // it has another key here, so it is looked up again
		r.plan.TakeBack(t.index)
		t.action, t.requeued = t.action.Here(), false
		*s = journal.Step{Name: s.Name, Needs: s.Needs, Invocation: s.Invocation, Cause: s.Cause, Notes: s.Notes, Ready: s.Ready, Start: s.Start}
		r.queueLookup(ctx, t)
	case s.Status != "":
		r.finish(t)
	case ctx.Err() == nil:
		r.plan.Want(t.index)
	default:
		s.Status, s.Cause = journal.NotRun, r.session.Options.Words.Cause(cause.Stopped.Of())
		r.finish(t)
	}
}

func (r *scheduler) finish(t *task) {
	t.record.End, t.action = r.now(), nil // the action holds much of what the step read
	r.publish(&t.record)
	for _, i := range r.plan.Finish(t.index, t.usable) {
		skipped, checkout := &r.tasks[i], r.session.Checkout
		if t.record.Status == journal.NotRun {
			r.skip(skipped, cause.Stopped.Of())
			continue
		}
		r.skip(skipped, cause.NeedFailed.Of(t.step.Name))
		checkout.SetHistory(skipped.step.Title(), actions.History{Duration: checkout.History(skipped.step.Title()).Duration, Failed: true, Blocked: true})
	}
}

func (r *scheduler) skip(t *task, why cause.Cause) {
	s, now := &t.record, r.now()
	s.Status, s.Cause, s.Ready, s.Start, s.End = journal.NotRun, r.session.Options.Words.Cause(why), now, now, now
	r.publish(s)
}
