package results

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"sync"
	"sync/atomic"

	"github.com/tq/tq/actions/internal/key"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/cause"
)

const uploadsAtOnce = 64

// Stores is the disk store and the remote, for one run. It is safe for concurrent use.
type Stores struct {
	disk     *disk.Store
	remote   cas.Remote // may be nil
	instance string
	warn     func(string)

	written     sync.Map // the digests of the records that this run has stored
	identity    atomic.Pointer[string]
	uploads     sync.WaitGroup
	uploadSlots chan struct{}
	packUpload  sync.Mutex

	remoteWarning, diskWarning sync.Once
}

// NewStores returns the stores of a project with the given instance name. warn hears of trouble that changes no verdict.
func NewStores(d *disk.Store, remote cas.Remote, instance string, warn func(string)) *Stores {
	return &Stores{disk: d, remote: remote, instance: instance, warn: warn, uploadSlots: make(chan struct{}, uploadsAtOnce)}
}

// Wait returns when all uploads have ended.
func (s *Stores) Wait() {
	s.uploads.Wait()
	if s.remote == nil {
		return
	}
	// A remote that stalls is given up, so this ends.
	if err := s.remote.Flush(context.Background()); err != nil {
		s.remoteFailed(context.Background(), fmt.Errorf("upload: %w", err))
	}
}

func (s *Stores) onDisk(in scope.Scope) scopedCache {
	return scopedCache{s.disk, s.disk, in, in.Instance(s.instance), false}
}

// onRemote is false where the scope is not shared, or there is no remote.
func (s *Stores) onRemote(in scope.Scope) (scopedCache, bool) {
	if s.remote == nil || in == scope.Local {
		return scopedCache{}, false
	}
	store := s.remote.In(in.Instance(s.instance))
	return scopedCache{store, readThrough{s.disk, store}, in, in.Instance(s.instance), true}, true
}

// caches returns the scopes on disk and then, if asked, on the remote.
func (s *Stores) caches(scopes []scope.Scope, withRemote bool) (all []scopedCache) {
	for _, in := range scopes {
		all = append(all, s.onDisk(in))
	}
	for _, in := range scopes {
		if remote, ok := s.onRemote(in); ok && withRemote {
			all = append(all, remote)
		}
	}
	return all
}

func (s *Stores) remoteFailed(ctx context.Context, err error) {
	if ctx.Err() == nil {
		s.remoteWarning.Do(func() { s.warn(fmt.Sprintf("remote cache: %v; the run goes on without what it lacks", err)) })
	}
}

// DiskFailed warns, once in a run, that the disk store cannot be written, and returns the cause for that.
func (s *Stores) DiskFailed(err error) cause.Cause {
	s.diskWarning.Do(func() {
		s.warn(fmt.Sprintf("the store at %s cannot be written: %v; free it, or set TQ_CACHE_DIR", s.disk.Dir(), err))
	})
	return cause.StoreUnwritable.Of()
}

// putRecord stores a record of tq's own, once in a run.
func (s *Stores) putRecord(ctx context.Context, data []byte) (cas.Digest, error) {
	digest := cas.Sum(data)
	if _, done := s.written.Load(digest); done {
		return digest, nil
	}
	err := s.disk.Put(ctx, digest, cas.Bytes(data))
	if err == nil {
		s.written.Store(digest, nil)
	}
	return digest, err
}

// stampsKey names the record of the stamps of the tools' and the platform's files with which this machine made a result.
func (s *Stores) stampsKey(k cas.Key) cas.Key {
	identity := s.identity.Load()
	if identity == nil || *identity == "" { // a store has none until its first write
		identity = new(s.disk.Identity())
		s.identity.Store(identity)
	}
	return cas.Key(cas.Sum([]byte(*identity + " " + k.String())))
}

// download copies a remote's result to the same scope on disk.
func (s *Stores) download(ctx context.Context, from cas.Blobs, k keyed) error {
	if limit := s.disk.Limit(); limit > 0 && !k.result.fitsIn(limit) {
		return fmt.Errorf("the result of %s is larger than the store; raise TQ_CACHE_SIZE", k.result.Step)
	}
	// These were just worked out, and need not be fetched.
	for _, data := range [][]byte{k.action, k.base.Command.Bytes, k.base.Inputs.Tree(), k.reads.Encode()} {
		if _, err := s.putRecord(ctx, data); err != nil {
			return err
		}
	}
	if err := copyBlobs(ctx, s.disk, from, k.result.blobs()); err != nil {
		return err
	}
	return s.onDisk(k.result.Scope).publish(ctx, k)
}

// upload sends a result to the remote while the run goes on.
func (s *Stores) upload(ctx context.Context, k keyed) {
	remote, shared := s.onRemote(k.result.Scope)
	if !shared || k.reads.Ran(readset.Machine) {
		return
	}
	s.uploads.Go(func() {
		s.uploadSlots <- struct{}{}
		defer func() { <-s.uploadSlots }()
		err := putWith(ctx, remote.store, remote.announcements(k), k.result.blobs(), s.disk.Get)
		if err == nil {
			err = remote.publish(ctx, k)
		}
		if err != nil {
			s.remoteFailed(ctx, fmt.Errorf("upload: %w", err))
		}
	})
}

// lost reports whether a read failed because the store has nothing of use there. After any other
// error, what the store holds is unknown.
func lost(err error) bool { return errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged) }

// Open reads a blob from the disk, or else from the first of the scopes that has it on the remote.
func (s *Stores) Open(ctx context.Context, scopes []scope.Scope, digest cas.Digest) (blob io.ReadCloser, err error) {
	for _, c := range s.caches(scopes, true) {
		if blob, err = c.blobs.Get(ctx, digest); err == nil {
			break
		}
	}
	return blob, err
}

// CopyBlob writes a blob of a scope's result to an empty file. One that the disk has lost is fetched again.
func (s *Stores) CopyBlob(ctx context.Context, in scope.Scope, digest cas.Digest, to *os.File) error {
	err := s.disk.CopyTo(ctx, digest, to)
	if !lost(err) {
		return err
	}
	if remote, shared := s.onRemote(in); !shared || copyBlobs(ctx, s.disk, remote.store, []cas.Digest{digest}) != nil {
		return err
	}
	_, err = to.Seek(0, io.SeekStart)
	if err := cmp.Or(err, to.Truncate(0)); err != nil {
		return err
	}
	return s.disk.CopyTo(ctx, digest, to)
}

// ReadSet returns a read set that the disk holds.
func (s *Stores) ReadSet(ctx context.Context, digest cas.Digest) (readset.Set, error) {
	return load(ctx, s.disk, digest, readset.Parse)
}

// OnDisk returns a catalog of the disk store.
func (s *Stores) OnDisk() Catalog { return Catalog{s.disk, s.instance} }

// Latest yields the last pass of a step in each of the scopes, with its recipe.
func (s *Stores) Latest(ctx context.Context, step string, scopes []scope.Scope, withRemote bool) iter.Seq2[*Result, *Recipe] {
	return func(yield func(*Result, *Recipe) bool) {
		for _, c := range s.caches(scopes, withRemote) {
			if result, err := c.latest(ctx, step); err == nil && !result.Withdrawn {
				if recipe, err := result.recipe(ctx, c.blobs); err == nil && !yield(result, recipe) {
					return
				}
			}
		}
	}
}

// Any returns a result of a full action from any of the scopes, expired or not, or nil.
func (s *Stores) Any(ctx context.Context, action key.Action, scopes []scope.Scope) *Result {
	for _, c := range s.caches(scopes, true) {
		if result, err := c.result(ctx, action); err == nil {
			return result
		}
	}
	return nil
}
