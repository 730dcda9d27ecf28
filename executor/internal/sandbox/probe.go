package sandbox

import (
	"context"
	"os"
	"path/filepath"
	"slices"

	"github.com/tq/tq/internal/access"
)

// probe finds out what works by doing it, and keeps the helper that it used.
func (p *Pool) probe() Abilities {
	can := p.expect()
	if p.options.InPlace {
		can.Isolate = Ability{Cause: "running in place was asked for", Remedy: "unset TQ_SANDBOX"}
	}
	if p.options.NoObserve {
		can.Observe = Ability{Cause: "observation is turned off", Remedy: "unset TQ_OBSERVE"}
	}
	if can.Isolate.OK {
		err := p.canary(true, &can.Observe)
		if err == nil {
			return can
		}
		can.Isolate = cannotIsolate(err)
	}
	if can.Observe.OK {
		if err := p.canary(false, &can.Observe); err != nil {
			can.Observe = cannotObserve(err.Error())
		}
	}
	return can
}

// canary tries to execute a missing file of the workspace. That takes every step
// of a real command but the cost of a program, and the observer must see it.
func (p *Pool) canary(isolate bool, observe *Ability) error {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer null.Close()
	c, err := p.acquireNew(isolate)
	if err != nil {
		return err
	}
	missing := filepath.Join(p.options.Root, ".tq-canary")
	cmd := &command{Args: []string{missing}, Canary: true, Observe: observe.OK, TraceAll: p.traceAll}
	answer, err := c.run(context.Background(), cmd, nil, null, null)
	p.giveBack(c, err == nil)
	if err != nil || !observe.OK {
		return err
	}
	seen := slices.ContainsFunc(answer.Result.Accesses, func(a access.Access) bool { return a.Path == missing })
	switch {
	case answer.Blind != "":
		*observe = cannotObserve(answer.Blind)
	case answer.Result.Incomplete != "":
		*observe = cannotObserve(answer.Result.Incomplete)
	case !seen:
		*observe = cannotObserve("a trial read went unseen")
	}
	return nil
}
