package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/internal/state"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// A Checker compares stored results with the files of today.
type Checker interface {
	// Evaluate returns a read set with today's values, or nil for one that must not serve the step.
	Evaluate(readset.Set) (readset.Set, error)
	// ChangedStamp returns the path of a Stamp read, in the set of this digest, that has changed, or "".
	ChangedStamp(stamps cas.Digest) (string, error)
	// CheckOutputs refuses a result that would write anything but the step's outputs.
	CheckOutputs(*Result) error
}

// A Query says what to search for.
type Query struct {
	Base    key.Base
	Scopes  []scope.Scope // in order of preference
	TTL     time.Duration
	Checker Checker
	// LastReads names the read set of the step's last result in this checkout, which is tried first:
	// many projects may have a step of one name and command, and crowd each other out of its index.
	LastReads cas.Digest
	NoOutputs bool // leave a remote's result there, until Download
}

// A Hit is a pass that holds today. Its blobs are on disk, but for any that were lost there.
type Hit struct {
	Result *Result
	Reads  readset.Set
	// Entries is the entries of the disk store, present or not, that led to this answer.
	Entries []state.EntryStamp
	// Download is set where NoOutputs has left the result on the remote. It brings it to disk.
	Download func() error
}

// A Miss says why a search found nothing.
type Miss struct {
	Cause cause.Cause   // why a result with the right key was not taken, if there was one
	Tried []readset.Set // those of the base action's index, with their stored values
}

// Find returns a result that the step may take, or else nil and why there is none.
func Find(ctx context.Context, stores *Stores, q Query) (*Hit, Miss) {
	s := newSearch(ctx, stores, q)
	for hit := range s.passes {
		return hit, Miss{}
	}
	return nil, s.miss
}

// FindOnDisk is Find for one read set, without the remote.
func FindOnDisk(ctx context.Context, stores *Stores, q Query, reads readset.Set) *Hit {
	return newSearch(ctx, stores, q).try(reads)
}

// A search is the progress of one Find.
type search struct {
	Query
	ctx    context.Context
	stores *Stores

	keysOnly   bool // fetch no outputs
	withRemote bool // set once the disk alone has failed
	tried      map[cas.Digest]readset.Set
	asked      map[cas.Key]func() (*Result, error) // of the remote, by scoped key
	withdrawn  time.Time                           // of the newest withdrawal met: only a later pass counts
	miss       Miss
}

func newSearch(ctx context.Context, stores *Stores, q Query) *search {
	return &search{Query: q, ctx: ctx, stores: stores, asked: map[cas.Key]func() (*Result, error){}}
}

// passes yields the results that hold. It asks the remote only when the disk has no more.
func (s *search) passes(yield func(*Hit) bool) {
	for _, withRemote := range []bool{false, true} {
		if withRemote && s.stores.remote == nil {
			return
		}
		s.withRemote, s.tried = withRemote, map[cas.Digest]readset.Set{}
		if s.LastReads.Size > 0 && !s.offer(s.stores.onDisk(s.Scopes[0]), s.LastReads, yield) {
			return
		}
		caches := s.stores.caches(s.Scopes, withRemote)
		indexes := make([]func() ([]cas.Digest, error), len(caches))
		for i, c := range caches {
			indexes[i] = ahead(c, func() ([]cas.Digest, error) { return c.readSets(s.ctx, s.Base) })
		}
		askRest := sync.OnceFunc(func() { s.askAhead(caches, indexes) })
		for i, c := range caches {
			digests, err := indexes[i]()
			s.note(c, err)
			for _, digest := range digests {
				if !s.offer(c, digest, yield) {
					return
				}
				if reads := s.tried[digest]; reads != nil {
					s.miss.Tried = append(s.miss.Tried, reads)
				}
				if c.remote { // the likeliest has failed
					askRest()
				}
			}
		}
	}
}

// offer yields the pass that a stored read set leads to, and reports whether to go on.
func (s *search) offer(c scopedCache, digest cas.Digest, yield func(*Hit) bool) bool {
	if s.tried[digest] != nil {
		return true
	}
	reads, err := load(s.ctx, c.blobs, digest, readset.Parse)
	if err != nil {
		s.note(c, err)
		return true
	}
	s.tried[digest] = reads
	hit := s.try(reads)
	return hit == nil || yield(hit)
}

// note takes note of an error other than a plain miss.
func (s *search) note(c scopedCache, err error) {
	switch {
	case err == nil || errors.Is(err, cas.ErrNotFound):
	case c.remote:
		s.stores.remoteFailed(s.ctx, err)
	case errors.Is(err, cas.ErrDamaged):
		s.miss.Cause = cause.Damaged.Of()
	}
}

// try evaluates one read set, and returns the pass that it leads to.
func (s *search) try(reads readset.Set) *Hit {
	today, err := s.Checker.Evaluate(reads)
	if err != nil {
		s.miss.Cause = cause.From(err)
	}
	if today == nil {
		return nil
	}
	hit, action := &Hit{Reads: today}, s.Base.With(cas.Sum(today.Encode()))
	s.ask(action)
	for _, in := range s.Scopes {
		entry := state.EntryStamp{Instance: in.Instance(s.stores.instance), Key: action.In(in).Key()}
		entry.Stamp = s.stores.disk.ResultStamp(entry.Instance, entry.Key)
		result, from, err := s.newest(in, action, entry.Stamp != 0)
		k := keyed{result, s.Base, today, action}
		switch {
		case err != nil && !s.keysOnly: // the entry may be a withdrawal
			s.miss.Cause = cause.NotFetched.Of(err.Error())
			return nil
		case result == nil:
		case result.Withdrawn:
			s.miss.Cause = cause.Withdrawn.Of(string(in))
			if result.Made.After(s.withdrawn) {
				s.withdrawn = result.Made
			}
			return nil
		case !result.Made.After(s.withdrawn):
		case s.hostChanged(result.Key):
			return nil
		case s.keysOnly || s.fetch(from, k):
			if from.remote && s.NoOutputs {
				hit.Download = sync.OnceValue(func() error { return s.download(from, k) })
			} else if from.remote {
				entry.Stamp = s.stores.disk.ResultStamp(entry.Instance, entry.Key)
			}
			hit.Result, hit.Entries = result, append(hit.Entries, entry)
			return hit
		}
		hit.Entries = append(hit.Entries, entry)
	}
	return nil
}

// newest returns what a scope holds for an action, if it has not expired, and from where.
// With an error, one of the stores could not be read and may hold something newer.
func (s *search) newest(in scope.Scope, action key.Action, onDisk bool) (result *Result, from scopedCache, err error) {
	from = s.stores.onDisk(in)
	if onDisk {
		result, err = s.unexpired(from, func() (*Result, error) { return from.result(s.ctx, action) })
	}
	// The remote is asked only once the disk has failed, so a result of the same age may mend the disk's.
	if remote, ok := s.stores.onRemote(in); ok && s.withRemote {
		other, remoteErr := s.unexpired(remote, s.asked[action.In(in).Key()])
		if other != nil && (result == nil || !other.Made.Before(result.Made)) {
			result, from = other, remote
		}
		err = cmp.Or(err, remoteErr)
	}
	return result, from, err
}

func (s *search) unexpired(c scopedCache, get func() (*Result, error)) (*Result, error) {
	result, err := get()
	s.note(c, err)
	switch {
	case lost(err), errors.Is(err, cas.ErrDenied): // a fork's job may read only some of its scopes
	case err != nil:
		return nil, err
	case !Expired(result.Made, s.TTL):
		return result, nil
	case !result.Withdrawn:
		s.miss.Cause = cause.Expired.Of()
	}
	return nil, nil
}

// hostChanged reports whether a file of a tool or of the platform has changed since this machine made a result.
func (s *search) hostChanged(k cas.Key) bool {
	entry, err := s.stores.disk.GetResult(s.ctx, scope.Machine, s.stores.stampsKey(k))
	if errors.Is(err, cas.ErrNotFound) {
		return false // another machine made it
	}
	var path string
	if err == nil {
		digest, _ := cas.FromProto(entry.GetStdoutDigest())
		path, err = s.Checker.ChangedStamp(digest)
	}
	if err != nil {
		s.miss.Cause = Loss(err, cause.NotFetched)
	} else if path != "" {
		s.miss.Cause = cause.HostChanged.Of(path)
	}
	return err != nil || path != ""
}

// fetch reads a result's outputs, checks that they are the step's own, and brings a remote's result to disk.
func (s *search) fetch(from scopedCache, k keyed) bool {
	err := k.result.loadOutputs(s.ctx, from.blobs)
	if err == nil {
		if err = s.Checker.CheckOutputs(k.result); err != nil {
			err = fmt.Errorf("result is %w: %w", cas.ErrDamaged, err)
		}
	}
	s.note(from, err)
	if err == nil && from.remote && !s.NoOutputs {
		err = s.download(from, k)
	}
	if err != nil {
		s.miss.Cause = Loss(err, cause.NotFetched)
	}
	return err == nil
}

func (s *search) download(from scopedCache, k keyed) error {
	err := s.stores.download(s.ctx, from.store, k)
	s.note(from, err)
	return err
}

// Loss says why a result that was found could not be used. An error that is not a store's has the kind otherwise.
func Loss(err error, otherwise cause.Kind) cause.Cause {
	switch {
	case errors.Is(err, cas.ErrDamaged):
		return cause.Damaged.Of()
	case errors.Is(err, cas.ErrNotFound):
		return cause.PartGone.Of()
	}
	return otherwise.Of(err.Error())
}
