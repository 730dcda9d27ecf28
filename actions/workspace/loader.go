package workspace

import (
	"errors"
	"fmt"
	"runtime"

	"go.starlark.net/lib/json"
	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/spec"
)

// A loader turns the calls of a WORKSPACE into a project.
type loader struct {
	interpreter *interpreter
	files       *projectFiles
	graph       *graph
	project     *spec.Project

	defaults     []starlark.Tuple
	workspacePos string
}

func newLoader(root, file string, options Options) *loader {
	files := &projectFiles{root: root, workspace: file, options: options, odd: map[string]bool{}}
	project := &spec.Project{Root: root, Modes: map[string]*spec.Mode{}}
	l := &loader{files: files, project: project, graph: &graph{project: project, byName: map[string]*stepDef{}, modePos: map[string]string{}}}
	l.interpreter = newInterpreter(files, starlark.StringDict{
		"step":      definer("step", l.step),
		"suite":     definer("suite", l.suite),
		"service":   definer("service", l.service),
		"mode":      definer("mode", l.mode),
		"tool":      definer("tool", l.tool),
		"workspace": starlark.NewBuiltin("workspace", l.workspace),
		"glob":      starlark.NewBuiltin("glob", files.glob),
		"read":      starlark.NewBuiltin("read", files.read),
		"json":      json.Module,

		"_node_folders": starlark.NewBuiltin("node_workspace", files.nodeFolders),
		"_package":      starlark.NewBuiltin("_package", l.definePackage),
		"_find":         starlark.NewBuiltin("_find", find),
		"_decode":       starlark.NewBuiltin("_decode", files.decode),
		"_go_builds":    starlark.NewBuiltin("_go_builds", files.goBuilds),
		"_os":           starlark.String(runtime.GOOS),
	})
	return l
}

func (l *loader) addShippedTools() error {
	source, err := shipped.ReadFile("tools.star")
	if err == nil {
		_, err = l.interpreter.exec(shippedPrefix+"tools.star", source)
	}
	return err
}

// begin returns a step with nothing set but its name and where it is defined.
func (l *loader) begin(name string) *stepDef {
	d := &stepDef{Step: spec.NewStep(name, nil), project: l.files}
	d.Pos = l.interpreter.caller()
	return d
}

func (l *loader) step(name string, args []starlark.Tuple) error {
	d := l.begin(name)
	if err := d.define(l.defaults, args); err != nil {
		return err
	}
	return l.graph.add(d)
}

func (l *loader) suite(name string, args []starlark.Tuple) error {
	return (&suite{stepDef: l.begin(name), graph: l.graph, size: defaultChunk}).define(l.defaults, args)
}

func (l *loader) service(name string, args []starlark.Tuple) error {
	d := l.begin(name)
	if err := defineService(d, l.defaults, args); err != nil {
		return err
	}
	return l.graph.add(d)
}

func (l *loader) tool(name string, args []starlark.Tuple) error {
	return addTool(l.project, &spec.Tool{Name: name, Pos: l.interpreter.caller(), Programs: []string{name}}, args)
}

func (l *loader) workspace(_ *starlark.Thread, _ *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	if len(positional) > 0 {
		return nil, errors.New("workspace takes its arguments by keyword")
	}
	if l.workspacePos != "" {
		return nil, fmt.Errorf("workspace was called already, at %s; join the two calls", l.workspacePos)
	}
	l.workspacePos = l.interpreter.caller()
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
	if len(l.graph.stepDefs) > 0 {
		return fmt.Errorf("they come after a step (%s); move workspace() above it", l.graph.stepDefs[0].Pos)
	}
	v.Freeze()
	l.defaults = v.(*starlark.Dict).Items()
	// A trial step puts a mistake at this line, and not at the first step's.
	trial := l.begin("")
	return trial.fill(l.defaults, nil, stepArguments, trial.set)
}

func (l *loader) mode(name string, args []starlark.Tuple) error {
	if first := l.graph.modePos[name]; first != "" {
		return fmt.Errorf("that name is taken, at %s", first)
	}
	m := &spec.Mode{Name: name, Cache: true}
	l.project.Modes[name], l.graph.modePos[name] = m, l.interpreter.caller()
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

// _package(name, dir, uses) lets a selection name a package, and find those that use it.
func (l *loader) definePackage(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var p spec.Package
	var uses starlark.Value
	err := starlark.UnpackPositionalArgs(b.Name(), positional, args, 3, &p.Name, &p.Dir, &uses)
	if err == nil {
		p.Uses, err = toList(uses, toString)
	}
	l.project.Packages = append(l.project.Packages, p)
	return starlark.None, err
}
