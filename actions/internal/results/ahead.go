package results

import (
	"sync"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/cas"
)

// A search takes its answers in order, but puts its questions to a remote ahead of need. So a
// miss costs a few round trips, however many scopes and read sets there are.

// ahead returns a function that gives get's answer. For a remote, get starts now.
func ahead[T any](c scopedCache, get func() (T, error)) func() (T, error) {
	once := sync.OnceValues(get)
	if c.remote {
		go once() //nolint:errcheck // whoever needs the answer gets the error
	}
	return once
}

// ask asks each of the remote's scopes for the result of an action.
func (s *search) ask(action key.Action) {
	for _, in := range s.Scopes {
		if c, shared := s.stores.onRemote(in); shared && s.withRemote && s.asked[action.In(in).Key()] == nil {
			s.asked[action.In(in).Key()] = ahead(c, func() (*Result, error) { return c.result(s.ctx, action) })
		}
	}
}

// askAhead fetches the read sets that the remote's indexes name, and asks for the results that they lead to today.
func (s *search) askAhead(caches []scopedCache, indexes []func() ([]cas.Digest, error)) {
	var sets []func() (readset.Set, error)
	for i, c := range caches {
		digests, _ := indexes[i]() // the search meets each of these errors again
		for _, digest := range digests {
			if c.remote && s.tried[digest] == nil {
				sets = append(sets, ahead(c, func() (readset.Set, error) { return load(s.ctx, c.blobs, digest, readset.Parse) }))
			}
		}
	}
	for _, get := range sets {
		if reads, err := get(); err == nil {
			if today, _ := s.Checker.Evaluate(reads); today != nil {
				s.ask(s.Base.With(cas.Sum(today.Encode())))
			}
		}
	}
}
