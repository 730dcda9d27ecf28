package objects

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"sync/atomic"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/link"
)

// shownBytes is the size from which a transfer counts as progress that people see.
const shownBytes = 1 << 20

// begin returns what counts the bytes of a transfer, and what ends it.
func (s *Store) begin(size int64) (advanceTo func(int64), finish func()) {
	if size < shownBytes {
		return func(int64) {}, func() {}
	}
	transfer := s.Link.Begin(size)
	return transfer.AdvanceTo, transfer.Finish
}

// Open opens an object, whose size is given if it is known. A stream that breaks is resumed. An open
// object holds up other requests, so read and close it without waiting on one.
func (s *Store) Open(ctx context.Context, name string, size int64) (io.ReadCloser, error) {
	release, err := s.Link.Reserve(ctx, s.requests, 1)
	if err != nil {
		return nil, err
	}
	d := &download{store: s, call: s.Link.NewCall(ctx), name: name, buffer: make([]byte, 64<<10), release: release}
	d.advanceTo, d.finish = s.begin(size)
	if err := d.open(); err != nil {
		_ = d.Close()
		return nil, err
	}
	return d, nil
}

type download struct {
	store           *Store
	call            *link.Call
	name            string
	advanceTo       func(int64)
	finish, release func()

	body   io.ReadCloser
	offset int64
	// A read that was given up may still write to buffer, so it is not the caller's.
	buffer, unread []byte
	err            error
}

func (d *download) open() (err error) {
	offset := d.offset
	d.body, err = try(d.store, d.call, func() (io.ReadCloser, error) { return d.store.backend.get(d.call.Ctx, d.name, offset) })
	return err
}

func (d *download) Read(p []byte) (int, error) {
	for len(d.unread) == 0 {
		if d.err != nil {
			return 0, d.err
		}
		d.err = d.receive()
	}
	n := copy(p, d.unread)
	d.unread = d.unread[n:]
	return n, nil
}

func (d *download) receive() error {
	body := d.body
	n, err := wait(d.store, d.call, func() (int, error) { return body.Read(d.buffer) })
	if n > 0 {
		d.unread, d.offset = d.buffer[:n], d.offset+int64(n)
		d.call.Stall.Advance(n)
		d.call.ResetRetries()
		d.advanceTo(d.offset)
	}
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	go body.Close()
	if err := d.store.awaitRetry(d.call, &passing{link.Failure{Text: "a download broke: " + err.Error()}}); err != nil {
		return err
	}
	return d.open()
}

func (d *download) Close() error {
	if d.release != nil {
		d.call.End()
		if d.body != nil {
			go d.body.Close()
		}
		d.finish()
		d.release()
		d.release, d.unread, d.err = nil, nil, fs.ErrClosed
	}
	return nil
}

// Put stores the size bytes that source gives. If source ends with an error, nothing is stored.
func (s *Store) Put(ctx context.Context, name string, size int64, source cas.Source) error {
	advanceTo, finish := s.begin(size)
	defer finish()
	_, err := request(ctx, s, func(k *link.Call) (any, error) {
		blob, err := source()
		if err != nil {
			return nil, err
		}
		defer blob.Close()
		body := &upload{from: blob, size: size, call: k, advanceTo: advanceTo}
		err = s.backend.put(k.Ctx, name, size, body)
		if failed := body.failed.Load(); failed != nil {
			return nil, *failed
		}
		return nil, err
	})
	return err
}

// An upload holds its last bytes back until the source has ended well, so that a server never has
// all of a blob that then fails its check.
type upload struct {
	from       io.Reader
	size, sent int64
	call       *link.Call
	advanceTo  func(int64)
	failed     atomic.Pointer[error]
}

func (u *upload) Read(p []byte) (int, error) {
	n, err := u.from.Read(p)
	u.sent += int64(n)
	u.call.Stall.Advance(n)
	u.advanceTo(u.sent)
	if u.sent == u.size && n > 0 {
		u.call.Sent(u.size)
		if err == nil {
			_, err = io.Copy(io.Discard, u.from)
		}
	}
	if err != nil && !errors.Is(err, io.EOF) {
		u.failed.Store(&err)
		return 0, err
	}
	return n, err
}
