package runner

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"sync"

	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/machine"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/service"
)

// Local runs commands in this machine's sandbox, isolated or in place.
type Local struct {
	Machine *machine.Machine
	Getenv  func(string) string

	masks sync.Map // the sandbox knows a mask by its address
}

// Run implements Runner.
func (r *Local) Run(ctx context.Context, c Command) (*Attempt, error) {
	pool, err := r.Machine.Sandbox()
	if err != nil {
		return nil, err
	}
	spec, action := r.spec(c), c.Launch.Action
	if action.Step.Ports > 0 {
		base, release, err := host.Ports(r.Getenv, action.Step.Ports)
		if err != nil {
			return nil, err
		}
		defer release()
		spec.Env = append(spec.Env, "TQ_PORT_BASE="+strconv.Itoa(base))
	}
	if t := c.Extras.Terminal; t != nil {
		// Unobserved, so that a debugger can trace.
		spec.Stdin, spec.Stdout, spec.Stderr, spec.Observe = t.In, t.Out, t.Err, false
		result, err := pool.Run(ctx, spec)
		return &Attempt{Command: c, Result: result}, err
	}
	a := &Attempt{Command: c, LogStart: c.Log.End()}
	cut, err := throughPipes(c.Log, action.Secrets(), func(stdout, stderr *os.File) (err error) {
		spec.Stdout, spec.Stderr = stdout, stderr
		a.Result, err = pool.Run(ctx, spec)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("the sandbox failed: %w", err)
	}
	if cut != nil {
		a.LogErr = fmt.Errorf("its log could not be written whole: %w; make room there and run it again", cut)
	}
	return a, nil
}

func (r *Local) spec(c Command) *sandbox.Spec {
	l, step := c.Launch, c.Launch.Action.Step
	l.Unkeyed = slices.Concat(l.Unkeyed, c.Extras.Writable)
	spec := &sandbox.Spec{
		Args: c.Args, TempFlags: l.TempFlags, Dir: c.Dir, Timeout: c.Timeout,
		Unhide: l.Hiding.Unhide, Hide: l.Hiding.Hide, Expose: l.Exposed,
		Writable: slices.Concat(l.Writable, c.Extras.Writable), Network: step.Network,
		Unconfined: !step.Sandbox, Observe: l.Unobserved.None(), Profile: c.Extras.Profile, Inspect: []string{"git"},
	}
	spec.HostPorts, spec.KeepSaves = step.HostPorts, step.Edits
	if len(step.Services) > 0 {
		spec.Args, spec.Self = service.Supervised(step, c.Args), true
	}
	if !c.Extras.Profile { // a profile is of the real processes
		spec.Replays, spec.Calls = l.Replays()
	}
	if mask := l.Hiding.Mask; mask != nil {
		same, _ := r.masks.LoadOrStore(mask, &sandbox.Mask{Paths: mask.Paths})
		spec.Mask = same.(*sandbox.Mask)
	}
	env := maps.Clone(l.Env)
	for _, change := range c.Extras.Env {
		change(env)
	}
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	if !l.InPlace {
		for _, mount := range l.Mounts {
			spec.Binds = append(spec.Binds, sandbox.Bind(mount))
		}
		for _, cache := range l.Caches {
			if cache.Source != "" {
				spec.Caches = append(spec.Caches, sandbox.Bind(cache))
			}
		}
	}
	return spec
}
