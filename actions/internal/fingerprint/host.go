package fingerprint

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/actions/internal/git"
	"github.com/tq/tq/internal/hostpath"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/toolchain"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// host evaluates the reads of things outside the workspace.
type host struct {
	ctx      context.Context
	checkout *checkout.Checkout
	r        *files.Reader
	tools    toolchain.Finder
}

func (h host) path(path string, listing bool) (string, error) {
	node := h.r.Locate(path)
	switch {
	case node == nil && listing:
		return "", nil
	case node == nil || !listing && paths.WithinAny(path, []string{"/proc", "/sys", "/dev"}) && !paths.Within(path, "/dev/shm"):
		return readset.Absent, nil
	case !listing:
		return nodeValue(h.checkout.Root, h.r, node)
	}
	entries, err := h.r.List(node)
	var names readset.Listing
	for _, entry := range entries {
		ignores := func(tool *spec.Tool) bool { return paths.MatchesName(tool.Ignores, entry.Node.Name()) }
		if !slices.ContainsFunc(h.tools.Tools(), ignores) && entry.Node.Name() != ".git" {
			names.Add(entry.Node.Name(), entry.Kind)
		}
	}
	return names.String(), err
}

// inAny joins the values of those of the paths that exist.
func (h host) inAny(candidates []string, listing bool) (string, error) {
	var found []string
	for _, path := range candidates {
		value, err := h.path(path, listing)
		if errors.Is(err, fs.ErrPermission) {
			value = readset.Unreadable
		} else if err != nil {
			return "", err
		}
		if value != readset.Absent {
			found = append(found, value)
		}
	}
	if len(found) == 0 && !listing {
		return readset.Absent, nil
	}
	return strings.Join(found, ", "), nil
}

// above is what a name leads to in any of the folders above the root.
func (h host) above(name string) (string, error) {
	var candidates []string
	for dir := range paths.Upwards(paths.Dir(h.checkout.Root)) {
		// The way down to the root is no more keyed than the root's own name.
		if path := paths.Join(dir, name); !paths.Within(h.checkout.Root, path) {
			candidates = append(candidates, path)
		}
	}
	return h.inAny(candidates, false)
}

func (h host) program(name string) (string, error) {
	found := h.tools.Program(h.r, name)
	if found.File == "" && found.OfPlatform() {
		return "of the platform", nil
	} else if found.File == "" {
		return readset.Absent, nil
	}
	if path, inside := h.checkout.Rel(paths.Join(found.Dir, name)); inside {
		return "in the workspace at " + path, nil // its content is a read of its own
	}
	if in := h.tools.ToolOf(h.r, found); in != nil && !h.tools.Wraps(h.ctx, h.r, found, in) {
		return "of tool " + in.Tool.Name, nil
	}
	if found.OfPlatform() {
		return "of the platform", nil
	}
	return nodeValue(h.checkout.Root, h.r, found.Node)
}

func (h host) git(text string) (string, error) {
	repo := h.checkout.Ignore().Repository(h.r)
	if text == readset.GitPlace {
		if place, inside := paths.Rel(repo.Top, h.checkout.Root); inside && repo.Top != "" {
			return "holds the root at " + place, nil
		}
		return readset.Absent, nil
	}
	q, safe := git.Parse(text)
	if !safe {
		return "", fmt.Errorf("a stored result asks git %q, which tq does not run", text)
	}
	return repo.Answer(h.ctx, q)
}

func (h host) tool(name string) (string, error) {
	in := h.tools.Named(h.r, name)
	if in == nil {
		return readset.Absent, nil
	}
	if identity, err := in.Identity(h.ctx); err == nil {
		return identity, nil
	} else if errors.Is(err, toolchain.ErrNotLocated) {
		return "not located", h.ctx.Err() // no result is stored with this
	}
	// A step that is known to have run such a tool is not stored, so only unobserved keys hold this.
	return "has no version", h.ctx.Err()
}

// inTool returns the host paths that a path within a tool stands for here.
func (h host) inTool(path string) (found []string) {
	name, template, inside := readset.SplitInTool(path)
	in := h.tools.Named(h.r, name)
	if in == nil || !slices.Contains(slices.Concat(in.Tool.Folders, in.Tool.Packages, in.Tool.Downloads), template) {
		return nil
	}
	for _, folder := range in.Folders(h.ctx, h.r, []string{template}) {
		found = append(found, hostpath.Join(folder.Path, inside))
	}
	return found
}

// download says whether a path among a tool's downloads exists. For their whole folder, it must hold something.
func (h host) download(path string) string {
	_, _, inside := readset.SplitInTool(path)
	for _, path := range h.inTool(path) {
		if node := h.r.Locate(path); node != nil && h.r.Stat(node).Kind != files.Absent {
			if inside != "" || len(h.r.Peek(node)) > 0 {
				return readset.Present
			}
			_, _ = h.r.List(node) // the answer depends on its staying empty
		}
	}
	return readset.Absent
}

func (h host) stamp(read readset.Read) (string, error) {
	if read.Listing {
		names, err := h.path(read.Path, true)
		return fmt.Sprintf("%.16s", cas.Sum([]byte(names)).Hex()), err
	}
	node := h.r.Locate(read.Path)
	if node == nil {
		return readset.Absent, nil
	}
	info := h.r.Stat(node)
	if info.Kind != files.File {
		return ValueIn(h.checkout.Root, info.Kind, 0, cas.Digest{}, info.Target), nil
	}
	return strconv.FormatInt(info.Stamp.Size, 36) + " " + strconv.FormatInt(info.Stamp.Mtime, 36) + " " + strconv.FormatInt(info.Stamp.Ctime, 36), nil
}
