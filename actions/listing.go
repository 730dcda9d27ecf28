package actions

import (
	"strings"

	"github.com/tq/tq/actions/internal/files"
)

// listed reports whether a name counts in a listing, if it is there.
func (v *view) listed(path string) bool {
	return !v.unkeyedAt(path) && !v.private(path) && (!v.inPlace || path != ".git")
}

// A listing is the value of a folder's names: each behind a letter for its kind, and ended by "/".
type listing struct{ strings.Builder }

func (l *listing) add(name string, kind files.Kind) {
	l.WriteByte(listingLetter(kind))
	l.WriteString(name)
	l.WriteByte('/')
}

func listingLetter(kind files.Kind) byte {
	switch kind {
	case files.File:
		return 'f'
	case files.Dir:
		return 'd'
	case files.Link:
		return 'l'
	}
	return 's'
}

// parseListing returns each name with its letter.
func parseListing(value string) map[string]byte {
	names := map[string]byte{}
	for entry := range strings.SplitSeq(value, "/") {
		if len(entry) > 1 {
			names[entry[1:]] = entry[0]
		}
	}
	return names
}
