package workspace

import (
	"errors"
	"fmt"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/spec"
)

func (l *loader) workspace(_ *starlark.Thread, _ *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	if len(positional) > 0 {
		return nil, errors.New("workspace takes its arguments by keyword")
	}
	if l.workspacePos != "" {
		return nil, fmt.Errorf("workspace was called already, at %s; join the two calls", l.workspacePos)
	}
	l.workspacePos = l.caller()
	p := l.project
	err := setAll(args, "default_branch remote instance pools platform defaults", func(name string, v starlark.Value) (err error) {
		switch name {
		case "default_branch":
			p.DefaultBranch, err = toName(v)
		case "remote":
			p.Remote, err = toString(v)
		case "instance":
			p.Instance, err = toString(v)
		case "pools":
			p.Pools, err = toMap(v, toName, func(v starlark.Value) (int, error) { return toInt(v, 1, maxSteps) })
		case "platform":
			p.Platform, err = toMap(v, toName, toString)
		case "defaults":
			err = l.setDefaults(v)
		default:
			return errUnknownArgument
		}
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("workspace: %w", err)
	}
	return starlark.None, nil
}

func (l *loader) setDefaults(v starlark.Value) error {
	if _, err := toMap(v, toString, func(v starlark.Value) (starlark.Value, error) { return v, nil }); err != nil {
		return err
	}
	if len(l.stepDefs) > 0 {
		return fmt.Errorf("they come after a step (%s); move workspace() above it", l.stepDefs[0].Pos)
	}
	v.Freeze()
	l.defaults = v.(*starlark.Dict).Items()
	// A trial step puts a mistake at this line, and not at the first step's.
	trial := &stepDef{Step: spec.NewStep("", nil), loader: l}
	return trial.fill(l.defaults, nil, stepArguments, trial.set)
}

func (l *loader) mode(name string, args []starlark.Tuple) error {
	if first := l.modePos[name]; first != "" {
		return fmt.Errorf("that name is taken, at %s", first)
	}
	m := &spec.Mode{Name: name, Cache: true}
	l.project.Modes[name], l.modePos[name] = m, l.caller()
	return setAll(args, "only skip env cache history_limits affected", func(name string, v starlark.Value) (err error) {
		switch name {
		case "only":
			m.Only, err = toList(v, toName)
		case "skip":
			m.Skip, err = toList(v, toName)
		case "env":
			m.Env, err = toMap(v, toVariable, toString)
		case "cache":
			m.Cache, err = toBool(v)
		case "affected":
			m.Affected, err = toBool(v)
		case "history_limits":
			m.HistoryLimits, err = toBool(v)
		default:
			return errUnknownArgument
		}
		return err
	})
}
