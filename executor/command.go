package executor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strconv"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/host"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
)

func (j *job) command(ctx context.Context) (*outcome, error) {
	if j.action.OnWorker() {
		return j.onWorker(ctx)
	}
	return j.here(ctx, func(o *outcome) (err error) {
		if !o.launch.InPlace {
			return j.seedCaches(o.launch)
		}
		o.old, err = j.clearPlace(o.launch)
		return err
	})
}

// here runs the command in this machine's sandbox, once prepare has readied its place.
func (j *job) here(ctx context.Context, prepare func(*outcome) error) (*outcome, error) {
	pool, err := j.machine.sandbox()
	if err != nil {
		return nil, err
	}
	o := &outcome{}
	if o.launch, err = j.action.Launch(ctx); err != nil {
		return nil, err
	}
	var ports []string
	if j.step.Ports > 0 {
		base, release, err := host.Ports(j.options.Getenv, j.step.Ports)
		if err != nil {
			return nil, err
		}
		defer release()
		ports = []string{"TQ_PORT_BASE=" + strconv.Itoa(base)}
	}
	if err := prepare(o); err != nil {
		return nil, err
	}
	spec := j.spec(o.launch)
	spec.Env = append(spec.Env, ports...)
	o.logStart, _ = j.stderr.Seek(0, io.SeekEnd)
	flush, err := maskStreams(spec, j.action.Secrets())
	if err == nil {
		o.Result, err = pool.Run(ctx, spec)
		flush()
	}
	if err != nil {
		if o.old != nil {
			_ = j.restoreOld(o.old, j.kept) // else they go back when the run ends
		}
		return nil, fmt.Errorf("the sandbox failed: %w", err)
	}
	o.trace = traceOf(o.Result)
	return o, nil
}

func (j *job) spec(l *actions.Launch) *sandbox.Spec {
	spec := &sandbox.Spec{
		Args: j.args(), Dir: j.step.Dir, Stdout: j.stdout, Stderr: j.stderr, Timeout: j.timeout,
		Mask: j.machine.mask(l.Mask), Unhide: l.Unhide, Hide: l.Hide, Expose: l.Exposed,
		Writable: slices.Concat(l.Writable, j.extraWritable), Network: j.step.Network,
		Unconfined: !j.step.Sandbox, Observe: l.Unobserved == "", Profile: j.profile,
	}
	env := maps.Clone(l.Env)
	maps.Copy(env, j.extraEnv)
	for _, name := range slices.Sorted(maps.Keys(env)) {
		spec.Env = append(spec.Env, name+"="+env[name])
	}
	if !l.InPlace {
		for _, mount := range slices.Concat(l.Mounts, l.Caches) {
			spec.Binds = append(spec.Binds, sandbox.Bind(mount))
		}
	}
	return spec
}

func traceOf(result *sandbox.Result) *actions.Trace {
	trace := &actions.Trace{
		Isolated: result.Isolated, Observed: result.Observed, Incomplete: result.Incomplete,
		Refused: result.Refused, Private: result.Private, Writes: result.Writes,
		Accesses: make([]actions.Access, len(result.Accesses)),
	}
	for i, a := range result.Accesses {
		has := func(ops access.Op) bool { return a.Ops&ops != 0 }
		trace.Accesses[i] = actions.Access{
			Path: a.Path, Passed: has(access.Traverse), Looked: has(access.Stat | access.Read | access.Exec),
			Opened: has(access.Read | access.Exec), Ran: has(access.Exec), Listed: has(access.List), Wrote: has(access.Write), Denied: has(access.Denied),
			Exists: a.Exists, Beyond: a.Beyond, Mode: a.Mode, Size: a.Size, ChangeTime: a.ChangeTime, Inode: a.Inode,
			Target: a.Target, SHA256: a.SHA256, Unstable: a.Unstable,
		}
		if len(a.Entries) > 0 {
			trace.Accesses[i].Entries = make(map[string]os.FileMode, len(a.Entries))
			for _, entry := range a.Entries {
				trace.Accesses[i].Entries[entry.Name] = entry.Type
			}
		}
	}
	for _, change := range result.Changes {
		trace.Changes = append(trace.Changes, actions.Change(change))
	}
	return trace
}

func (j *job) measure(o *outcome) {
	s := &j.record
	j.wall, s.CPU, s.Processes = o.Wall, s.CPU+o.CPU, s.Processes+o.Processes
	mask := masker(j.action.Secrets())
	for _, p := range o.Profile {
		args := slices.Clone(p.Args)
		for i := range args {
			args[i] = mask.Replace(args[i])
		}
		s.Profile = append(s.Profile, journal.Process{
			PID: p.PID, Parent: p.Parent, Program: mask.Replace(p.Program), Args: args,
			Start: p.Start.Sub(j.opened), End: p.End.Sub(j.opened), CPU: p.CPU, Peak: p.Peak,
		})
	}
}
