package bucket

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/tq/tq/cas"
)

// packsAtOnce bounds the memory of the packs that are being fetched.
const packsAtOnce = 8

// open returns a blob's bytes, unchecked.
func (in *instance) open(ctx context.Context, digest cas.Digest) (io.ReadCloser, error) {
	if err := in.await(ctx, in.load); err != nil {
		return nil, err
	}
	in.mu.Lock()
	at, stored := in.index.blobs[digest]
	stored = stored && !in.gone[at.pack.name]
	data := in.pending.data[digest]
	in.mu.Unlock()
	switch {
	case data != nil:
		return cas.Bytes(data)()
	case !stored:
		return nil, fmt.Errorf("blob %s: %w", digest, cas.ErrNotFound)
	}
	blob, err := in.openAt(ctx, at, digest)
	if errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged) {
		in.mu.Lock()
		defer in.mu.Unlock()
		in.gone[at.pack.name] = true // so that this run writes its blobs again
	}
	return blob, err
}

func (in *instance) openAt(ctx context.Context, at place, digest cas.Digest) (io.ReadCloser, error) {
	store, name := in.bucket.objects, in.packs+"/"+at.pack.name
	if at.pack.alone() {
		return store.Open(ctx, name, digest.Size)
	}
	fetch := in.bucket.unpacked.once(name, func() ([]byte, error) {
		data, err := store.Read(store.Link.Lifetime, name, 2*maxPackBytes)
		if err != nil {
			return nil, err
		}
		if data, err = decoder().DecodeAll(data, nil); err != nil {
			return nil, fmt.Errorf("%s is %w: delete it", name, cas.ErrDamaged)
		}
		return data, nil
	})
	if err := store.Link.Await(ctx, fetch.done); err != nil {
		return nil, err
	}
	if fetch.err != nil {
		return nil, fetch.err
	}
	return io.NopCloser(io.NewSectionReader(fetch.content, at.offset, digest.Size)), nil
}

// unpacked keeps the packs that were read in a temporary file, so that each is fetched once, in any order of reads.
type unpacked struct {
	mu      sync.Mutex
	fetches map[string]*fetch
	slots   chan struct{}
	file    *os.File
	size    int64
}

// A fetch has its other fields set once done is closed.
type fetch struct {
	done    chan struct{}
	content io.ReaderAt
	err     error
}

// once starts to keep what read returns, unless that has been done for the name.
func (u *unpacked) once(name string, read func() ([]byte, error)) *fetch {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.fetches == nil {
		u.fetches, u.slots = map[string]*fetch{}, make(chan struct{}, packsAtOnce)
	}
	if known := u.fetches[name]; known != nil {
		return known
	}
	f := &fetch{done: make(chan struct{})}
	u.fetches[name] = f
	go func() {
		defer close(f.done)
		u.slots <- struct{}{}
		defer func() { <-u.slots }()
		var data []byte
		if data, f.err = read(); f.err == nil {
			f.content, f.err = u.keep(data)
		}
	}()
	return f
}

func (u *unpacked) keep(data []byte) (_ io.ReaderAt, err error) {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.file == nil {
		if u.file, err = os.CreateTemp("", "tq-packs-"); err != nil {
			return nil, err
		}
		_ = os.Remove(u.file.Name()) // so that a killed run leaves nothing, where the system allows that
	}
	content := io.NewSectionReader(u.file, u.size, int64(len(data)))
	_, err = u.file.WriteAt(data, u.size)
	u.size += int64(len(data))
	return content, err
}

func (u *unpacked) close() error {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.file == nil {
		return nil
	}
	defer os.Remove(u.file.Name())
	return u.file.Close()
}
