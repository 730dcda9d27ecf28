// Package record is the stored form of a replayable call: what it read and what it made, with the
// paths that differ between builds replaced by placeholders.
package record

import (
	"bytes"
	"encoding/gob"
	"io/fs"

	"github.com/tq/tq/internal/access"
)

// Version is in every key. Change it whenever a record would come to mean something else.
const Version = "tq call 1"

// A Record is one call. Its contents are kept beside it: standard output, standard error, and then each output.
type Record struct {
	Reads   []Read
	Outputs []Output
	// Rewritten says of each content whether it holds placeholders.
	Rewritten []bool
	// Root is set if a content holds the workspace's path, and could not be rewritten.
	Root string
}

// A Read is a path that the call used before it changed it, or a program that it sought in PATH.
type Read struct {
	Path    string
	Ops     access.Op // 0 for a program
	Value   string
	Listing string // a digest, if the folder's names count
}

// An Output is a file or a folder that the call left.
type Output struct {
	Path string
	Mode fs.FileMode
}

// Encode returns the record's stored form.
func (r *Record) Encode() []byte {
	var data bytes.Buffer
	_ = gob.NewEncoder(&data).Encode(r) // it holds only plain values
	return data.Bytes()
}

// Decode undoes Encode.
func Decode(data []byte) (*Record, bool) {
	r := &Record{}
	err := gob.NewDecoder(bytes.NewReader(data)).Decode(r)
	return r, err == nil && len(r.Rewritten) == len(r.Outputs)+2
}
