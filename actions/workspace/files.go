package workspace

import (
	"errors"
	"fmt"
	"io/fs"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace/internal/nodepackages"
)

// glob(include, exclude = []) lists files by their paths from the root.
func (l *loader) glob(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var include, exclude starlark.Value = nil, starlark.Tuple{}
	if err := starlark.UnpackArgs(b.Name(), positional, args, "include", &include, "exclude??", &exclude); err != nil {
		return nil, err
	}
	if one, ok := include.(starlark.String); ok {
		include = starlark.Tuple{one}
	}
	prefixed := func(prefix string) func(starlark.Value) (string, error) {
		return func(v starlark.Value) (string, error) {
			text, err := toString(v)
			if err != nil {
				return "", err
			}
			return Normalize(".", prefix+text)
		}
	}
	patterns, err := toList(include, prefixed(""))
	if err != nil {
		return nil, fmt.Errorf("glob: %w", err)
	}
	exclusions, err := toList(exclude, prefixed("!"))
	if err != nil {
		return nil, fmt.Errorf("glob: exclude: %w", err)
	}
	files, err := l.options.Glob(append(patterns, exclusions...))
	if err != nil {
		return nil, fmt.Errorf("glob: %w", err)
	}
	list := make([]starlark.Value, len(files))
	for i, file := range files {
		list[i] = starlark.String(file)
		if pattern.Escape(file) != file {
			l.oddFiles[file] = true
		}
	}
	return starlark.NewList(list), nil
}

// read(path, default) returns a file's text, or the default if there is no such file.
func (l *loader) read(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var text string
	var fallback starlark.Value
	if err := starlark.UnpackArgs(b.Name(), positional, args, "path", &text, "default?", &fallback); err != nil {
		return nil, err
	}
	file, err := resolvePath(".", text)
	if err != nil {
		return nil, fmt.Errorf("read: %w", err)
	}
	switch data, err := l.options.Read(file); {
	case err == nil:
		return starlark.String(plainText(data)), nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("read: %w", err)
	case fallback == nil:
		return nil, fmt.Errorf("read: there is no file %s", file)
	}
	return fallback, nil
}

// _node_folders(dir, manager) lists the folders of a Node project's packages, for node.star.
func (l *loader) nodeFolders(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var dir, manager string
	if err := starlark.UnpackArgs(b.Name(), positional, args, "dir", &dir, "manager", &manager); err != nil {
		return nil, err
	}
	dir, err := resolvePath(".", dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Name(), err)
	}
	read := func(file string) ([]byte, error) {
		data, err := l.options.Read(file)
		return plainText(data), err
	}
	folders, err := nodepackages.Find(nodepackages.Tree{Root: l.project.Root, Glob: l.options.Glob, Read: read}, dir, manager)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Name(), err)
	}
	list := make([]starlark.Value, len(folders))
	for i, folder := range folders {
		list[i] = starlark.String(folder)
	}
	return starlark.NewList(list), nil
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
