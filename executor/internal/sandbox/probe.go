package sandbox

import (
	"cmp"
	"context"
	"os"
	"slices"

	"github.com/tq/tq/executor/internal/sandbox/helper"
	"github.com/tq/tq/executor/internal/sandbox/process"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
)

// A runFunc runs a command on one of a pool's helpers.
type runFunc func(ctx context.Context, cmd helper.Command, isolated bool, spec *Spec) (*helper.Outcome, error)

// probe finds out what works by trying it. The helper that it used then serves the first real command.
func probe(options Options, run runFunc) Abilities {
	can := precheck(options.Root)
	if options.InPlace {
		can.Isolate = Ability{Cause: "running in place was asked for", Remedy: "unset TQ_SANDBOX"}
	}
	if options.NoObserve {
		can.Observe = Ability{Cause: "observation is turned off", Remedy: "unset TQ_OBSERVE"}
	}
	var problem string
	var err error
	if can.Isolate.OK {
		if problem, err = trialRun(run, options.Root, true, can.Observe.OK); err != nil {
			can.Isolate = cannotIsolate(err)
		}
	}
	if !can.Isolate.OK && can.Observe.OK {
		if problem, err = trialRun(run, options.Root, false, true); err != nil {
			problem = err.Error()
		}
	}
	if problem != "" {
		can.Observe = cannotObserve(problem)
	}
	return can
}

// trialRun tries to execute a missing file of the workspace. That goes through every stage of a real
// command without the cost of running a program. problem says why the observer did not see the attempt.
func trialRun(run runFunc, root string, isolated, observe bool) (problem string, err error) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return "", err
	}
	defer null.Close()
	missing := hostpath.Join(root, ".tq-probe")
	cmd := helper.Command{Process: process.Command{Args: []string{missing}, NoSearch: true}, Observe: observe}
	out, err := run(context.Background(), cmd, isolated, &Spec{Stdout: null, Stderr: null})
	if err != nil || !observe {
		return "", err
	}
	if !slices.ContainsFunc(out.Report.Trace.Accesses, func(a access.Access) bool { return a.Path == missing }) {
		problem = "a trial read went unseen"
	}
	return cmp.Or(out.Report.SetupError, out.Report.Trace.Incomplete, problem), nil
}
