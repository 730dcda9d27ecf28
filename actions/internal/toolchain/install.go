package toolchain

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/wire"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// An Install is a tool as one PATH and one set of version files select it. It is safe for concurrent use.
type Install struct {
	Tool *spec.Tool

	user      user
	id        [32]byte // zero until it has been found
	dir, path string   // where to ask it, and with which PATH
	binDir    string   // the folder of PATH that holds it
	locations map[string]string

	versioned, located answer
	locatedInFull      answer // with the settings for the network, which are never stored

	settingsOnce sync.Once
	settings     Settings
}

func newInstall(tool *spec.Tool, u user, dir, path string) *Install {
	in := &Install{Tool: tool, user: u, dir: hostpath.Join(u.checkout.Root, dir), path: path, locations: map[string]string{}}
	for _, location := range tool.Locations {
		in.locations[location.Name] = cmp.Or(u.checkout.Env[location.Name], in.expand(context.Background(), location.Default, ""))
	}
	return in
}

// choosers returns the files that may select the tool's version.
func (in *Install) choosers() (names []string) {
	for _, template := range in.Tool.ChosenBy {
		if name := in.expand(context.Background(), template, ""); name != "" {
			names = append(names, name)
		}
	}
	return names
}

// expand fills in a template. It returns "" if one of its names has no value.
func (in *Install) expand(ctx context.Context, template, cacheDir string) string {
	whole := true
	text := os.Expand(template, func(name string) string {
		value, isLocation := in.locations[name]
		switch {
		case isLocation:
		case name == "HOME":
			value = in.user.checkout.Env["HOME"]
		case name == "CACHE":
			value = cacheDir
		case in.id != [32]byte{}:
			value = in.locatedValue(ctx, name)
		}
		whole = whole && value != ""
		return value
	})
	if !whole {
		return ""
	}
	return text
}

// ask runs one of the tool's commands, unless the store has its answer. The answer also depends on the stamps.
func (in *Install) ask(ctx context.Context, args []string, stamps ...files.Stamp) (string, error) {
	question := &wire.Writer{Data: slices.Clone(in.id[:])}
	question.Strings(args)
	for _, stamp := range stamps {
		writeStamp(question, stamp)
	}
	return in.user.remembered(ctx, question.Data, func() (string, error) {
		text, err := in.user.run(ctx, in.dir, in.path, args)
		return withhold(text, in.Tool.NetworkEnv), err
	})
}

// ErrNotLocated means that a tool runs, but its locate command fails. Its folders, packages and variables are then unknown.
var ErrNotLocated = errors.New("its locate command fails")

// locate returns what the tool's locate command prints.
func (in *Install) locate(ctx context.Context) (string, error) {
	if len(in.Tool.Locate) == 0 {
		return "", nil
	}
	return in.located.get(func() (string, error) { return in.ask(ctx, in.Tool.Locate) })
}

// locatedValue returns one of those values. A failure is for version to report, since a step
// that does not use the tool must still run.
func (in *Install) locatedValue(ctx context.Context, name string) string {
	text, _ := in.locate(ctx)
	return valueIn(text, name)
}

// version fails unless both of the tool's commands work.
func (in *Install) version(ctx context.Context) (string, error) {
	text, err := in.versioned.get(func() (string, error) {
		// A version manager's shim stays as it is when the toolchain behind it is replaced.
		var stamps []files.Stamp
		r := in.user.checkout.Tree.Reader()
		for _, folder := range in.Folders(ctx, r, in.Tool.Folders) {
			for _, name := range in.Tool.Programs {
				if _, info, _ := r.Resolve(hostpath.Join(folder.Path, "bin", name)); info.Kind == files.File {
					stamps = append(stamps, info.Stamp)
				}
			}
		}
		return in.ask(ctx, in.Tool.Version, stamps...)
	})
	if err != nil {
		return "", fmt.Errorf("it does not tell its version: %w", err)
	}
	if _, err := in.locate(ctx); err != nil {
		return "", fmt.Errorf("%w: %w", ErrNotLocated, err)
	}
	return strings.Join(strings.Fields(text), " "), nil
}

// Identity is what stands for the tool in a key: its version, the variables that tq sets for it, and its odd locations.
func (in *Install) Identity(ctx context.Context) (string, error) {
	version, err := in.version(ctx)
	if err != nil {
		return "", fmt.Errorf("tool %s: %w", in.Tool.Name, err)
	}
	settings := &wire.Writer{}
	settings.Map(in.Tool.Env)
	settings.Map(in.Tool.Flags)
	settings.Map(in.oddLocations(ctx))
	return fmt.Sprintf("%s (settings %.8s)", version, cas.Sum(settings.Data).Hex()), nil
}

// oddLocations returns the user's locations for which nothing else in the key stands, such as a
// JAVA_HOME that names another JDK than the one in PATH.
func (in *Install) oddLocations(ctx context.Context) map[string]string {
	t, c, odd := in.Tool, in.user.checkout, map[string]string{}
	templates := slices.Concat(t.Folders, t.Packages, t.Downloads, t.Unkeyed, t.ChosenBy)
	for _, location := range t.Locations {
		value, named := c.Env[location.Name], false
		for _, template := range templates {
			os.Expand(template, func(name string) string { named = named || name == location.Name; return "" })
		}
		if value == "" || named || paths.MatchesName(t.NetworkEnv, location.Name) {
			continue
		}
		holds := func(folder Folder) bool { return paths.Within(folder.Path, fsutil.RealPath(hostpath.Clean(value))) }
		if !hostpath.IsAbs(value) || !slices.ContainsFunc(in.Folders(ctx, c.Tree.Reader(), slices.Concat(t.Folders, t.Downloads)), holds) {
			odd[location.Name] = value
		}
	}
	return odd
}

// A Folder is a host path that one of a tool's templates stands for.
type Folder struct {
	Template, Path string
	Links          []string // on the way to Path
}

// Folders returns the paths that templates stand for, with links followed.
func (in *Install) Folders(ctx context.Context, r *files.Reader, templates []string) (found []Folder) {
	for _, template := range templates {
		path := in.expand(ctx, template, "")
		if !hostpath.IsAbs(path) {
			continue
		}
		matches := []string{hostpath.Clean(path)}
		if isGlob(template) {
			matches, _ = hostpath.Glob(path)
		}
		for _, match := range matches {
			real, links := resolve(r, match)
			found = append(found, Folder{template, real, links})
		}
	}
	return found
}

// Settings is what a tool asks of every step.
type Settings struct {
	Env       map[string]string
	Flags     map[string]string // go before the step's own value
	Downloads []string          // folders that a step with network may write
}

// Settings returns the tool's settings, given the folder that its $CACHE stands for.
func (in *Install) Settings(ctx context.Context, cacheDir string) Settings {
	const placeholder = "\x00" // steps differ only in their $CACHE
	in.settingsOnce.Do(func() {
		fill := func(templates map[string]string) map[string]string {
			values := map[string]string{}
			for name, template := range templates {
				if value := in.expand(ctx, template, placeholder); value != "" {
					values[name] = value
				}
			}
			return values
		}
		in.settings = Settings{Env: fill(in.Tool.Env), Flags: fill(in.Tool.Flags)}
		for name, value := range in.locations {
			if value != "" && in.settings.Env[name] == "" && !paths.MatchesName(in.Tool.NetworkEnv, name) {
				in.settings.Env[name] = value
			}
		}
		for _, folder := range in.Folders(ctx, in.user.checkout.Tree.Reader(), in.Tool.Downloads) {
			in.settings.Downloads = append(in.settings.Downloads, folder.Path)
		}
	})
	settings := Settings{maps.Clone(in.settings.Env), maps.Clone(in.settings.Flags), in.settings.Downloads}
	for _, values := range []map[string]string{settings.Env, settings.Flags} {
		for name, value := range values {
			values[name] = strings.ReplaceAll(value, placeholder, cacheDir)
		}
	}
	return settings
}

// NetworkEnv returns the variables that only a step with network gets. Call Settings first.
func (in *Install) NetworkEnv(ctx context.Context) (map[string]string, error) {
	env, c := map[string]string{}, in.user.checkout
	for _, name := range c.Variables(in.Tool.NetworkEnv) {
		env[name] = c.Env[name]
	}
	for name, value := range in.locations {
		if value != "" && paths.MatchesName(in.Tool.NetworkEnv, name) {
			env[name] = value
		}
	}
	for _, name := range in.Tool.NetworkEnv {
		// Only a tool that has had to say where it lies anyway is asked for its registries.
		if !in.located.known.Load() || in.locatedValue(ctx, name) != withheld {
			continue
		}
		text, err := in.locatedInFull.get(func() (string, error) { return in.user.run(ctx, in.dir, in.path, in.Tool.Locate) })
		if err != nil {
			return nil, fmt.Errorf("tool %s does not tell its settings for the network: %w", in.Tool.Name, err)
		}
		env[name] = valueIn(text, name)
	}
	return env, nil
}

func isGlob(text string) bool { return strings.ContainsAny(text, "*?[") }

func writeStamp(out *wire.Writer, s files.Stamp) {
	out.Int(s.Size)
	out.Int(s.Mtime)
	out.Int(s.Ctime)
}
