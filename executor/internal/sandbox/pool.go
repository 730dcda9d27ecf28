package sandbox

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/tq/tq/executor/internal/sandbox/helper"
	"github.com/tq/tq/executor/internal/sandbox/isolate"
	"github.com/tq/tq/executor/internal/sandbox/observe"
	"github.com/tq/tq/executor/internal/sandbox/process"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Init must be the first call in main, and in TestMain. If a pool started this
// process as a helper, Init serves the pool and never returns.
func Init() { helper.Main() }

// A Pool runs commands in one workspace, each in a helper process that it keeps
// for the next. Its methods may be called concurrently.
type Pool struct {
	options   Options
	abilities func() Abilities
	traceAll  bool           // lets tests on amd64 observe as arm64 must
	busy      sync.WaitGroup // counts the helpers in use
	removals  sync.WaitGroup

	mu      sync.Mutex
	idle    []*worker
	started int // numbers the helpers' folders
	closed  bool
}

// A worker is a helper, with what the pool knows of it.
type worker struct {
	client   *helper.Client
	isolated bool
	mask     *Mask // the last that it was sent
}

// New returns a pool that has started nothing yet.
func New(options Options) *Pool {
	p := &Pool{options: options}
	p.abilities = sync.OnceValue(func() Abilities { return probe(options, p.runOnHelper) })
	return p
}

// Abilities tries isolation and observation, once, and says what worked.
func (p *Pool) Abilities() Abilities { return p.abilities() }

// Run runs one command to its end, isolated and observed as far as the machine
// allows. When ctx ends the command gets SIGTERM, and SIGKILL 3 s later. An error
// means that the sandbox failed, not the command.
func (p *Pool) Run(ctx context.Context, spec *Spec) (*Result, error) {
	if err := spec.check(); err != nil {
		return nil, err
	}
	can := p.Abilities()
	isolated, network := can.Isolate.OK && !spec.Unconfined, spec.Network || spec.Unconfined
	cmd := helper.Command{
		Process: process.Command{Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Timeout: spec.Timeout, Self: spec.Self},
		View: isolate.Request{
			Unhide: spec.Unhide, Hide: spec.Hide, Binds: spec.Binds, Caches: spec.Caches, Expose: spec.Expose,
			Writable: spec.Writable, Network: network, HostPorts: spec.HostPorts, Unconfined: spec.Unconfined,
		},
		TempFlags: spec.TempFlags,
		Observe:   spec.Observe && can.Observe.OK,
		Observer: observe.Options{
			Network: network, Profile: spec.Profile, Inspect: spec.Inspect, Replays: spec.Replays, TraceAll: p.traceAll,
			Self: spec.Self, KeepSaves: spec.KeepSaves,
		},
	}
	out, err := p.runOnHelper(ctx, cmd, isolated, spec)
	if err == nil && out.Report.SetupError != "" { // the command has not run
		cmd.Observe = false
		out, err = p.runOnHelper(ctx, cmd, isolated, spec)
	}
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	exit, report := out.Exit, out.Report
	result := &Result{
		ExitCode: exit.Code, Signal: exit.Signal, TimedOut: exit.TimedOut, Cancelled: exit.Cancelled,
		Started: out.Started, Wall: exit.Wall, CPU: exit.CPU,
		Processes: report.Processes, Profile: report.Profile, Trace: report.Trace, Conflict: report.Conflict,
	}
	if writes := result.Writes; result.Isolated {
		result.release = sync.OnceFunc(func() { p.removeLater(writes) })
	}
	return result, nil
}

func (p *Pool) runOnHelper(ctx context.Context, cmd helper.Command, isolated bool, spec *Spec) (out *helper.Outcome, err error) {
	mask := spec.Mask
	w, err := p.acquire(isolated, mask)
	if err != nil {
		return nil, err
	}
	defer func() { p.release(w, err == nil) }()
	if ctx.Err() != nil {
		return &helper.Outcome{Started: time.Now(), Exit: process.Exit{Code: -1, Signal: int(syscall.SIGTERM), Cancelled: true}}, nil
	}
	if isolated && mask != w.mask { // a mask is large, so a helper keeps the last one
		w.mask, cmd.View.NewMask = mask, true
		if mask != nil {
			cmd.View.Mask = mask.Paths
		}
		if err := checkInside(cmd.View.Mask); err != nil {
			return nil, err
		}
	}
	return w.client.Run(ctx, &cmd, spec.Calls, spec.Stdout, spec.Stderr, spec.Stdin)
}

// acquire takes an idle helper, or starts one. It prefers one that has the mask, and
// then the one that has been idle longest, as that is most likely to be prepared.
func (p *Pool) acquire(isolated bool, mask *Mask) (*worker, error) {
	p.mu.Lock()
	if p.closed {
		p.mu.Unlock()
		return nil, errors.New("the pool is closed")
	}
	p.busy.Add(1)
	i := slices.IndexFunc(p.idle, func(w *worker) bool { return w.isolated == isolated && w.mask == mask })
	if i < 0 {
		i = slices.IndexFunc(p.idle, func(w *worker) bool { return w.isolated == isolated })
	}
	if i >= 0 {
		defer p.mu.Unlock()
		w := p.idle[i]
		p.idle = slices.Delete(p.idle, i, i+1)
		return w, nil
	}
	p.started++
	dir := p.helperDir(p.started)
	p.mu.Unlock()
	client, err := helper.Start(p.options.Root, dir, isolated)
	if err != nil {
		p.busy.Done()
		return nil, err
	}
	return &worker{client: client, isolated: isolated}, nil
}

func (p *Pool) release(w *worker, reusable bool) {
	defer p.busy.Done()
	if !reusable {
		w.client.Close()
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, w)
}

func (p *Pool) helperDir(number int) string {
	return hostpath.Join(p.options.Scratch, "h"+strconv.Itoa(number))
}

// removeLater removes a folder in the background. Close removes whatever this misses.
func (p *Pool) removeLater(dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.removals.Go(func() { _ = fsutil.RemoveAll(dir) })
	}
}

// Close waits for the commands that run, ends the helpers, and removes all that
// the pool made in Scratch, including the Writes of every Result.
func (p *Pool) Close() (err error) {
	p.mu.Lock()
	p.closed = true
	p.mu.Unlock()
	p.busy.Wait()
	p.mu.Lock()
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()

	var closing sync.WaitGroup
	for _, w := range idle {
		closing.Go(w.client.Close)
	}
	closing.Wait()
	p.removals.Wait()
	for number := p.started; number > 0; number-- {
		err = errors.Join(err, fsutil.RemoveAll(p.helperDir(number)))
	}
	return err
}
