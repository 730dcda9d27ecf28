package actions

import "sync"

// A Sight tells which workspace paths a step sees. It looks at each path once, and
// is safe for concurrent use.
type Sight struct {
	mu   sync.Mutex
	view *view
}

// Sight returns the step's view of the checkout as it is now.
func (a *Action) Sight() (*Sight, error) {
	if err := a.prepare(); err != nil {
		return nil, err
	}
	v := a.newView(a.tree.FreshReader())
	v.inPlace = a.inPlace()
	_, err := a.base(v)
	return &Sight{view: v}, err
}

// Shows reports whether something stands at path that the step sees.
func (s *Sight) Shows(path string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.view
	in, node, _, reached := v.locate(path)
	return reached && v.shows(in, node, path, v.r.Stat(node).Kind)
}

// Foreign reports whether what the step finds at path is not the project's: a cache or
// tq's own files. If not, it reports whether the path leads to a cache.
func (s *Sight) Foreign(path string) (is, leadsTo bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	v := s.view
	if v.private(path) || withinAny(path, v.mounts) || v.tools.inCache(v, path) {
		return true, false
	}
	return false, v.scaffolds(path)
}
