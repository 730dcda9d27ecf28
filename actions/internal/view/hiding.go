package view

import (
	"maps"
	"slices"
	"sort"
	"strings"
	"sync"

	"github.com/tq/tq/actions/spec"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/internal/pattern"
	"github.com/tq/tq/internal/paths"
)

// Hiding says which workspace paths a step must not see: Mask less Unhide, and Hide.
type Hiding struct {
	Mask   *Mask // nil, or shared by most steps of a run
	Unhide []string
	Hide   []string
}

// Hides reports whether a path is among the hidden ones.
func (h Hiding) Hides(path string) bool {
	if h.Mask != nil {
		if masked, covered := h.Mask.covering(path); covered && !slices.Contains(h.Unhide, masked) {
			return true
		}
	}
	return paths.WithinAny(path, h.Hide)
}

// A Mask is what a fresh clone lacks, sorted. It never changes.
type Mask struct{ Paths []string }

// covering returns the path of the mask that hides a path.
func (m *Mask) covering(path string) (string, bool) {
	for above := range paths.Upwards(path) {
		if _, found := slices.BinarySearch(m.Paths, above); found {
			return above, true
		}
	}
	return "", false
}

// below returns the paths of the mask within dir.
func (m *Mask) below(dir string) []string {
	if dir == "." {
		return m.Paths
	}
	rest := m.Paths[sort.SearchStrings(m.Paths, dir+"/"):]
	return rest[:sort.Search(len(rest), func(i int) bool { return !strings.HasPrefix(rest[i], dir+"/") })]
}

// A Masker keeps one run's mask up to date. The zero Masker is ready, and is safe for concurrent use.
type Masker struct {
	mu   sync.Mutex
	mask *Mask
}

// Mask returns the current mask.
func (m *Masker) Mask(l *Layout) *Mask {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mask == nil {
		m.mask = &Mask{allHidden(FreshClone(l))}
		slices.Sort(m.mask.Paths)
	}
	return m.mask
}

// Drop has the mask worked out anew.
func (m *Masker) Drop() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.mask = nil
}

// Wrote drops the mask, unless it already hides a path that has just been written.
func (m *Masker) Wrote(path string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.mask != nil {
		if _, hidden := m.mask.covering(path); !hidden {
			m.mask = nil
		}
	}
}

// Hiding returns what the sandbox must hide to give a step its view. To spare a walk of the
// whole checkout, it compares the view with the mask only where the step's grants lead.
func (m *Masker) Hiding(v *View) Hiding {
	if v.everything {
		return Hiding{Hide: slices.DeleteFunc([]string{checkout.OwnFolder, v.Grants.Layout.store}, func(path string) bool { return path == "" })}
	}
	if v.Grants.seesIgnored || len(v.Grants.autoNeeds) > 0 {
		return Hiding{Hide: allHidden(v)}
	}
	h := Hiding{Mask: m.Mask(v.Grants.Layout)}
	for _, p := range v.Grants.Outputs().Include {
		if path, literal := p.Literal(); literal && !h.Hides(path) && v.Owner(path) == v.Grants.Step {
			h.Hide = append(h.Hide, path) // git tracks it
		}
	}
	for path := range mayShow(v, h.Mask) {
		p, reached := v.walk.locate(path)
		if kind := v.walk.kind(p); reached && v.shows(p, kind) {
			h.Unhide = append(h.Unhide, path)
			if kind == files.Dir {
				h.Hide = appendHidden(h.Hide, v, v.walk.enter(p))
			}
		}
	}
	return h
}

// Strays returns what others have put among the outputs of one of a step's needs.
func (m *Masker) Strays(v *View, need *spec.Step) []string {
	var automatic []string
	if need.AutoOutputs {
		if automatic = AutoStrays(v.InPlace(), need); len(need.Outputs) == 0 {
			return automatic
		}
	}
	v = v.variant(v.Reader, func(r *rules) { r.needs = map[*spec.Step]bool{need: true} })
	found := slices.Concat(slices.Collect(maps.Keys(mayShow(v, m.Mask(v.Grants.Layout)))), m.Hiding(v).Hide)
	found = append(automatic, slices.DeleteFunc(found, func(path string) bool {
		return v.Owner(path) != need || v.Shows(path) || v.Reader.KindAt(v.walk.checkout.Top, path) == files.Absent
	})...)
	slices.Sort(found)
	return slices.Compact(found)
}

// mayShow returns the paths of the mask that the view's grants touch.
func mayShow(v *View, mask *Mask) map[string]bool {
	found := map[string]bool{}
	sets := []pattern.Set{v.Grants.Unkeyed, v.tools().Visible, v.visible}
	for need := range v.needs {
		sets = append(sets, v.owners.outputs[need])
	}
	for _, set := range sets {
		for _, p := range set.Include {
			if path, masked := mask.covering(p.Prefix()); masked {
				found[path] = true
			}
			for _, path := range mask.below(p.Prefix()) {
				if p.Reaches(path) {
					found[path] = true
				}
			}
		}
	}
	for path := range v.named {
		if _, masked := slices.BinarySearch(mask.Paths, path); masked {
			found[path] = true
		}
	}
	return found
}

func allHidden(v *View) []string {
	return appendHidden([]string{checkout.OwnFolder}, v, v.walk.folders["."])
}

// appendHidden appends the topmost paths in a shown folder that the view does not show,
// with the paths at which outputs may yet arrive.
func appendHidden(hidden []string, v *View, f *folder) []string {
	// These two spare each step a walk of a large folder such as node_modules.
	if store := v.Grants.Layout.store; f.path != "." && (store == "" || !paths.Within(store, f.path)) {
		owner := v.owners.Of(f.path)
		if v.needs[owner] && v.owners.outputs[owner].CoversAll(f.path) {
			return append(hidden, slices.DeleteFunc(slices.Clone(v.Grants.Layout.strays(v.Reader, owner, f)), v.Shows)...)
		}
		mayHoldOwn := v.Grants.Step.AutoOutputs && f.node.Mark().By != 0
		if owner == nil && !mayHoldOwn && !v.owners.Reach(f.path) && v.anyVisible(f.path, pattern.Set.CoversAll) {
			return hidden
		}
	}
	entries, _ := v.Reader.List(f.node) // what tq cannot list, the step cannot either
	awaited := v.owners.beneath[f.path]
	for _, entry := range entries {
		p := f.child(entry.Node)
		for ; len(awaited) > 0 && awaited[0] <= p.path; awaited = awaited[1:] {
			if awaited[0] != p.path {
				hidden = append(hidden, awaited[0])
			}
		}
		switch {
		case p.path == checkout.OwnFolder:
		case !v.shows(p, entry.Kind):
			hidden = append(hidden, p.path)
		case entry.Kind == files.Dir && entry.Node.Name() != ".git":
			hidden = appendHidden(hidden, v, v.walk.enter(p))
		}
	}
	return append(hidden, awaited...)
}
