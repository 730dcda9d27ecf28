package readset

import (
	"cmp"
	"io/fs"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/cas"
)

// The values of a path. Those that end in a space go on with a digest or a link's target.
const (
	Absent     = "absent"
	Folder     = "folder"
	Regular    = "file "
	Executable = "executable "
	private    = "private-" // before one of those two
	Link       = "link "
	Special    = "special"
	Unreadable = "unreadable"
	BehindLink = "behind a link"
	Present    = "present"
)

// Value describes what stands at a path. Of the permissions, only the owner's executable bit counts,
// and whether nobody else may read a file. So the usual umasks give the same values.
func Value(kind files.Kind, perm fs.FileMode, digest cas.Digest, target string) string {
	switch kind {
	case files.Absent:
		return Absent
	case files.Dir:
		return Folder
	case files.Link:
		return Link + target
	case files.File:
		return FileType(perm) + digest.String()
	}
	return Special
}

// FileType is the start of a regular file's value.
func FileType(perm fs.FileMode) string {
	kind := Regular
	if perm&0o100 != 0 {
		kind = Executable
	}
	if files.IsPrivate(perm) {
		return private + kind
	}
	return kind
}

// IsFile reports whether a value is that of a regular file.
func IsFile(value string) bool {
	value = strings.TrimPrefix(value, private)
	return strings.HasPrefix(value, Regular) || strings.HasPrefix(value, Executable)
}

// ValueOfEntry is Value for an entry of a Merkle tree.
func ValueOfEntry(entry cas.Entry) string {
	return Value(files.KindOf(entry.Mode), entry.Mode, entry.Digest, entry.Target)
}

// A Listing builds the value of a folder's names: each behind a letter for its kind, and ended by "/".
type Listing struct{ text strings.Builder }

var letters = map[files.Kind]byte{files.File: 'f', files.Dir: 'd', files.Link: 'l'}

// Add appends a name. Add them in sorted order.
func (l *Listing) Add(name string, kind files.Kind) {
	l.text.WriteByte(cmp.Or(letters[kind], 's'))
	l.text.WriteString(name)
	l.text.WriteByte('/')
}

func (l *Listing) String() string { return l.text.String() }

// ParseListing returns each name of a listing with its kind.
func ParseListing(value string) map[string]files.Kind {
	names := map[string]files.Kind{}
	for entry := range strings.SplitSeq(value, "/") {
		if len(entry) < 2 {
			continue
		}
		names[entry[1:]] = files.Other
		for kind, letter := range letters {
			if letter == entry[0] {
				names[entry[1:]] = kind
			}
		}
	}
	return names
}

// Names returns the sorted names of a listing, those of folders with a final slash.
func Names(value string) (names []string) {
	for name, kind := range ParseListing(value) {
		if kind == files.Dir {
			name += "/"
		}
		names = append(names, name)
	}
	slices.Sort(names)
	return names
}
