package actions

import (
	"fmt"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// hostNode follows the links above a host path, but not the path itself.
func (v *valuer) hostNode(path string) *files.Node {
	if path == "/" {
		return v.tree.Top()
	}
	if node, reached := v.view.r.Find(v.tree.Top(), path[1:]); reached {
		return node
	}
	dir, name := split(path)
	if node, info, _ := v.view.r.Resolve(dir); info.Kind == files.Dir {
		return node.Child(name)
	}
	return nil
}

func (v *valuer) onHost(path string, isListing bool) (string, error) {
	node := v.hostNode(path)
	switch {
	case node == nil && isListing:
		return "", nil
	case node == nil || !isListing && withinAny(path, []string{"/proc", "/sys", "/dev"}):
		return valueAbsent, nil
	case !isListing:
		return v.ofNode(node, false)
	}
	entries, err := v.view.r.List(node)
	if err != nil {
		return unreadable(err)
	}
	var names listing
	for _, entry := range entries {
		// Python's own litter, which the steps' bytecode cache makes irrelevant.
		if entry.Node.Name() != "__pycache__" {
			names.add(entry.Node.Name(), entry.Kind)
		}
	}
	return names.String(), nil
}

// inAny joins the values of those of paths that exist.
func (v *valuer) inAny(paths []string, isListing bool) (string, error) {
	var found []string
	for _, path := range paths {
		value, err := v.onHost(path, isListing)
		if err != nil {
			return "", err
		}
		if value != valueAbsent {
			found = append(found, value)
		}
	}
	if len(found) == 0 && !isListing {
		return valueAbsent, nil
	}
	return strings.Join(found, ", "), nil
}

func (v *valuer) program(name string) (string, error) {
	found := v.lookPath(v.view.r, name)
	if found.file == "" {
		return valueAbsent, nil
	}
	if path, inside := v.relative(join(found.dir, name)); inside {
		return "in the workspace at " + path, nil // its content is a read of its own
	}
	if in := v.toolOf(v.view.r, name, found); in != nil {
		return "of tool " + in.Name, nil
	}
	if inSystemFolder(found.file) && isPlatformProgram(name) {
		return "of the platform", nil
	}
	return v.ofNode(found.node, false)
}

func (v *valuer) installed(name string) *install {
	if i := slices.IndexFunc(v.Project.Tools, func(t *Tool) bool { return t.Name == name }); i >= 0 {
		return v.install(v.view.r, v.Project.Tools[i])
	}
	return nil
}

// valueNoVersion never enters the key of a step that is known to have run the tool.
const valueNoVersion = "has no version"

func (v *valuer) tool(name string) (string, error) {
	in := v.installed(name)
	if in == nil {
		return valueAbsent, nil
	}
	if identity, err := in.identity(v.ctx); err == nil {
		return identity, nil
	}
	return valueNoVersion, v.ctx.Err()
}

func toolPath(tool string, folder toolFolder, path string) string {
	return tool + " " + folder.template + "//" + strings.TrimPrefix(path[len(folder.path):], "/")
}

func (v *valuer) inTool(read Read) (string, error) {
	name, rest, _ := strings.Cut(read.Path, " ")
	template, inside, _ := strings.Cut(rest, "//")
	var paths []string
	if in := v.installed(name); in != nil && slices.Contains(slices.Concat(in.Folders, in.Packages, in.Downloads), template) {
		for _, folder := range in.folders(v.ctx, v.view.r, []string{template}, nil) {
			paths = append(paths, filepath.Join(folder.path, inside))
		}
	}
	if read.Kind == ReadPackage {
		return v.inAny(paths, read.Listing)
	}
	for _, path := range paths {
		if node := v.hostNode(path); node != nil && v.view.r.Stat(node).Kind != files.Absent {
			if inside != "" || len(v.view.r.Peek(node)) > 0 {
				return valuePresent, nil
			}
			_, _ = v.view.r.List(node)
		}
	}
	return valueAbsent, nil
}

func (v *valuer) stamp(read Read) (string, error) {
	if read.Listing {
		names, err := v.onHost(read.Path, true)
		return fmt.Sprintf("%.16s", cas.Sum([]byte(names)).Hex()), err
	}
	node := v.hostNode(read.Path)
	if node == nil {
		return valueAbsent, nil
	}
	info := v.view.r.Stat(node)
	if info.Kind != files.File {
		return v.valueOf(info.Kind, 0, cas.Digest{}, info.Target), nil
	}
	return strconv.FormatInt(info.Stamp.Size, 36) + " " + strconv.FormatInt(info.Stamp.Mtime, 36) + " " + strconv.FormatInt(info.Stamp.Ctime, 36), nil
}
