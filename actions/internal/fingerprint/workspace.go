package fingerprint

import (
	"bytes"
	"io/fs"
	"strings"

	"github.com/tq/tq/actions/spec"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// rootMask stands for the checkout's path where a value would hold it.
const rootMask = "$ROOT"

// ValueIn is readset.Value for the checkout at root, whose path is masked in a link's target.
func ValueIn(root string, kind files.Kind, perm fs.FileMode, digest cas.Digest, target string) string {
	if paths.Within(target, root) {
		target = rootMask + strings.TrimPrefix(target, root)
	}
	return readset.Value(kind, perm, digest, target)
}

func nodeValue(root string, r *files.Reader, node *files.Node) (string, error) {
	info, digest, err := r.Hash(node)
	return ValueIn(root, info.Kind, info.Stamp.Perm, digest, info.Target), err
}

func workspaceFile(v *view.View, path string) (string, error) {
	node, behindLink := v.Find(path)
	switch {
	case behindLink:
		return readset.BehindLink, nil
	case node == nil:
		return readset.Absent, nil
	}
	root := v.Grants.Layout.Checkout.Root
	if info := v.Reader.Stat(node); info.Kind == files.File && info.Stamp.Size < 1<<16 && v.HoldsRoot(path) {
		text, err := v.Reader.Content(node, info.Stamp.Size)
		return readset.FileType(info.Stamp.Perm) + cas.Sum(bytes.ReplaceAll(text, []byte(root), []byte(rootMask))).String(), err
	}
	return nodeValue(root, v.Reader, node)
}

func workspaceListing(v *view.View, path string) (string, error) {
	if node, _ := v.Find(path); node == nil {
		return "", nil
	}
	entries, err := v.List(path)
	var names readset.Listing
	for _, entry := range entries {
		names.Add(entry.Node.Name(), entry.Kind)
	}
	return names.String(), err
}

// skimmedFile is workspaceFile without the content of a regular file.
func skimmedFile(v *view.View, path string) (string, error) {
	node, _ := v.Find(path)
	if node == nil || v.Reader.Stat(node).Kind != files.File {
		return workspaceFile(v, path)
	}
	stamp := v.Reader.Stat(node).Stamp
	if stamp.Size == 0 {
		return readset.FileType(stamp.Perm) + "empty", nil
	}
	return readset.FileType(stamp.Perm) + "not empty", nil
}

// writtenPath is the value of a path to a step that overwrites it unread. A folder or a link
// there would change what the write does, and an executable would stay one.
func writtenPath(v *view.View, path string) (string, error) {
	if node, _ := v.Find(path); node != nil {
		if info := v.Reader.Stat(node); info.Kind == files.File && info.Stamp.Perm&0o100 != 0 {
			return readset.Executable + "of any content", nil
		} else if info.Kind != files.File && info.Kind != files.Absent {
			return workspaceFile(v, path)
		}
	}
	return readset.Regular + "of any content, or none", nil
}

// scanOutputs returns a step's outputs as they are in the checkout.
func scanOutputs(r *files.Reader, l *view.Layout, step *spec.Step) (*cas.Folder, error) {
	scanner := &merkle.Scanner{Reader: l.Checkout.Tree.Reader()}
	tree, err := l.ScanMade(scanner, step)
	r.DependOn(shorten(scanner.Reader.Deps(), l.Checkout, l.Owners.Outputs(step)))
	return tree, err
}

// shorten replaces the dependencies on many files by one for each folder that the patterns name outright.
func shorten(deps files.Deps, c *checkout.Checkout, set pattern.Set) files.Deps {
	if deps.Len() < 64 || len(set.Include) == 0 {
		return deps
	}
	r := c.Tree.Reader()
	for _, p := range set.Include {
		node, reached := r.Find(c.Top, p.Prefix())
		below, valid := deps.Below(node)
		if _, literal := p.Literal(); !literal || !reached || !valid {
			return deps
		}
		r.DependOn(below)
	}
	return r.Deps()
}
