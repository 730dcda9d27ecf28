// Package merkle makes Merkle trees: from entries at scattered paths, and from what is on disk.
package merkle

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// A Builder collects entries into a tree. The zero Builder is an empty folder.
type Builder struct {
	root folder
	// Entries mostly come folder by folder, so the last one's is kept at hand.
	lastPath string
	last     *folder
}

type folder struct {
	mode    fs.FileMode
	entries []cas.Entry // files, links and folders that were added whole; a later one replaces its namesake
	folders map[string]*folder
}

// Add puts an entry at a path, and makes the folders above it.
func (b *Builder) Add(path string, entry cas.Entry) {
	entry.Name = paths.Base(path)
	in := b.at(paths.Dir(path))
	in.entries = append(in.entries, entry)
}

// AddFolder makes a folder to which entries can be added. A mode of 0 is the usual one.
func (b *Builder) AddFolder(path string, mode fs.FileMode) {
	if folder := b.at(path); mode != 0 {
		folder.mode = mode
	}
}

func (b *Builder) at(path string) *folder {
	if path == "." {
		return &b.root
	}
	if b.last != nil && path == b.lastPath {
		return b.last
	}
	at := &b.root
	for name := range strings.SplitSeq(path, "/") {
		next := at.folders[name]
		if next == nil {
			if at.folders == nil {
				at.folders = map[string]*folder{}
			}
			next = &folder{}
			at.folders[name] = next
		}
		at = next
	}
	b.lastPath, b.last = path, at
	return at
}

// Folder returns the tree.
func (b *Builder) Folder() *cas.Folder { return b.root.build() }

func (f *folder) build() *cas.Folder {
	byName := func(a, b cas.Entry) int { return strings.Compare(a.Name, b.Name) }
	slices.SortStableFunc(f.entries, byName)
	entries := make([]cas.Entry, 0, len(f.entries)+len(f.folders))
	for i, entry := range f.entries {
		if i+1 < len(f.entries) && f.entries[i+1].Name == entry.Name {
			continue
		}
		if below := f.folders[entry.Name]; entry.Folder != nil && below != nil && len(below.entries)+len(below.folders) > 0 {
			entry = cas.NewFolder(below.build().Merge(entry.Folder).Entries(), entry.Mode.Perm()).AsEntry(entry.Name)
		}
		entries = append(entries, entry)
	}
	whole := len(entries)
	for name, below := range f.folders {
		if _, added := slices.BinarySearchFunc(entries[:whole], cas.Entry{Name: name}, byName); !added {
			entries = append(entries, below.build().AsEntry(name))
		}
	}
	return cas.NewFolder(entries, cmp.Or(f.mode, cas.FolderMode))
}
