package actions

import (
	"fmt"
	"io/fs"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// A draft is a Merkle tree in the making, from entries at scattered paths.
type draft struct {
	entry    cas.Entry // for a file, a link or a whole folder
	mode     fs.FileMode
	children map[string]*draft
}

// at returns the draft of a path, and makes the folders above it.
func (d *draft) at(path string) *draft {
	for name := range strings.SplitSeq(path, "/") {
		if d.children == nil {
			d.children = map[string]*draft{}
		}
		if d.children[name] == nil {
			d.children[name] = &draft{}
		}
		d = d.children[name]
	}
	return d
}

func (d *draft) folder() *cas.Folder {
	entries := make([]cas.Entry, 0, len(d.children))
	for name, child := range d.children {
		if child.entry.Name != "" {
			entries = append(entries, child.entry)
		} else {
			entries = append(entries, child.folder().Named(name))
		}
	}
	if d.mode == 0 {
		return cas.NewFolder(entries, cas.FolderMode)
	}
	return cas.NewFolder(entries, d.mode)
}

// A gatherer turns what is on disk into entries of a Merkle tree.
type gatherer struct {
	r *files.Reader
	// exact keeps all permissions, as outputs do. A key holds only the executable
	// bit, since the rest follows each machine's umask.
	exact bool
	// hash is r.Hash unless set.
	hash  func(*files.Node) (files.Info, cas.Digest, error)
	count int
}

// entry returns what stands at a node, and false for what a tree cannot hold. Of
// a folder's contents it takes those that keep accepts.
func (g *gatherer) entry(node *files.Node, path string, keep func(path string, entry files.Entry) bool) (cas.Entry, bool, error) {
	if g.count++; g.count > cas.MaxTreeFiles {
		return cas.Entry{}, false, errTooMany(path)
	}
	hash := g.hash
	if hash == nil {
		hash = g.r.Hash
	}
	info, digest, err := hash(node)
	if err != nil {
		return cas.Entry{}, false, err
	}
	switch info.Kind {
	case files.File:
		return cas.Entry{Name: node.Name(), Mode: g.mode(info), Digest: digest}, true, nil
	case files.Link:
		return cas.Entry{Name: node.Name(), Mode: fs.ModeSymlink, Target: info.Target}, true, nil
	case files.Dir:
		folder, err := g.folder(node, path, g.mode(info), keep)
		if err != nil {
			return cas.Entry{}, false, err
		}
		return folder.Named(node.Name()), true, nil
	}
	return cas.Entry{}, false, nil
}

func (g *gatherer) folder(node *files.Node, path string, mode fs.FileMode, keep func(string, files.Entry) bool) (*cas.Folder, error) {
	if depthOf(path) > cas.MaxTreeDepth {
		return nil, errTooDeep(path)
	}
	listing, err := g.r.List(node)
	if err != nil {
		return nil, err
	}
	entries := make([]cas.Entry, 0, len(listing))
	for _, child := range listing {
		childPath := join(path, child.Node.Name())
		if !keep(childPath, child) {
			continue
		}
		entry, ok, err := g.entry(child.Node, childPath, keep)
		if err != nil {
			return nil, err
		}
		if ok {
			entries = append(entries, entry)
		}
	}
	return cas.NewFolder(entries, mode), nil
}

func (g *gatherer) mode(info files.Info) fs.FileMode {
	switch {
	case g.exact:
		return info.Stamp.Perm
	case info.Kind == files.Dir || info.Stamp.Perm&0o100 != 0:
		return cas.ExecutableMode
	}
	return cas.PlainMode
}

// outputs adds to d all that set matches below top.
func (g *gatherer) outputs(d *draft, top *files.Node, set patternSet) error {
	return g.outputsIn(d, top, ".", set)
}

// outputsIn is outputs for a folder that stands at the workspace path at.
func (g *gatherer) outputsIn(d *draft, top *files.Node, at string, set patternSet) error {
	kept := func(path string, _ files.Entry) bool { return !set.excludes(path) }
	for _, p := range set.include {
		var search func(node *files.Node, path string) error
		search = func(node *files.Node, path string) error {
			if set.excludes(path) || path == stateFolder || path == ".git" {
				return nil
			}
			if p.Covers(path) {
				entry, ok, err := g.entry(node, path, kept)
				if ok {
					entry.Name = lastName(path) // a cache's folder has another name on the host
					d.at(path).entry = entry
				}
				return err
			}
			entries, err := g.r.List(node)
			for _, child := range entries {
				childPath := join(path, child.Node.Name())
				if err == nil && (p.Covers(childPath) || child.Kind == files.Dir && p.Reaches(childPath)) {
					err = search(child.Node, childPath)
				}
			}
			return err
		}
		start, inside := p.Prefix(), p.Prefix()
		if within(at, start) {
			start, inside = at, "."
		} else if at != "." {
			inside = strings.TrimPrefix(start, at+"/")
		}
		if node, reached := g.r.Find(top, inside); reached && within(start, at) {
			if err := search(node, start); err != nil {
				return err
			}
		}
	}
	return nil
}

func depthOf(path string) int { return strings.Count(path, "/") + 1 }

func errTooDeep(path string) error {
	return fmt.Errorf("%.80s... lies more than %d folders deep, which is tq's limit; leave it out with a ! pattern", path, cas.MaxTreeDepth)
}

func errTooMany(path string) error {
	return fmt.Errorf("more than %d files in one tree, which is tq's limit (at %s); leave some out with a ! pattern", cas.MaxTreeFiles, path)
}
