package fingerprint

import (
	"slices"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/readset"
)

// AsCommitted gives the keys that a step has in a checkout whose files git has not converted. They serve only
// to find results: one that is made here has read the converted files.
type AsCommitted struct {
	Today *Fingerprinter
	Files *checkout.Committed
}

// Base returns the base action.
func (c AsCommitted) Base() key.Base {
	base, r := c.Today.Base, c.Today.View.Reader
	var inputs merkle.Builder
	for path, node := range c.Today.Inputs {
		if entry, _ := base.Inputs.Find(path); entry.Name != "" && entry.Mode.IsRegular() {
			entry.Mode, entry.Digest = c.Files.File(r, path, node, entry.Mode, entry.Digest)
			inputs.Add(path, entry)
		}
	}
	base.Inputs = base.Inputs.Merge(inputs.Folder())
	return base
}

// Convert takes a stored read set and what Evaluate has made of it.
func (c AsCommitted) Convert(stored, today readset.Set) readset.Set {
	today = slices.Clone(today)
	v := c.Today.ViewFor(c.Today.AsInPlace(stored))
	for i, read := range today {
		// Some files have CRLF on every system.
		if read.Kind != readset.File && read.Kind != readset.Skimmed || read.Listing || read.Value == stored[i].Value || !readset.IsFile(read.Value) {
			continue
		}
		node, _ := v.Find(read.Path)
		info, digest, err := v.Reader.Hash(node)
		if err != nil || info.Kind != files.File {
			continue
		}
		perm, committed := c.Files.File(v.Reader, read.Path, node, info.Stamp.Perm, digest)
		today[i].Value = readset.FileType(perm) + read.Value[len(readset.FileType(info.Stamp.Perm)):]
		if read.Kind == readset.File && committed != digest {
			today[i].Value = readset.Value(files.File, perm, committed, "")
		}
	}
	return today
}
