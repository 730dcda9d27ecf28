package snapshot

import (
	"maps"
	"slices"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/fingerprint"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// KeyAfter returns the key that a step with automatic outputs will have once they are delivered,
// so that such a tree counts as done. A wrong prediction matches no tree, and costs a rerun.
func KeyAfter(g *view.Grants, k Key, outputs *cas.Folder, removed []string) Key {
	k.Base.Inputs = inputsAfter(g, k.Base.Inputs, outputs, removed)
	k.Reads, k.Parts = withNewFolders(k.Reads, outputs, removed), maps.Clone(k.Parts)
	isRemoved := func(path string) bool { return paths.WithinAny(path, removed) }
	for i, read := range k.Reads {
		entry, made := outputs.Find(read.Path)
		switch {
		case read.Subject() == readset.View.Of(readset.Sources):
			k.Parts[read.Path] = overlay(k.Parts[read.Path], outputs, removed, func(string, cas.Entry) bool { return true })
			k.Reads[i].Value = k.Parts[read.Path].Digest().String()
		case read.Kind != readset.File:
		case read.Listing:
			if read.Path == "." {
				entry = outputs.AsEntry(".")
			}
			names := readset.ParseListing(read.Value)
			maps.DeleteFunc(names, func(name string, _ files.Kind) bool { return isRemoved(paths.Join(read.Path, name)) })
			for _, child := range entry.Folder.Entries() {
				names[child.Name] = files.KindOf(child.Mode)
			}
			var listing readset.Listing
			for _, name := range slices.Sorted(maps.Keys(names)) {
				listing.Add(name, names[name])
			}
			k.Reads[i].Value = listing.String()
		case made:
			k.Reads[i].Value = fingerprint.ValueIn(g.Layout.Checkout.Root, files.KindOf(entry.Mode), entry.Mode, entry.Digest, entry.Target)
		case isRemoved(read.Path):
			k.Reads[i].Value = readset.Absent
		}
	}
	return k
}

// withNewFolders adds all that is in the folders that the step made. It never had to
// look there, but would on a second run, and would find what was put there since.
func withNewFolders(reads readset.Set, outputs *cas.Folder, removed []string) readset.Set {
	all, made := slices.Clone(reads), map[string]bool{}
	if reads.Ran(readset.Unobserved) {
		return all // its views hold everything
	}
	for _, path := range removed {
		made[path] = true
	}
	for path, entry := range outputs.All() {
		before, sought := reads.Find(readset.File.Of(path))
		if made[paths.Dir(path)] || made[path] || sought && before.Value != readset.Folder {
			all, made[path] = append(all, readset.File.Of(path)), entry.Mode.IsDir()
			if made[path] {
				all = append(all, readset.File.ListingOf(path))
			}
		}
	}
	return readset.New(all)
}

// inputsAfter returns the step's declared inputs once automatic outputs are delivered.
func inputsAfter(g *view.Grants, inputs, outputs *cas.Folder, removed []string) *cas.Folder {
	if len(g.Step.Inputs) == 0 {
		return inputs
	}
	v := view.New(g, g.Layout.Checkout.Tree.Reader())
	return overlay(inputs, outputs, removed, func(path string, entry cas.Entry) bool {
		if entry.Mode.IsDir() {
			return g.Layout.Owners.Of(path) != nil // inputs are files, but a need's outputs are whole
		}
		_, was := inputs.Find(path)
		return was || g.Inputs.Covers(path) && !v.Ignores(path)
	})
}

// overlay returns what keep accepts of a key's tree, once outputs are laid over it.
func overlay(tree, outputs *cas.Folder, removed []string, keep func(string, cas.Entry) bool) *cas.Folder {
	gone := map[string]bool{}
	for _, path := range removed {
		gone[path] = true
	}
	var b merkle.Builder
	add := func(path string, entry cas.Entry) {
		switch {
		case !keep(path, entry):
		case entry.Mode.IsDir():
			b.AddFolder(path, 0)
		default:
			b.Add(path, entry)
		}
	}
	for path, entry := range tree.All() {
		if gone[path] || gone[paths.Dir(path)] {
			gone[path] = true
		} else {
			add(path, entry)
		}
	}
	for path, entry := range outputs.All() {
		if entry.Mode.IsRegular() && entry.Mode&0o100 != 0 {
			entry.Mode = cas.ExecutableMode
		} else if entry.Mode.IsRegular() {
			entry.Mode = cas.PlainMode
		}
		add(path, entry)
	}
	return b.Folder()
}
