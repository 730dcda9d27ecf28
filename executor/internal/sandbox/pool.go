package sandbox

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/internal/fsutil"
)

// A Pool runs commands in one workspace, each in a helper process that it keeps
// for the next. Its methods may be called concurrently.
type Pool struct {
	options   Options
	abilities func() Abilities
	traceAll  bool
	serial    atomic.Int64
	chores    sync.WaitGroup

	mu       sync.Mutex
	returned sync.Cond // a helper is no longer busy
	idle     []*client
	busy     int
	closed   bool
}

// New returns a pool that has started nothing yet.
func New(options Options) *Pool {
	p := &Pool{options: options}
	p.returned.L = &p.mu
	p.abilities = sync.OnceValue(p.probe)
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
	c, err := p.acquire(can.Isolate.OK && !spec.Unconfined, spec.Mask)
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	cmd := &command{
		Args: spec.Args, Env: spec.Env, Dir: spec.Dir, Timeout: spec.Timeout,
		Unhide: spec.Unhide, Hide: spec.Hide, Expose: spec.Expose, Writable: spec.Writable, Binds: spec.Binds,
		Network: spec.Network, Unconfined: spec.Unconfined,
		Observe: spec.Observe && can.Observe.OK, Profile: spec.Profile, TraceAll: p.traceAll,
	}
	answer, err := c.run(ctx, cmd, spec.Mask, spec.Stdout, spec.Stderr)
	if err == nil && answer.Blind != "" {
		cmd.Observe = false
		answer, err = c.run(ctx, cmd, spec.Mask, spec.Stdout, spec.Stderr)
	}
	p.giveBack(c, err == nil)
	if err != nil {
		return nil, fmt.Errorf("sandbox: %w", err)
	}
	result := &answer.Result
	if result.Isolated {
		writes := result.Writes
		result.release = sync.OnceFunc(func() { p.discard(writes) })
	}
	return result, nil
}

func (s *Spec) check() error {
	if len(s.Args) == 0 {
		return errors.New("sandbox: the command is empty")
	}
	if s.Stdout == nil || s.Stderr == nil {
		return errors.New("sandbox: the command has no file for its output")
	}
	inside := slices.Concat(s.Unhide, s.Hide)
	for _, bind := range s.Binds {
		inside = append(inside, bind.Target)
	}
	return checkInside(inside)
}

func checkInside(paths []string) error {
	for _, path := range paths {
		if path == "." || !filepath.IsLocal(path) || filepath.Clean(path) != path {
			return fmt.Errorf("%q is not a clean path below the workspace's root", path)
		}
	}
	return nil
}

// discard removes a folder off the caller's path. Close removes what this misses.
func (p *Pool) discard(dir string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if !p.closed {
		p.chores.Go(func() { _ = fsutil.RemoveAll(dir) })
	}
}

func (p *Pool) acquire(isolate bool, mask *Mask) (*client, error) {
	p.mu.Lock()
	c := p.takeIdle(isolate, mask)
	if c != nil {
		p.busy++
		p.mu.Unlock()
		return c, nil
	}
	p.mu.Unlock()
	return p.acquireNew(isolate)
}

func (p *Pool) acquireNew(isolate bool) (*client, error) {
	p.mu.Lock()
	p.busy++
	p.mu.Unlock()
	c, err := p.start(isolate)
	if err != nil {
		p.giveBack(nil, false)
	}
	return c, err
}

// takeIdle prefers a helper that has the mask, and then the one that has had the
// most time to get ready.
func (p *Pool) takeIdle(isolate bool, mask *Mask) *client {
	i := slices.IndexFunc(p.idle, func(c *client) bool { return c.isolated == isolate && c.mask == mask })
	if i < 0 {
		i = slices.IndexFunc(p.idle, func(c *client) bool { return c.isolated == isolate })
	}
	if i < 0 {
		return nil
	}
	c := p.idle[i]
	p.idle = slices.Delete(p.idle, i, i+1)
	return c
}

func (p *Pool) giveBack(c *client, healthy bool) {
	if c != nil && !healthy {
		c.close()
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if healthy {
		p.idle = append(p.idle, c)
	}
	p.busy--
	p.returned.Broadcast()
}

// Close waits for the commands that run, ends the helpers, and removes all that
// the pool made in Scratch, the Writes of every Result too.
func (p *Pool) Close() error {
	p.mu.Lock()
	p.closed = true
	for p.busy > 0 {
		p.returned.Wait()
	}
	idle := p.idle
	p.idle = nil
	p.mu.Unlock()

	var closing sync.WaitGroup
	for _, c := range idle {
		closing.Go(c.close)
	}
	closing.Wait()
	p.chores.Wait()
	var err error
	for serial := p.serial.Load(); serial > 0; serial-- {
		err = errors.Join(err, fsutil.RemoveAll(p.helperDir(serial)))
	}
	return err
}
