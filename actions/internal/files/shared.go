package files

import "sync"

// Shared holds values that many steps would work out alike from the same files. A value is
// worked out again only after one of those files has changed. It is safe for concurrent use.
type Shared[K comparable, V any] struct{ entries sync.Map }

type sharedEntry[V any] struct {
	mu    sync.Mutex
	value V
	deps  *Snapshot
}

// Get returns what find gives for a key, and makes r depend on what find read.
func (s *Shared[K, V]) Get(r *Reader, key K, find func(*Reader) (V, error)) (V, error) {
	value, deps, err := s.get(r.tree, key, find)
	if err == nil {
		r.DependOn(deps.live)
	}
	return value, err
}

// GetLarge is Get for a value that depends on very many files. Readers share one
// snapshot of those, so that it is saved and checked once.
func (s *Shared[K, V]) GetLarge(r *Reader, key K, find func(*Reader) (V, error)) (V, error) {
	value, deps, err := s.get(r.tree, key, find)
	if err == nil {
		r.shared = append(r.shared, deps)
	}
	return value, err
}

func (s *Shared[K, V]) get(t *Tree, key K, find func(*Reader) (V, error)) (V, *Snapshot, error) {
	found, ok := s.entries.Load(key)
	if !ok {
		found, _ = s.entries.LoadOrStore(key, &sharedEntry[V]{})
	}
	e := found.(*sharedEntry[V])
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.deps == nil || !e.deps.live.Valid() {
		r := t.Reader()
		value, err := find(r)
		if err != nil {
			return value, nil, err
		}
		e.value, e.deps = value, &Snapshot{live: r.Deps().Compact()}
	}
	return e.value, e.deps, nil
}
