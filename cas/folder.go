package cas

import (
	"encoding/hex"
	"fmt"
	"io/fs"
	"iter"
	"path"
	"slices"
	"strings"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// A Folder is a Merkle tree: a Directory message with all that lies below it.
// It never changes. A nil Folder is an empty one.
type Folder struct {
	entries []Entry
	perm    fs.FileMode
	encoded []byte
	digest  Digest
}

// An Entry is a file, a link or a folder within a Folder.
type Entry struct {
	Name   string
	Mode   fs.FileMode // the type, and the permissions unless it is a link
	Digest Digest      // of a file
	Target string      // of a link
	Folder *Folder     // of a folder
}

// The default modes. A Directory message needs a node property to state any other.
const (
	PlainMode      fs.FileMode = 0o644
	ExecutableMode fs.FileMode = 0o755
	FolderMode                 = fs.ModeDir | 0o755
)

// NewFolder sorts and keeps entries, whose names must be distinct. It uses only mode's permissions.
func NewFolder(entries []Entry, mode fs.FileMode) *Folder {
	slices.SortFunc(entries, func(a, b Entry) int { return strings.Compare(a.Name, b.Name) })
	encoded := encodeDirectory(entries, mode.Perm())
	return &Folder{entries: entries, perm: mode.Perm(), encoded: encoded, digest: Sum(encoded)}
}

// AsEntry returns the entry for f in a parent folder.
func (f *Folder) AsEntry(name string) Entry {
	return Entry{Name: name, Mode: fs.ModeDir | f.perm, Folder: f}
}

// Merge returns a folder with the entries of both. Subfolders of the same name are merged; in any
// other conflict, other's entry wins.
func (f *Folder) Merge(other *Folder) *Folder {
	if len(f.Entries()) == 0 && other != nil {
		return other
	}
	if len(other.Entries()) == 0 {
		return f
	}
	merged := slices.Clone(other.entries)
	for _, mine := range f.entries {
		i, clash := other.search(mine.Name)
		if !clash {
			merged = append(merged, mine)
		} else if theirs := merged[i].Folder; theirs != nil && mine.Folder != nil {
			merged[i] = mine.Folder.Merge(theirs).AsEntry(mine.Name)
		}
	}
	return NewFolder(merged, other.perm)
}

func (f *Folder) search(name string) (int, bool) {
	return slices.BinarySearchFunc(f.Entries(), name, func(e Entry, name string) int { return strings.Compare(e.Name, name) })
}

// Entries returns the entries, sorted by name. The caller must not change them.
func (f *Folder) Entries() []Entry {
	if f == nil {
		return nil
	}
	return f.entries
}

// Digest returns the digest of the Directory message.
func (f *Folder) Digest() Digest {
	if f == nil {
		return Sum(nil)
	}
	return f.digest
}

// Find returns the entry at a relative path.
func (f *Folder) Find(path string) (Entry, bool) {
	name, rest, deeper := strings.Cut(path, "/")
	i, ok := f.search(name)
	switch {
	case !ok:
		return Entry{}, false
	case deeper:
		return f.entries[i].Folder.Find(rest)
	}
	return f.entries[i], true
}

// All yields every entry below the folder with its path, parents first.
func (f *Folder) All() iter.Seq2[string, Entry] {
	return func(yield func(string, Entry) bool) { f.walk("", yield) }
}

func (f *Folder) walk(prefix string, yield func(string, Entry) bool) bool {
	for _, entry := range f.Entries() {
		path := prefix + entry.Name
		if !yield(path, entry) || entry.Folder != nil && !entry.Folder.walk(path+"/", yield) {
			return false
		}
	}
	return true
}

// Directories yields the Directory message of the folder and of each distinct
// one below it, the folder's own first.
func (f *Folder) Directories() iter.Seq2[Digest, []byte] {
	return func(yield func(Digest, []byte) bool) {
		if f == nil {
			yield(Sum(nil), nil)
			return
		}
		seen := map[Digest]bool{f.digest: true}
		for queue := []*Folder{f}; len(queue) > 0; queue = queue[1:] {
			if !yield(queue[0].digest, queue[0].encoded) {
				return
			}
			for _, entry := range queue[0].entries {
				if entry.Folder != nil && !seen[entry.Folder.digest] {
					seen[entry.Folder.digest] = true
					queue = append(queue, entry.Folder)
				}
			}
		}
	}
}

// Tree returns the folder as one Tree message.
func (f *Folder) Tree() []byte {
	size := 0
	for _, directory := range f.Directories() {
		size += 1 + protowire.SizeBytes(len(directory))
	}
	tree := make([]byte, 0, size)
	field := protowire.Number(1)
	for _, directory := range f.Directories() {
		tree = appendBytes(tree, field, directory)
		field = 2
	}
	return tree
}

// encodeDirectory writes the canonical encoding by hand, because every action key needs several and
// building the messages is slow. A test checks that it equals proto.Marshal's.
func encodeDirectory(entries []Entry, perm fs.FileMode) []byte {
	out := make([]byte, 0, 96*len(entries))
	node := make([]byte, 0, 256)
	for _, e := range entries {
		if e.Mode.IsRegular() {
			node = appendDigest(appendName(node[:0], e.Name), e.Digest)
			defaultMode := PlainMode
			if e.Mode&0o100 != 0 {
				node, defaultMode = appendVarint(node, 4, 1), ExecutableMode
			}
			out = appendBytes(out, 1, appendMode(node, 6, e.Mode.Perm(), defaultMode))
		}
	}
	for _, e := range entries {
		if e.Mode.IsDir() {
			out = appendBytes(out, 2, appendDigest(appendName(node[:0], e.Name), e.Folder.Digest()))
		}
	}
	for _, e := range entries {
		if e.Mode&fs.ModeSymlink != 0 {
			out = appendBytes(out, 3, appendBytes(appendName(node[:0], e.Name), 2, []byte(e.Target)))
		}
	}
	return appendMode(out, 5, perm, FolderMode.Perm())
}

func appendName(b []byte, name string) []byte {
	return protowire.AppendString(protowire.AppendTag(b, 1, protowire.BytesType), name)
}

func appendDigest(b []byte, d Digest) []byte {
	var buffer [80]byte
	message := hex.AppendEncode(append(buffer[:0], 1<<3|byte(protowire.BytesType), 2*byte(len(d.Hash))), d.Hash[:])
	return appendBytes(b, 2, appendVarint(message, 2, uint64(d.Size)))
}

// appendMode adds NodeProperties with a unix_mode, unless perm is the default.
func appendMode(b []byte, field protowire.Number, perm, defaultMode fs.FileMode) []byte {
	if perm == defaultMode {
		return b
	}
	return appendBytes(b, field, appendBytes(nil, 3, appendVarint(nil, 1, uint64(perm))))
}

func appendBytes(b []byte, field protowire.Number, value []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, field, protowire.BytesType), value)
}

func appendVarint(b []byte, field protowire.Number, value uint64) []byte {
	if value == 0 {
		return b
	}
	return protowire.AppendVarint(protowire.AppendTag(b, field, protowire.VarintType), value)
}

// CheckNames fails if this system cannot hold the tree's names.
func (f *Folder) CheckNames() error {
	if err := fsutil.CheckNames(func(yield func(string) bool) {
		for _, entry := range f.Entries() {
			if !yield(entry.Name) {
				return
			}
		}
	}); err != nil {
		return err
	}
	for _, entry := range f.Entries() {
		if entry.Folder != nil {
			if err := entry.Folder.CheckNames(); err != nil {
				return fmt.Errorf("in %s: %w", entry.Name, err)
			}
		}
	}
	return nil
}

// LeadsToFolder reports whether the link at a path leads to a folder of the tree, or to one on disk if the tree stood at root.
func (f *Folder) LeadsToFolder(link, root string) bool {
	entry, _ := f.Find(link)
	target := path.Join(path.Dir(link), entry.Target)
	if found, inTree := f.Find(target); inTree && found.Target == "" {
		return found.Mode.IsDir()
	}
	return fsutil.IsFolder(path.Join(root, target)) || hostpath.IsAbs(entry.Target) && fsutil.IsFolder(entry.Target)
}
