package fingerprint

import (
	"cmp"
	"maps"
	"slices"
	"sync"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/merkle"
	"github.com/tq/tq/actions/internal/view"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// part hashes a share of all that an unobserved step can read.
func (f *Fingerprinter) part(v *view.View, name string) (_ string, err error) {
	switch name {
	case readset.LinkTargets:
		return f.linkTargets(v)
	case readset.Repository:
		return f.host.restOfRepository()
	case readset.Programs:
		return f.onHost(name, host.programs)
	case readset.Packages:
		return f.onHost(name, host.packages)
	case readset.NeedsOutputs:
		f.Parts[name], err = f.outputsOf(slices.Collect(maps.Keys(v.Grants.Needs)))
	default:
		f.Parts[name], err = f.scan(PartOf(v, name))
	}
	return f.Parts[name].Digest().String(), err
}

func (f *Fingerprinter) scan(part view.Part) (*cas.Folder, error) {
	return f.subject.Shared.parts.GetLarge(f.View.Reader, part.ID, func(r *files.Reader) (*cas.Folder, error) {
		return part.Scan(&merkle.Scanner{Reader: r})
	})
}

// PartOf returns the part of a view that readset.Sources or readset.VisiblePaths names.
func PartOf(v *view.View, name string) view.Part {
	if name == readset.Sources {
		return view.Sources(v)
	}
	return view.VisiblePaths(v)
}

// Merged returns all parts as one tree.
func Merged(parts map[string]*cas.Folder) (all *cas.Folder) {
	for _, name := range slices.Sorted(maps.Keys(parts)) {
		all = all.Merge(parts[name])
	}
	return all
}

// unhashed digests the files that a tool's own cache depends on unawares. It is readset.Absent if there are
// none, or if the project has none of the tool's marker files.
func (f *Fingerprinter) unhashed(name string) (string, error) {
	i := slices.IndexFunc(f.subject.Tools.Tools(), func(t *spec.Tool) bool { return t.Name == name })
	if i < 0 {
		return readset.Absent, nil
	}
	globs, markers := f.subject.Tools.Tools()[i].Unhashed, f.subject.Tools.Tools()[i].When
	if len(markers) > 0 {
		if marked, err := f.hasAny(markers); err != nil || !marked {
			return readset.Absent, err
		}
	}
	sources, err := f.scan(view.Named(f.View, globs))
	needed, neededErr := f.outputsOf(slices.Collect(maps.Keys(f.View.Grants.Needs)))
	value := readset.Absent
	for _, tree := range []*cas.Folder{sources, needed} {
		if found := f.subject.Shared.matching(tree, name, globs); found != "" {
			value = cas.Sum([]byte(value + found)).Hex()
		}
	}
	return value, cmp.Or(err, neededErr)
}

// hasAny reports whether the sources have a file of one of some names. It looks once in a run, since each
// delivery would else start the search again. A marker that appears meanwhile only causes a miss later.
func (f *Fingerprinter) hasAny(names []string) (bool, error) {
	part := view.Named(f.View, names)
	search, _ := f.subject.Shared.markers.LoadOrStore(part.ID, sync.OnceValues(func() (bool, error) {
		tree, err := part.Scan(&merkle.Scanner{Reader: f.View.Grants.Layout.Checkout.Tree.Reader()})
		for _, entry := range tree.All() {
			if !entry.Mode.IsDir() {
				return true, err
			}
		}
		return false, err
	}))
	return search.(func() (bool, error))()
}

// matching digests the files of a tree whose names match a tool's globs, or is "" for none.
func (s *Shared) matching(tree *cas.Folder, tool string, globs []string) string {
	id := tool + " " + tree.Digest().String()
	if found, known := s.matches.Load(id); known {
		return found.(string)
	}
	found := ""
	for path, entry := range tree.All() {
		if !entry.Mode.IsDir() && paths.MatchesName(globs, entry.Name) {
			found = cas.Sum([]byte(found + path + readset.ValueOfEntry(entry))).Hex()
		}
	}
	s.matches.Store(id, found)
	return found
}
