package outputs

import "slices"

// A Shield holds back the deliveries that a running step would see, since a name that a
// wildcard matches cannot be hidden before it exists.
type Shield struct {
	// WouldSee reports whether another step's declared output would come into the step's sight.
	WouldSee func(path string) bool
}

func (s *Shield) stops(d *Delivery) bool {
	for path, entry := range d.Want.All() {
		if old, _ := d.Have.Find(path); old != entry && s.WouldSee(path) {
			return true
		}
	}
	return false
}

// Raise puts up a shield for a step whose view was worked out from a position on. If that view is
// out of date already, it waits for the deliveries in question and returns false.
func (t *Tracker) Raise(s *Shield, since Position) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	for d := range t.underWay {
		if s.stops(d) {
			for t.underWay[d] {
				t.wait()
			}
			return false
		}
	}
	if slices.ContainsFunc(t.delivered[since.delivered:], s.WouldSee) {
		return false
	}
	t.shields = append(t.shields, s)
	return true
}

// Lower lets the deliveries go on that a shield has held back. It may be called twice.
func (t *Tracker) Lower(s *Shield) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.shields = slices.DeleteFunc(t.shields, func(other *Shield) bool { return other == s })
	t.moved.Broadcast()
}

// wait lets go of mu until a shield is lowered or a delivery ends.
func (t *Tracker) wait() {
	if t.moved.L == nil {
		t.moved.L = &t.mu
	}
	t.moved.Wait()
}
