// Package objects keeps bytes under names, in a bucket, a folder or a web server. It tries again
// and gives up by the rules of package link, and knows nothing of what the bytes mean.
package objects

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
)

// requestsAtOnce bounds the open connections or files.
const requestsAtOnce = 64

// An Object is an entry of a listing.
type Object struct {
	Name     string // within the folder that was listed
	Size     int64
	Modified time.Time
}

// A backend makes one attempt at each request. Its errors are cas.ErrNotFound and cas.ErrDenied where
// those apply, a *passing for one that may pass, and a fatal where no later request can succeed.
type backend interface {
	get(ctx context.Context, name string, offset int64) (io.ReadCloser, error)
	// size gives -1 if the object exists, but its size is not known.
	size(ctx context.Context, name string) (int64, error)
	// put makes all of the object appear at once, or none of it.
	put(ctx context.Context, name string, size int64, body io.Reader) error
	list(ctx context.Context, folder string) ([]Object, error)
	remove(ctx context.Context, name string) error
	renew(ctx context.Context, name string) error
}

type passing struct{ link.Failure }

func (p *passing) Error() string { return p.Text }

type fatal string

func (f fatal) Error() string { return string(f) }

// A Store is safe for concurrent use. Names have their parts joined by "/".
type Store struct {
	Link *link.Link

	backend  backend
	requests *semaphore.Weighted
}

func newStore(l *link.Link, b backend) *Store {
	return &Store{Link: l, backend: b, requests: semaphore.NewWeighted(requestsAtOnce)}
}

// Close ends all requests.
func (s *Store) Close() { _ = s.Link.GiveUp("the client is closed") }

// wait runs block, but returns once the call has ended: a network file system may never answer.
func wait[T any](s *Store, k *link.Call, block func() (T, error)) (none T, _ error) {
	var value T
	var err error
	done := make(chan struct{})
	go func() {
		defer close(done)
		value, err = block()
	}()
	if stopped := k.Stall.Wait(func() error { return s.Link.Await(k.Ctx, done) }); stopped != nil {
		return none, stopped
	}
	return value, err
}

// awaitRetry waits until a call may be tried again and returns nil, or returns the final error.
func (s *Store) awaitRetry(k *link.Call, err error) error {
	if stopped := s.Link.Stopped(k.Ctx); stopped != nil {
		return stopped
	}
	if failure, ok := errors.AsType[*passing](err); ok {
		return k.AwaitRetry(failure.Failure)
	}
	if why, ok := errors.AsType[fatal](err); ok {
		return s.Link.GiveUp(string(why))
	}
	return err
}

// try repeats attempt until it succeeds or its failure is final.
func try[T any](s *Store, k *link.Call, attempt func() (T, error)) (none T, _ error) {
	for err := s.Link.Stopped(k.Ctx); ; {
		if err != nil {
			return none, err
		}
		var value T
		if value, err = wait(s, k, attempt); err == nil {
			return value, nil
		}
		err = s.awaitRetry(k, err)
	}
}

// request is try for a call of its own.
func request[T any](ctx context.Context, s *Store, attempt func(*link.Call) (T, error)) (none T, _ error) {
	release, err := s.Link.Reserve(ctx, s.requests, 1)
	if err != nil {
		return none, err
	}
	defer release()
	k := s.Link.NewCall(ctx)
	defer k.End()
	return try(s, k, func() (T, error) { return attempt(k) })
}

// Has reports whether an object of a size exists.
func (s *Store) Has(ctx context.Context, name string, size int64) (bool, error) {
	found, err := request(ctx, s, func(k *link.Call) (int64, error) { return s.backend.size(k.Ctx, name) })
	if errors.Is(err, cas.ErrNotFound) {
		return false, nil
	}
	return err == nil && (found == size || found < 0), err
}

// Remove deletes an object, if it exists.
func (s *Store) Remove(ctx context.Context, name string) error {
	_, err := request(ctx, s, func(k *link.Call) (any, error) { return nil, s.backend.remove(k.Ctx, name) })
	if !errors.Is(err, cas.ErrNotFound) {
		return err
	}
	return nil
}

// Renew makes an object young again, for a rule that deletes old ones.
func (s *Store) Renew(ctx context.Context, name string, size int64) error {
	_, err := request(ctx, s, func(k *link.Call) (any, error) {
		k.Sent(size)
		return nil, s.backend.renew(k.Ctx, name)
	})
	return err
}

// List returns the objects in a folder. One that does not exist is empty.
func (s *Store) List(ctx context.Context, folder string) ([]Object, error) {
	return request(ctx, s, func(k *link.Call) ([]Object, error) { return s.backend.list(k.Ctx, folder) })
}

// Read returns an object. One of more than limit bytes is cas.ErrDamaged.
func (s *Store) Read(ctx context.Context, name string, limit int64) ([]byte, error) {
	object, err := s.Open(ctx, name, 0)
	if err != nil {
		return nil, err
	}
	defer object.Close()
	data, err := io.ReadAll(io.LimitReader(object, limit+1))
	if int64(len(data)) > limit {
		return nil, fmt.Errorf("%s is %w: it is too long", name, cas.ErrDamaged)
	}
	return data, err
}

// Write stores data under a name.
func (s *Store) Write(ctx context.Context, name string, data []byte) error {
	return s.Put(ctx, name, int64(len(data)), cas.Bytes(data))
}

// CanWrite finds out by writing data under a name.
func (s *Store) CanWrite(ctx context.Context, name string, data []byte) (bool, error) {
	err := s.Write(ctx, name, data)
	if errors.Is(err, cas.ErrDenied) {
		return false, nil
	}
	return err == nil, err
}
