package actions

import (
	"maps"
	"slices"

	"github.com/tq/tq/cas"
)

// A keying is all that makes a result's key.
type keying struct {
	base  *base
	reads readSet
	views map[string]*cas.Folder
}

// asLeft returns the keying that a step with automatic outputs has once its result is
// delivered. Where that is guessed wrong, no tree leads to it, which costs a rerun.
func (a *Action) asLeft(k keying, result *Result) keying {
	b := *k.base
	b.inputs = a.inputsAsLeft(b.inputs, result.Outputs, result.Removed)
	left := keying{&b, a.afterwards(withNewFolders(k.reads, result), result), maps.Clone(k.views)}
	for i, read := range left.reads {
		if read.Kind == ReadView && read.Path == viewSources {
			left.views[viewSources] = applied(k.views[viewSources], result.Outputs, result.Removed, func(string, cas.Entry) bool { return true })
			left.reads[i].Value = left.views[viewSources].Digest().String()
		}
	}
	return left
}

// withNewFolders adds all that is in the folders that the step made. It never had to
// look there, but would on a second run, and would find what was put there since.
func withNewFolders(reads readSet, result *Result) readSet {
	if reads.ran(howUnobserved) {
		return reads // its views hold everything
	}
	all, made := slices.Clone(reads), map[string]bool{}
	for _, path := range result.Removed {
		made[path] = true
	}
	for path, entry := range result.Outputs.All() {
		before, sought := reads.find(Read{Kind: ReadFile, Path: path})
		if dir, _ := split(path); made[dir] || made[path] || sought && before.Value != valueFolder {
			all = append(all, Read{Kind: ReadFile, Path: path})
			if made[path] = entry.Mode.IsDir(); made[path] {
				all = append(all, Read{Kind: ReadFile, Path: path, Listing: true})
			}
		}
	}
	return newReadSet(all)
}

func (a *Action) inputsAsLeft(inputs, outputs *cas.Folder, removed []string) *cas.Folder {
	if len(a.step.Inputs) == 0 {
		return inputs
	}
	v := a.newView(a.tree.Reader())
	return applied(inputs, outputs, removed, func(path string, entry cas.Entry) bool {
		if entry.Mode.IsDir() {
			return a.owners().of(path) != nil // inputs are files, but a need's outputs are whole
		}
		if _, was := inputs.Find(path); was {
			return true
		}
		in, _, _, reached := v.locate(path)
		return a.inputs.covers(path) && (!reached || !v.ignores(in, path, false))
	})
}

// applied returns what takes accepts of a key's tree, once outputs are laid over it.
func applied(tree, outputs *cas.Folder, removed []string, takes func(string, cas.Entry) bool) *cas.Folder {
	gone := map[string]bool{}
	for _, path := range removed {
		gone[path] = true
	}
	d := &draft{}
	add := func(path string, entry cas.Entry) {
		switch {
		case !takes(path, entry):
		case entry.Mode.IsDir():
			d.at(path)
		default:
			d.at(path).entry = entry
		}
	}
	for path, entry := range tree.All() {
		if dir, _ := split(path); gone[path] || gone[dir] {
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
	return d.folder()
}
