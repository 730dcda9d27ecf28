package workspace

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/paths"
)

const toolArguments = "programs version locations locate chosen_by folders packages downloads unkeyed " +
	"env flags temp_flags network_env when visible caches timed_caches leaves unhashed mirrors git_options replays travels skims seeks holds_root ignores signs"

// addTool gives a tool the arguments of tool(), and adds it in place of a shipped one of its name.
func addTool(project *spec.Project, t *spec.Tool, args []starlark.Tuple) error {
	if err := setAll(args, toolArguments, func(name string, v starlark.Value) error { return setTool(t, name, v) }); err != nil {
		return err
	}
	if t.Version == nil || t.Programs == nil {
		return fmt.Errorf(`it needs programs, and a command that prints their version, such as version = [%q, "--version"]`, t.Name)
	}
	if !slices.ContainsFunc(t.Programs, func(name string) bool { return !strings.ContainsAny(name, "*?[") }) {
		return errors.New("programs: all are globs; add one plain name, by which tq finds the tool in PATH")
	}
	tools := project.Tools
	switch i := slices.IndexFunc(tools, func(other *spec.Tool) bool { return other.Name == t.Name }); {
	case i < 0:
		project.Tools = append(tools, t)
	case strings.HasPrefix(tools[i].Pos, shippedPrefix):
		tools[i] = t
	default:
		return fmt.Errorf("that name is taken, at %s", tools[i].Pos)
	}
	return nil
}

func setTool(t *spec.Tool, name string, v starlark.Value) (err error) {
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
	case "seeks":
		t.Seeks, err = toMap(v, toName, func(v starlark.Value) ([]string, error) { return toList(v, toRelativePath) })
	case "holds_root":
		t.HoldsRoot, err = toList(v, toString)
	case "signs":
		t.Signs, err = toList(v, toRegexp)
	case "ignores":
		t.Ignores, err = toList(v, toNameGlob)
	case "unhashed":
		t.Unhashed, err = toList(v, toNameGlob)
	case "leaves":
		t.Leaves, err = toList(v, toLeftover)
	case "mirrors":
		t.Mirrors, err = toList(v, toRelativePath)
	case "env":
		t.Env, err = toMap(v, toVariable, toString)
	case "git_options":
		t.GitOptions, err = toMap(v, toString, toString)
	case "replays":
		t.Replays, err = toReplayRules(v)
	case "travels":
		t.Travels, err = toList(v, toRelativeGlob)
	case "flags":
		t.Flags, err = toMap(v, toVariable, toString)
	case "temp_flags":
		t.TempFlags, err = toMap(v, toVariable, toString)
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
	case "caches", "timed_caches":
		var more []string
		more, err = toList(v, toRelativePath)
		t.Caches = append(t.Caches, more...)
	default:
		return errUnknownArgument
	}
	return err
}

func toLocations(v starlark.Value) ([]spec.Location, error) {
	defaults, err := toMap(v, toVariable, toString)
	if err != nil {
		return nil, err
	}
	locations := make([]spec.Location, 0, len(defaults))
	for key := range v.(*starlark.Dict).Entries() {
		name := string(key.(starlark.String))
		locations = append(locations, spec.Location{Name: name, Default: defaults[name]})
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

// toLeftover takes a relative path whose last name may be a glob, and keeps a final slash.
func toLeftover(v starlark.Value) (string, error) {
	path, err := toRelativePath(v)
	if err != nil {
		return "", err
	}
	if _, err := toNameGlob(starlark.String(paths.Base(path))); err != nil {
		return "", err
	}
	if dir := paths.Dir(path); dir != "**" && strings.ContainsAny(dir, "*?[") {
		return "", fmt.Errorf("%q has a wildcard before its last name; name each folder, or start with **/", path)
	}
	if text, _ := toString(v); strings.HasSuffix(text, "/") {
		path += "/"
	}
	return path, nil
}
