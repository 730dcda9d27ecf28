// Package nodepackages finds the packages of an npm, pnpm or Yarn workspace, as its package manager does.
// A pattern that it cannot match in the same way is an error.
package nodepackages

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/tq/tq/actions/internal/pattern"
)

const manifestName = "package.json"

// A Tree is the checkout. Paths are relative to its root.
type Tree struct {
	Root string // absolute, with no link in it
	Glob func(patterns []string) ([]string, error)
	Read func(path string) ([]byte, error)
}

// Find returns the sorted folders of the packages of the project in dir. The manager is npm, pnpm, yarn or bun.
// A project with no patterns is its own only package.
func Find(t Tree, dir, manager string) ([]string, error) {
	d, err := t.dialect(dir, manager)
	if err != nil {
		return nil, err
	}
	folders := []string{dir}
	rootIsPackage := false
	for i := 0; i == 0 || d == yarnModern && i < len(folders); i++ { // there, a package may have workspaces too
		file, patterns, err := t.patterns(d, folders[i])
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		found, err := t.match(d, folders[i], patterns)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", file, err)
		}
		if i == 0 {
			rootIsPackage = len(patterns) == 0 || (d == npm || d == yarnClassic) && slices.Contains(found, dir)
		}
		folders = append(folders, slices.DeleteFunc(found, func(f string) bool { return slices.Contains(folders, f) })...)
	}
	if !rootIsPackage && len(folders) > 1 {
		folders = folders[1:]
	}
	slices.Sort(folders)
	return folders, nil
}

func (t Tree) dialect(dir, manager string) (dialect, error) {
	switch manager {
	case "npm", "bun":
		return npm, nil
	case "pnpm":
		return pnpm, nil
	}
	var root struct{ PackageManager string }
	if err := t.decode(path.Join(dir, manifestName), json.Unmarshal, &root); err != nil {
		return 0, fmt.Errorf("%s: %w", path.Join(dir, manifestName), err)
	}
	if version, ok := strings.CutPrefix(root.PackageManager, "yarn@"); ok {
		if strings.HasPrefix(version, "1.") {
			return yarnClassic, nil
		}
		return yarnModern, nil
	}
	if lock, _ := t.Read(path.Join(dir, "yarn.lock")); strings.Contains(string(lock[:min(len(lock), 1024)]), "__metadata:") {
		return yarnModern, nil
	}
	if _, err := t.Read(path.Join(dir, ".yarnrc.yml")); err == nil {
		return yarnModern, nil
	}
	return yarnClassic, nil
}

// decode leaves into as it is if the file is missing.
func (t Tree) decode(file string, unmarshal func([]byte, any) error, into any) error {
	data, err := t.Read(file)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	return unmarshal(data, into)
}

func (t Tree) patterns(d dialect, dir string) (file string, patterns []string, err error) {
	var list struct{ Packages []string }
	if d == pnpm {
		file = path.Join(dir, "pnpm-workspace.yaml")
		err = t.decode(file, yaml.Unmarshal, &list)
		return file, list.Packages, err
	}
	file = path.Join(dir, manifestName)
	var manifest struct{ Workspaces json.RawMessage }
	if err := t.decode(file, json.Unmarshal, &manifest); err != nil || manifest.Workspaces == nil {
		return file, nil, err
	}
	if json.Unmarshal(manifest.Workspaces, &list.Packages) != nil && json.Unmarshal(manifest.Workspaces, &list) != nil {
		return file, nil, errors.New("workspaces must be a list of patterns")
	}
	return file, list.Packages, nil
}

// match lists manifests with wider patterns in tq's own syntax, and keeps those that the rules take.
func (t Tree) match(d dialect, dir string, patterns []string) ([]string, error) {
	r, err := parseRules(d, dir, patterns)
	if err != nil || len(r.include) == 0 {
		return nil, err
	}
	names := []string{manifestName}
	if d == pnpm {
		names = append(names, "package.json5", "package.yaml")
	}
	wider := []string{"!**/node_modules"}
	for _, g := range r.include {
		for _, name := range names {
			wider = append(wider, path.Join(g.widen(), name))
		}
	}
	slices.Sort(wider)
	files, err := t.Glob(slices.Compact(wider))
	if err != nil {
		return nil, err
	}
	var folders []string
	for _, file := range files {
		switch folder, name := path.Dir(file), path.Base(file); {
		case !slices.Contains(names, name) || !r.takes(folder):
		case name == manifestName:
			folders = append(folders, folder)
		case !slices.Contains(files, path.Join(folder, manifestName)):
			return nil, fmt.Errorf("tq cannot read the package %s; give it a %s", file, manifestName)
		}
	}
	linked, err := linkedPackages(t.Root, r, folders)
	folders = append(folders, linked...)
	slices.Sort(folders)
	return slices.Compact(folders), err
}

// widen returns a pattern of tq's that matches all that g does.
func (g glob) widen() string {
	names := make([]string, len(g))
	for i, p := range g {
		switch {
		case p.text == "**":
			names[i] = "**"
		case p.is != nil:
			names[i] = "*"
		default:
			names[i] = pattern.Escape(p.text)
		}
	}
	return path.Join(names...)
}
