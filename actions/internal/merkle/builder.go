// Package merkle makes Merkle trees: from entries at scattered paths, and from what is on disk.
package merkle

import (
	"cmp"
	"io/fs"
	"strings"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// A Builder collects entries into a tree. The zero Builder is an empty folder.
type Builder struct {
	entry    cas.Entry // set for a file, a link or a folder that was added whole
	mode     fs.FileMode
	children map[string]*Builder
}

// Add puts an entry at a path, and makes the folders above it.
func (b *Builder) Add(path string, entry cas.Entry) {
	entry.Name = paths.Base(path)
	b.at(path).entry = entry
}

// AddFolder makes a folder to which entries can be added. A mode of 0 is the usual one.
func (b *Builder) AddFolder(path string, mode fs.FileMode) {
	if folder := b.at(path); mode != 0 {
		folder.mode = mode
	}
}

func (b *Builder) at(path string) *Builder {
	for name := range strings.SplitSeq(path, "/") {
		if b.children == nil {
			b.children = map[string]*Builder{}
		}
		if b.children[name] == nil {
			b.children[name] = &Builder{}
		}
		b = b.children[name]
	}
	return b
}

// Folder returns the tree.
func (b *Builder) Folder() *cas.Folder {
	entries := make([]cas.Entry, 0, len(b.children))
	for name, child := range b.children {
		if whole := child.entry.Folder; whole != nil && len(child.children) > 0 {
			entries = append(entries, cas.NewFolder(child.Folder().Merge(whole).Entries(), child.entry.Mode.Perm()).AsEntry(name))
		} else if child.entry.Name != "" {
			entries = append(entries, child.entry)
		} else {
			entries = append(entries, child.Folder().AsEntry(name))
		}
	}
	return cas.NewFolder(entries, cmp.Or(b.mode, cas.FolderMode))
}
