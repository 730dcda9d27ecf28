package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions"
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
	if len(l.drafts) > 0 {
		return fmt.Errorf("they come after a step (%s); move workspace() above it", l.drafts[0].Pos)
	}
	v.Freeze()
	l.defaults = v.(*starlark.Dict).Items()
	// A trial step puts a mistake at this line, and not at the first step's.
	trial := &draft{Step: actions.NewStep("", nil), loader: l}
	return trial.fill(l.defaults, nil)
}

func (l *loader) mode(name string, args []starlark.Tuple) error {
	if first := l.modePos[name]; first != "" {
		return fmt.Errorf("that name is taken, at %s", first)
	}
	m := &actions.Mode{Name: name, Cache: true}
	l.project.Modes[name], l.modePos[name] = m, l.caller()
	return setAll(args, "only skip env cache history_limits", func(name string, v starlark.Value) (err error) {
		switch name {
		case "only":
			m.Only, err = toList(v, toName)
		case "skip":
			m.Skip, err = toList(v, toName)
		case "env":
			m.Env, err = toMap(v, toVariable, toString)
		case "cache":
			m.Cache, err = toBool(v)
		case "history_limits":
			m.HistoryLimits, err = toBool(v)
		default:
			return errUnknownArgument
		}
		return err
	})
}

const toolArguments = "programs version locations locate chosen_by folders packages downloads unkeyed " +
	"env flags network_env when visible caches timed_caches skims"

func (l *loader) tool(name string, args []starlark.Tuple) error {
	t := &actions.Tool{Name: name, Pos: l.caller(), Programs: []string{name}}
	if err := setAll(args, toolArguments, func(name string, v starlark.Value) error { return setTool(t, name, v) }); err != nil {
		return err
	}
	if t.Version == nil || t.Programs == nil {
		return fmt.Errorf(`it needs programs, and a command that prints their version, such as version = [%q, "--version"]`, name)
	}
	if !slices.ContainsFunc(t.Programs, func(name string) bool { return !strings.ContainsAny(name, "*?[") }) {
		return errors.New("programs: all are globs; add one plain name, by which tq finds the tool in PATH")
	}
	tools := l.project.Tools
	switch i := slices.IndexFunc(tools, func(other *actions.Tool) bool { return other.Name == name }); {
	case i < 0:
		l.project.Tools = append(tools, t)
	case strings.HasPrefix(tools[i].Pos, shippedPrefix):
		tools[i] = t
	default:
		return fmt.Errorf("that name is taken, at %s", tools[i].Pos)
	}
	return nil
}

func setTool(t *actions.Tool, name string, v starlark.Value) (err error) {
	switch name {
	case "programs":
		t.Programs, err = toList(v, toNameGlob)
	case "version":
		t.Version, err = toCommand(v)
	case "locations":
		t.Locations, err = toLocations(v)
	case "locate":
		t.Locate, err = toCommand(v)
	case "chosen_by":
		t.ChosenBy, err = toList(v, toString)
	case "folders":
		t.Folders, err = toList(v, toToolFolder)
	case "packages":
		t.Packages, err = toList(v, toString)
	case "downloads":
		t.Downloads, err = toList(v, toToolFolder)
	case "unkeyed":
		t.Unkeyed, err = toList(v, toToolFolder)
	case "skims":
		t.Skims, err = toList(v, toNameGlob)
	case "timed_caches":
		t.TimedCaches, err = toList(v, toRelativePath)
	case "env":
		t.Env, err = toMap(v, toVariable, toString)
	case "flags":
		t.Flags, err = toMap(v, toVariable, toString)
	case "network_env":
		t.NetworkEnv, err = toList(v, toNameGlob)
	case "when":
		t.When, err = toList(v, toRelativePath)
	case "visible":
		t.Visible, err = toList(v, func(v starlark.Value) (string, error) {
			text, err := toString(v)
			if err != nil {
				return "", err
			}
			return Normalize(".", text)
		})
	case "caches":
		t.Caches, err = toList(v, toRelativePath)
	default:
		return errUnknownArgument
	}
	return err
}

func toLocations(v starlark.Value) ([]actions.Location, error) {
	defaults, err := toMap(v, toVariable, toString)
	if err != nil {
		return nil, err
	}
	locations := make([]actions.Location, 0, len(defaults))
	for key := range v.(*starlark.Dict).Entries() {
		name := string(key.(starlark.String))
		locations = append(locations, actions.Location{Name: name, Default: defaults[name]})
	}
	return locations, nil
}

func toToolFolder(v starlark.Value) (string, error) {
	text, err := toString(v)
	switch {
	case err != nil:
		return "", err
	case text == "" || text[0] != '$' && !isHostPath(text):
		return "", fmt.Errorf(`%q is not a host path, which starts with "/" or a name such as $HOME`, text)
	case text == "/" || text == "/usr" || text == "/usr/local" || text == "$HOME":
		return "", fmt.Errorf("%q holds more than this tool, and a change there would go unseen; name the tool's own folders", text)
	}
	return text, nil
}

func toRelativePath(v starlark.Value) (string, error) {
	text, err := toString(v)
	if err != nil {
		return "", err
	}
	if text, err = resolvePath(".", text); text == "." {
		return "", errors.New("it names the folder itself; name something in it")
	}
	return text, err
}
