package actions

import (
	"context"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// furnish gives the step its environment, and the host paths that it and the tools need.
func (a *Action) furnish(ctx context.Context, before *attempt) error {
	l := before.Launch
	l.Env = map[string]string{"PATH": a.searchPath()}
	writable, err := a.furnishTools(ctx, before)
	if err != nil {
		return err
	}
	for _, name := range a.matchingEnv(slices.Concat(a.step.UnkeyedEnv, a.step.Secrets)) {
		l.Env[name] = a.env[name]
	}
	for _, path := range a.step.Writable {
		writable = append(writable, a.hostPath(path))
	}
	for _, path := range writable {
		if _, err := os.Lstat(path); err != nil {
			if err := os.MkdirAll(path, 0o777); err != nil {
				continue // the step will say so, if it needs the folder
			}
		}
		if inside, ok := a.relative(path); ok {
			l.Mounts = append(l.Mounts, Mount{path, inside})
		} else {
			l.Writable = append(l.Writable, path)
		}
	}
	before.unkeyed = slices.Concat(before.unkeyed, a.unkeyedHost)
	for _, path := range a.step.Writable {
		before.unkeyed = append(before.unkeyed, a.hostPath(path))
	}
	l.Exposed = exposure(slices.Concat(l.Exposed, a.searchDirs(a.tree.Reader()).dirs, before.unkeyed, []string{a.root}))
	return nil
}

// exposure returns the topmost folders under a private /tmp that lead to paths, so
// that a project there has the same neighbours as it would anywhere.
func exposure(paths []string) []string {
	var tops []string
	for _, path := range paths {
		for _, temp := range []string{"/tmp/", "/var/tmp/", "/dev/shm/"} {
			if rest, ok := strings.CutPrefix(path, temp); ok {
				name, _, _ := strings.Cut(rest, "/")
				if _, err := os.Lstat(temp + name); !slices.Contains(tops, temp+name) && err == nil {
					tops = append(tops, temp+name)
				}
			}
		}
	}
	return tops
}

// toolCaches names the folder that holds each tool's $CACHE.
const toolCaches = "tools"

// toolSettings is what the installed tools ask of every step that finds them alike.
type toolSettings struct {
	env, flags, networkEnv map[string]string
	downloads, places      []string
	withheld               []string // names in NetworkEnv that Locate must be asked for
}

func (a *Action) furnishTools(ctx context.Context, before *attempt) (writable []string, err error) {
	cacheDir, err := a.cacheFolder(toolCaches)
	if err != nil {
		return nil, err
	}
	env, keyed := before.Env, a.keyedEnv()
	writable, before.unkeyed = []string{cacheDir}, []string{cacheDir, a.storePath()}
	network := map[string]string{}
	for _, name := range networkEnv {
		if value, set := a.env[name]; set && a.step.Network {
			network[name] = value
		}
	}
	r := a.tree.Reader()
	for _, tool := range a.Project.Tools {
		in := a.install(r, tool)
		if in == nil {
			continue
		}
		settings := in.settings(ctx, filepath.Join(cacheDir, tool.Name))
		maps.Copy(env, settings.env)
		for name, flags := range settings.flags {
			keyed[name] = strings.TrimSpace(flags + " " + keyed[name])
		}
		before.Exposed = append(before.Exposed, settings.places...)
		if a.step.Network {
			own, err := in.networkSettings(ctx, settings)
			if err != nil {
				return nil, err
			}
			maps.Copy(network, own)
			writable = append(writable, settings.downloads...)
		}
	}
	for name, value := range network {
		if env[name] = value; filepath.IsAbs(value) && value != "/" {
			before.unkeyed = append(before.unkeyed, filepath.Clean(value), realPath(filepath.Clean(value)))
		}
	}
	maps.Copy(env, keyed)
	return writable, nil
}

func (in *install) settings(ctx context.Context, cacheDir string) *toolSettings {
	in.furnished.Do(func() {
		s := &toolSettings{env: map[string]string{}, flags: map[string]string{}, networkEnv: map[string]string{}}
		for _, name := range in.cache.matchingEnv(in.NetworkEnv) {
			s.networkEnv[name] = in.cache.env[name]
		}
		for name, value := range in.locations {
			switch {
			case value == "":
			case matchesName(in.NetworkEnv, name):
				s.networkEnv[name] = value
			default:
				s.env[name] = value
			}
		}
		for into, templates := range map[*map[string]string]map[string]string{&s.env: in.Env, &s.flags: in.Flags} {
			for name, template := range templates {
				if value, ok := in.expandWith(ctx, template, cacheDir); ok {
					(*into)[name] = value
				}
			}
		}
		for _, folder := range in.folders(ctx, in.cache.tree.Reader(), in.Downloads, nil) {
			s.downloads = append(s.downloads, folder.path)
		}
		// Only a tool that has had to say where it lies anyway is asked for its registries.
		for _, name := range in.NetworkEnv {
			if in.wasLocated.Load() && in.locate(ctx, name) == withheld {
				s.withheld = append(s.withheld, name)
			}
		}
		for _, value := range slices.Concat(slices.Collect(maps.Values(s.env)), s.downloads) {
			if filepath.IsAbs(value) {
				s.places = append(s.places, value)
			}
		}
		in.furnishing = s
	})
	return in.furnishing
}
