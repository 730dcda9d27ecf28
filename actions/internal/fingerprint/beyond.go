package fingerprint

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// These are what an unobserved step can read beyond the workspace, as far as tq can list it.

// onHost works out a part once for all steps that have the same PATH and tools.
func (f *Fingerprinter) onHost(name string, digest func(host) (string, error)) (string, error) {
	h := f.host
	id := fmt.Sprint(name, h.tools.SearchPath(h.r).Dirs)
	for _, tool := range h.tools.Tools() {
		id += fmt.Sprintf(" %p", h.tools.Install(h.r, tool))
	}
	return f.subject.Shared.hostParts.GetLarge(h.r, id, func(r *files.Reader) (string, error) {
		return digest(host{h.ctx, h.checkout, r, h.tools})
	})
}

// maxHashedProgram is the size above which a program is known by its size and time, to spare reading gigabytes.
const maxHashedProgram = 1 << 20

// programs digests what each name in PATH leads to, but for the programs of tools and of the platform.
func (h host) programs() (string, error) {
	values, firstIn := map[string]string{}, map[string]string{}
	for _, dir := range h.tools.SearchPath(h.r).Dirs {
		node, _, _ := h.r.Resolve(dir)
		entries, _ := h.r.List(node) // a folder that cannot be listed may still be searched, which tq cannot follow
		for _, entry := range entries {
			name := entry.Node.Name()
			called, isProgram := command.NameOf(name)
			if _, inside := h.checkout.Rel(dir); inside || !isProgram || values[name] != "" {
				continue
			}
			end, info, _ := h.r.Resolve(paths.Join(dir, name))
			found := toolchain.Program{Name: called, Dir: dir, File: end.Path(), Node: end}
			switch {
			case info.Kind != files.File || !command.MayRun(info.Stamp.Perm):
			case found.OfPlatform() || h.tools.ToolOf(h.r, found) != nil:
				values[name], _ = h.program(called)
			case info.Stamp.Size > maxHashedProgram || toolchain.OfSystem(found.File):
				values[name] = fmt.Sprint(info.Stamp.Size, info.Stamp.Mtime)
			default:
				values[name], _ = nodeValue(h.checkout.Root, h.r, end)
			}
			// On Windows foo.exe and foo.cmd answer to one name, and the order of their folders decides.
			if called = strings.ToLower(called); hostpath.HasVolumes && values[name] != "" {
				if firstIn[called] = cmp.Or(firstIn[called], dir); firstIn[called] != dir {
					values[name] += " behind another"
				}
			}
		}
	}
	return cas.Sum(fmt.Append(nil, values)).Hex(), nil
}

// packages digests the names, sizes and times of all in the tools' folders of packages.
func (h host) packages() (string, error) {
	sum := sha256.New()
	var add func(tool *spec.Tool, node *files.Node, path string)
	add = func(tool *spec.Tool, node *files.Node, path string) {
		if info := h.r.Stat(node); info.Kind == files.File || info.Kind == files.Link {
			fmt.Fprintf(sum, "%q %d %d\n", path, info.Stamp.Size, info.Stamp.Mtime)
		}
		entries, _ := h.r.List(node)
		for _, entry := range entries {
			if !paths.MatchesName(tool.Ignores, entry.Node.Name()) {
				add(tool, entry.Node, path+"/"+entry.Node.Name())
			}
		}
	}
	for _, tool := range h.tools.Tools() {
		if in := h.tools.Install(h.r, tool); in != nil {
			for _, folder := range in.Folders(h.ctx, h.r, tool.Packages) {
				node, _, _ := h.r.Resolve(folder.Path)
				if _, inside := h.checkout.Rel(folder.Path); !inside {
					add(tool, node, folder.Template)
				}
			}
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), h.ctx.Err()
}

// linkTargets digests what the links in a step's sight lead to outside the workspace, and the links there in turn.
func (f *Fingerprinter) linkTargets(v *view.View) (string, error) {
	c, r, sum := f.host.checkout, f.host.r, sha256.New()
	var queue []string
	for _, name := range []string{readset.Sources, readset.VisiblePaths} {
		if _, err := f.Value(readset.View.Of(name), v != f.View); err != nil {
			return "", err
		}
		queue = append(queue, f.subject.Shared.links(f.Parts[name], c.Root)...)
	}
	seen := map[*files.Node]bool{}
	for ; len(queue) > 0; queue = queue[1:] {
		node, info, _ := r.Resolve(queue[0])
		path := node.Path()
		// The platform and the tools stand for their own files, and no tree can hold the workspace itself.
		if seen[node] || paths.Within(path, c.Root) || paths.Within(c.Root, path) || toolchain.OfSystem(path) ||
			paths.WithinAny(path, []string{"/dev", "/proc", "/sys"}) || paths.WithinAny(path, v.Grants.UnkeyedHost) {
			continue
		}
		seen[node] = true
		var tree merkle.Builder
		scanner := &merkle.Scanner{Reader: r}
		if info.Kind != files.Absent {
			if err := scanner.Add(&tree, node, "target", func(_ string, entry files.Entry) bool { return entry.Node.Name() != ".git" }); err != nil {
				return "", fmt.Errorf("the link %s: %w", queue[0], err)
			}
		}
		target, _ := tree.Folder().Find("target")
		fmt.Fprintln(sum, tree.Folder().Digest())
		queue = append(queue, f.subject.Shared.links(target.Folder, path)...)
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

// links returns the links of a tree that may lead out of it, as paths below the folder at which it stands.
func (s *Shared) links(tree *cas.Folder, at string) (found []string) {
	id := at + " " + tree.Digest().String()
	if known, ok := s.outwardLinks.Load(id); ok {
		return known.([]string)
	}
	for path, entry := range tree.All() {
		if entry.Target != "" && (hostpath.IsAbs(entry.Target) || !hostpath.IsLocal(hostpath.Join(paths.Dir(path), entry.Target))) {
			found = append(found, paths.Join(at, path))
		}
	}
	s.outwardLinks.Store(id, found)
	return found
}

// restOfRepository digests the files that a clone has outside the workspace.
func (h host) restOfRepository() (string, error) {
	repo, sum := h.checkout.Repository(), sha256.New()
	if !h.checkout.Ignore().HoldsWorkspace() {
		return readset.Absent, nil
	}
	all, err := repo.Files(h.ctx)
	for _, path := range all {
		if !paths.Within(path, h.checkout.Root) {
			value, valueErr := h.path(path, false)
			err = cmp.Or(err, valueErr)
			fmt.Fprintf(sum, "%q %s\n", path[len(repo.Top):], value)
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), err
}
