package workspace

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"

	"go.starlark.net/starlark"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/workspace/internal/nodepackages"
)

// Options is how a load sees the workspace. Paths are relative to the root.
type Options struct {
	// Glob returns, sorted, the files that normalized patterns take in.
	Glob func(patterns []string) ([]string, error)
	// Read returns a file's content. For a missing file, its error is fs.ErrNotExist.
	Read func(path string) ([]byte, error)
	// Derived, if set, gives a place for what is worked out from a file.
	Derived func(name, source string) checkout.DerivedFile

	// Shuffle is a seed. With one, the files of a suite that can share a process are one step.
	Shuffle string
	// UpdateExpectations accepts an expectations file that is missing, or names files that are gone.
	UpdateExpectations bool
}

// projectFiles is the files of a project, as a WORKSPACE may read them.
type projectFiles struct {
	root      string
	workspace string // the WORKSPACE's name
	options   Options
	odd       map[string]bool // what glob() returned that would not match itself as a pattern
}

// glob(include, exclude = []) lists files by their paths from the root.
func (f *projectFiles) glob(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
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
	files, err := f.options.Glob(append(patterns, exclusions...))
	if err != nil {
		return nil, fmt.Errorf("glob: %w", err)
	}
	list := make([]starlark.Value, len(files))
	for i, file := range files {
		list[i] = starlark.String(file)
		if pattern.Escape(file) != file {
			f.odd[file] = true
		}
	}
	return starlark.NewList(list), nil
}

// read(path, default) returns a file's text, or the default if there is no such file.
func (f *projectFiles) read(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var text string
	var fallback starlark.Value
	if err := starlark.UnpackArgs(b.Name(), positional, args, "path", &text, "default?", &fallback); err != nil {
		return nil, err
	}
	file, err := resolvePath(".", text)
	if err != nil {
		return nil, fmt.Errorf("read: %w", err)
	}
	switch data, err := f.options.Read(file); {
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
func (f *projectFiles) nodeFolders(_ *starlark.Thread, b *starlark.Builtin, positional starlark.Tuple, args []starlark.Tuple) (starlark.Value, error) {
	var dir, manager string
	if err := starlark.UnpackArgs(b.Name(), positional, args, "dir", &dir, "manager", &manager); err != nil {
		return nil, err
	}
	dir, err := resolvePath(".", dir)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Name(), err)
	}
	read := func(file string) ([]byte, error) {
		data, err := f.options.Read(file)
		return plainText(data), err
	}
	folders, err := nodepackages.Find(nodepackages.Tree{Root: f.root, Glob: f.options.Glob, Read: read}, dir, manager)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", b.Name(), err)
	}
	list := make([]starlark.Value, len(folders))
	for i, folder := range folders {
		list[i] = starlark.String(folder)
	}
	return starlark.NewList(list), nil
}

// plainText undoes what some editors add to a file.
func plainText(data []byte) []byte {
	return bytes.ReplaceAll(bytes.TrimPrefix(data, []byte("\ufeff")), []byte("\r\n"), []byte("\n"))
}
