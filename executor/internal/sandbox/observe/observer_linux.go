package observe

import (
	"cmp"
	"errors"
	"fmt"
	"runtime/debug"
	"sync"

	"github.com/tq/tq/internal/replay"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/kernel"
	"github.com/tq/tq/executor/internal/sandbox/process"
	"github.com/tq/tq/internal/access"
)

// An Observer observes the commands of this process, one after another.
type Observer struct{ interpreters interpreterCache }

// New reserves gateFD, so it must be called before the process opens many files.
func New() (*Observer, error) {
	if err := unix.Dup3(unix.Stdin, gateFD, unix.O_CLOEXEC); err != nil {
		return nil, fmt.Errorf("the limit on open files is too low: %w", err)
	}
	return &Observer{interpreters: interpreterCache{}}, nil
}

// A launch is how far the launcher got before it was to fork. At most one of the errors is set.
type launch struct {
	thread                  int // the launcher's id
	files                   *recorder
	program                 string
	listener                listener
	steady                  bool
	err, findErr, filterErr error
}

// Run starts the job from the launcher, once that thread has entered the view, and
// observes it to its end. The calling thread becomes the tracer, so it must be locked.
// ask reaches the store of replayable calls.
func (o *Observer) Run(job *process.Job, launcher kernel.Thread, view *isolate.View, options Options, ask func(replay.Question) replay.Answer) (exit process.Exit, report Report, err error) {
	options.TraceAll = options.TraceAll || !canRestart
	ready, forked := make(chan launch, 1), make(chan error, 1)
	// Go cannot stop the launcher until its child executes, and the child waits for this goroutine. A garbage
	// collection would stop this one, and so wait for ever. The launcher cannot turn collection off
	// itself: this goroutine might have begun to start one by then.
	debug.SetGCPercent(-1)
	launcher <- func() {
		l := o.setUp(job, view, options)
		if cmp.Or(l.err, l.findErr, l.filterErr) != nil {
			debug.SetGCPercent(gcPercent)
			ready <- l
			return
		}
		ready <- l
		err := fork(job, l.program)
		debug.SetGCPercent(gcPercent)
		forked <- err
	}
	l := <-ready
	if l.err != nil {
		return exit, report, l.err
	}
	defer unix.Close(l.files.fd)
	d := &dispatcher{launcher: l.thread, kill: job.Kill, pipeOpens: map[int][6]uint64{}}
	d.current = call{files: l.files, isolated: view.Isolated, inspect: options.Inspect}
	d.current.network = network{
		allowed: options.Network, guarded: guardsNetwork(view, options),
		ownNames: map[string]bool{}, ownSockets: map[uint64]bool{}, refusedTo: map[int]bool{}, ports: map[uint16]bool{},
	}
	if options.TraceAll || !l.steady { // only the listener can keep a call waiting while others go on
		options.Replays = nil
	}
	l.files.replayer = newReplayer(d, options, ask)
	startErr := l.findErr
	if errors.Is(l.filterErr, errListenerTaken) {
		exit, report, startErr = followWithoutListener(job, launcher, l.program, d, options)
	} else if l.filterErr != nil {
		report.SetupError = l.filterErr.Error()
	} else if startErr == nil {
		exit, report = follow(job, launcher, l.listener, d, options)
		startErr = <-forked
	}
	if startErr != nil {
		exit.Code, exit.Signal = job.ReportFailure(startErr), 0
	}
	l.files.markIncomplete(d.conflict)
	report.Trace, report.Conflict, report.UsedNetwork = l.files.trace(), d.conflict, d.current.network.used
	n, trace := &d.current.network, &report.Trace
	trace.Refused, trace.RefusedFailed, trace.Outside, trace.HostServices = n.refused, n.refusedFailed, n.outside, n.hostServices
	return exit, report, nil
}

func guardsNetwork(view *isolate.View, options Options) bool {
	return !view.Isolated && !options.Network
}

// setUp runs on the launcher. Once it has the filter, that thread must name no path, as nobody answers yet.
func (o *Observer) setUp(job *process.Job, view *isolate.View, options Options) launch {
	l := launch{thread: unix.Gettid()}
	if l.err = view.Enter(); l.err != nil {
		return l
	}
	if l.files, l.err = newRecorder(view, o.interpreters, job.Stdout, job.Stderr); l.err != nil {
		return l
	}
	l.files.starting, l.files.keepSaves = options.Self, options.KeepSaves && !view.Isolated
	l.program, l.findErr = job.Find(func(path string) { l.files.note(l.files.resolve(0, unix.AT_FDCWD, path, true), access.Stat) })
	if l.findErr == nil {
		l.listener, l.steady, l.filterErr = installFilter(compile(rules(), nativeArch, options.TraceAll, guardsNetwork(view, options)))
	}
	return l
}

// fork runs on the launcher, and returns only after follow has let the child through the gate.
func fork(job *process.Job, program string) error {
	_, err := job.Fork(program, gateFD)
	if err != nil {
		wakeListener(0) // there may be no child to reach the gate
	}
	return err
}

// gcPercent is the pace of garbage collection in a helper that has run a command.
const gcPercent = 200

// stopListening is the flags with which the launcher wakes the listener for the last time.
const stopListening = -1

// wakeListener makes the gate's call from the launcher. It fails, but only after the listener has seen it.
func wakeListener(flags int) { _ = unix.Dup3(gateFD, gateFD, flags) }

// follow attaches to the launcher's child at the gate, and observes it until its last process has ended.
func follow(job *process.Job, launcher kernel.Thread, listener listener, d *dispatcher, options Options) (process.Exit, Report) {
	var first notification
	err := listener.receive(&first)
	for err == nil && first.number != unix.SYS_DUP3 { // a C library may make calls on the launcher
		_ = listener.resume(&first)
		err = listener.receive(&first)
	}
	leader, t := int(first.tid), newTracer(d, options)
	if err == nil && leader != d.launcher {
		if err = t.attach(leader, job.Started); err == nil {
			err = listener.resume(&first)
		}
		if err != nil {
			_ = unix.Kill(leader, unix.SIGKILL)
		}
	}
	if err != nil {
		listener.close() // every call that waits for it now fails
		return job.Wait(leader, nil), Report{SetupError: "cannot trace a child: " + err.Error()}
	}
	defer listener.close()
	if leader == d.launcher { // the fork failed
		_ = listener.resume(&first)
		return process.Exit{}, Report{}
	}
	var listening sync.WaitGroup
	listening.Go(func() { listen(listener, d) })
	exit := job.Wait(leader, t.event)
	launcher <- func() { wakeListener(stopListening) }
	listening.Wait()
	d.current.files.replayer.working.Wait()
	return exit, t.report()
}

func listen(listener listener, d *dispatcher) {
	var n notification
	for {
		if err := listener.receive(&n); err != nil {
			d.fail("the observer failed: " + err.Error())
			return
		}
		fromLauncher := int(n.tid) == d.launcher
		if !fromLauncher {
			e := d.handle(int(n.tid), uint64(n.number), n.args)
			if e.skip {
				_ = listener.skip(&n, e.errno)
				continue
			}
			if first := e.first; first != nil {
				waiting := n
				d.current.files.replayer.working.Go(func() {
					first(&waiting, listener)
					_ = listener.resume(&waiting)
				})
				continue
			}
		}
		_ = listener.resume(&n) // fails if the caller has died
		if fromLauncher && int32(n.args[2]) == stopListening {
			return
		}
	}
}
