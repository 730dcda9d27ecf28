package remote

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/cas"
)

// maxBatchDelay is the longest that an entry waits for others to join its batch.
const maxBatchDelay = time.Millisecond

// A batchEntry is one caller's part of a batch.
type batchEntry struct {
	// size is what the entry adds to a message, in either direction.
	size int64

	digests    []cas.Digest // Missing: those asked for, and then those missing
	digest     cas.Digest   // Get and Put
	data       []byte
	compressed bool

	err  error
	done chan struct{}
}

func (e *batchEntry) finish(err error) {
	e.err = err
	close(e.done)
}

// A batcher groups entries into batches. If no batch is in flight, an entry is sent at once. Otherwise
// it is sent when its batch is full, when the last batch in flight returns, or after maxBatchDelay,
// whichever is first. So an entry never waits for a whole round trip of another.
type batcher struct {
	limit *atomic.Int64
	// send must call finish on every entry.
	send func([]*batchEntry)

	mu       sync.Mutex
	waiting  []*batchEntry
	size     int64
	inFlight int
	timer    *time.Timer
}

func (b *batcher) add(e *batchEntry) {
	e.done = make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size+e.size > b.limit.Load() {
		b.flush()
	}
	b.waiting, b.size = append(b.waiting, e), b.size+e.size
	switch {
	case b.inFlight == 0:
		b.flush()
	case len(b.waiting) == 1:
		b.timer = time.AfterFunc(maxBatchDelay, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.flush()
		})
	}
}

// flush sends the waiting entries. The caller holds b.mu.
func (b *batcher) flush() {
	if len(b.waiting) == 0 {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	batch := b.waiting
	b.waiting, b.size = nil, 0
	b.inFlight++
	go func() {
		b.send(batch)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.inFlight--
		if b.inFlight == 0 {
			b.flush()
		}
	}()
}
