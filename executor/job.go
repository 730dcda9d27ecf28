package executor

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/journal"
)

// A job is a task that must run its command.
type job struct {
	*Workspace
	*task
	trial
	whole           context.Context // outlives a stop by another step's failure
	stdout, stderr  *os.File        // opened to append; may be one file
	kept, keptShown string
	timeout         time.Duration
	profile         bool
	extraEnv        map[string]string // outside the key
	extraWritable   []string
	coldCaches      *sync.Map

	failedBefore string // how the last attempt failed, if this one is a retry
	wall         time.Duration
	exitCode     int
	killed       bool // from outside
}

// An outcome is what one run of the command left.
type outcome struct {
	*sandbox.Result
	launch   *actions.Launch
	trace    *actions.Trace
	logStart int64
	old      *oldOutputs // in place only
}

// say adds a line of tq's own to the step's log.
func (j *job) say(format string, args ...any) {
	fmt.Fprintf(j.stderr, "tq: "+format+"\n", args...)
}

// attempt runs the command once, and sets the verdict.
func (j *job) attempt(ctx context.Context) {
	s := &j.record
	s.Failure, s.Hints, s.Tests, s.Again, j.killed = "", nil, nil, nil, false
	mark := j.options.ledger.attempting(ctx, j)
	o, err := j.undisturbed(ctx)
	if err != nil {
		if j.fail(err.Error()); ctx.Err() != nil || j.sentBack {
			s.Status, s.Failure, s.Cause = journal.NotRun, "", stoppedCause
		}
		mark(nil)
		return
	}
	defer o.Release()
	defer mark(o)
	j.measure(o)
	j.action.Wrote(o.trace)
	if why := o.launch.Unobserved; why != "" && j.step.Observe && !s.Remote && j.machine.probe().Observe.OK && s.Attempts == 1 {
		j.note("it ran unobserved, keyed by the whole tree: %s", why)
	}
	if j.judge(o); s.Status == journal.Pass {
		if err := j.conclude(o); err != nil {
			j.fail(err.Error())
		}
	}
	if s.Status != journal.Pass && s.Status != journal.Flaky {
		j.afterFailure(o)
	}
}

// maxRestarts bounds how often a command starts over for the outputs that others deliver.
const maxRestarts = 3

// undisturbed runs the command, and again if that run says nothing of the step: the
// observer had to stop it, or another's output came into its sight.
func (j *job) undisturbed(ctx context.Context) (*outcome, error) {
	for restarts, unobserved := 0, false; ; {
		o, err := j.command(ctx)
		switch {
		case err != nil:
			return nil, err
		case o.Conflict != "" && !unobserved:
			j.action.SetConflict(o.Conflict)
			unobserved = true
		case restarts == maxRestarts || !j.step.Cache || o.Cancelled || o.TimedOut:
			return o, nil
		default:
			path := j.action.Glimpsed(o.trace)
			if path == "" {
				return o, nil
			}
			j.note("it started over, since %s came into its sight; outputs with no wildcard are hidden in time", path)
			restarts++
		}
		if err := j.forget(o); err != nil {
			return nil, err
		}
	}
}

// forget undoes a run that has no verdict.
func (j *job) forget(o *outcome) error {
	defer o.Release()
	j.action.Wrote(o.trace)
	if j.stdout != j.stderr {
		_ = j.stdout.Truncate(0)
	}
	_ = j.stderr.Truncate(o.logStart)
	if o.old == nil {
		return nil
	}
	gone, err := j.scratch.name("")
	if err != nil {
		return err
	}
	return j.restoreOld(o.old, gone)
}

// judge gives the verdict of the command and its tests.
func (j *job) judge(o *outcome) {
	s := &j.record
	j.exitCode = o.ExitCode
	if o.Signal != 0 {
		j.exitCode = 128 + o.Signal // as a shell would pass it on
	}
	if o.Cancelled {
		s.Status, s.Cause = journal.NotRun, stoppedCause
		return
	}
	s.Tests = j.readTests(o)
	switch {
	case o.TimedOut:
		j.fail("timed out after " + j.timeout.Round(time.Millisecond).String())
		s.Status = journal.Stuck
	case o.Signal != 0:
		j.fail("killed by " + unix.SignalName(syscall.Signal(o.Signal)))
	case o.ExitCode != 0:
		j.fail("exit " + strconv.Itoa(o.ExitCode))
	case s.Tests != nil && s.Tests.Failed > 0:
		j.fail("exit 0, but tests failed")
	default:
		s.Status, j.usable = journal.Pass, true
	}
	j.killed = !o.TimedOut && slices.Contains([]syscall.Signal{unix.SIGKILL, unix.SIGTERM, unix.SIGHUP}, syscall.Signal(j.exitCode-128))
	j.judgeTests()
}

// conclude stores a pass and delivers its outputs. Its error fails the step.
func (j *job) conclude(o *outcome) error {
	ctx, s := j.whole, &j.record
	product, err := j.action.Collect(ctx, o.trace)
	if err != nil {
		return err
	}
	var result *actions.Result
	if j.failedBefore != "" {
		s.Status, s.Failure = journal.Flaky, fmt.Sprintf("%s, then passed on attempt %d", j.failedBefore, s.Attempts)
		j.action.NotStored("it passed only on a retry")
	} else if j.unstored != "" {
		j.action.NotStored(j.unstored)
	} else if j.action.Stores() {
		if result, err = j.action.Record(ctx, j.pass(o, product)); err != nil {
			j.note("not stored: %v", err)
		}
	}
	if o.old != nil {
		err = j.settleInPlace(o.old, product)
	} else if err = j.deliver(ctx, j.task, product.Outputs, product.Removed, j.fetchFrom(o)); err == nil {
		j.keepStrays(o, false)
	}
	if err != nil {
		return fmt.Errorf("its outputs could not be delivered: %w", err)
	}
	s.Notes = append(s.Notes, j.action.MissingNeeds(o.trace)...)
	if result != nil {
		s.Key, s.Scope = cas.Digest(result.Key).Hex(), string(result.Scope)
		j.action.Remember(ctx, result)
	}
	return nil
}

func (j *job) pass(o *outcome, product *actions.Product) *actions.Pass {
	pass := &actions.Pass{Trace: o.trace, Product: product, Log: j.stdout.Name(), Duration: o.Wall, CPU: o.CPU, Processes: o.Processes}
	if j.stderr != j.stdout {
		pass.Stderr = j.stderr.Name()
	}
	if tests := j.record.Tests; tests != nil {
		pass.Report, _ = json.Marshal(tests)
		pass.Tests, _ = json.Marshal(summary(tests))
	}
	return pass
}

// logTail is how much of a failed step's log is searched for the names of what it lacked.
const logTail = 16 << 10

func (j *job) afterFailure(o *outcome) {
	s := &j.record
	if o.old != nil {
		if err := j.restoreOld(o.old, j.kept); err != nil {
			j.note("its old outputs could not be put back: %v", err)
		}
	} else {
		j.keepStrays(o, true)
	}
	j.sealKept()
	if s.Status == journal.NotRun {
		return
	}
	tail := make([]byte, logTail)
	end, _ := j.stderr.Seek(0, io.SeekEnd)
	n, _ := j.stderr.ReadAt(tail, max(end-logTail, o.logStart))
	mask := masker(j.action.Secrets())
	for _, hint := range j.action.Hints(o.trace, string(tail[:n])) {
		s.Hints = append(s.Hints, mask.Replace(hint))
	}
	j.suggestRerun()
	if s.Status == journal.Fail && j.failedItself() {
		if key, found := j.action.Withdraw(j.whole); found {
			s.Key = cas.Digest(key).Hex()
			j.note("it passed before on the same inputs, and that pass is withdrawn: it is flaky, or has an input that tq cannot see")
		}
	}
}

func (j *job) inRoot(path string) string { return filepath.Join(j.Project.Root, path) }
