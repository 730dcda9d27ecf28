package remote

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/cas"
)

// linger is the longest that an entry waits for company. It is short beside any
// round trip worth saving.
const linger = time.Millisecond

// An entry is one caller's part of a batch.
type entry struct {
	// size is what the entry adds to a message, in either direction.
	size int64

	digests []cas.Digest // Missing: those asked for, and then those missing
	digest  cas.Digest   // Get and Put
	data    []byte
	packed  bool // data is zstd

	err  error
	done chan struct{}
}

func (e *entry) finish(err error) {
	e.err = err
	close(e.done)
}

// A batcher gathers entries. With nothing in flight an entry leaves at once.
// Otherwise it leaves when its batch is full, when the last flight lands, or after
// linger, so no entry waits out another's round trip.
type batcher struct {
	limit *atomic.Int64
	// send finishes every entry.
	send func([]*entry)

	mu      sync.Mutex
	waiting []*entry
	size    int64
	flights int
	timer   *time.Timer
}

func (b *batcher) add(e *entry) {
	e.done = make(chan struct{})
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.size+e.size > b.limit.Load() {
		b.launch()
	}
	b.waiting, b.size = append(b.waiting, e), b.size+e.size
	switch {
	case b.flights == 0:
		b.launch()
	case len(b.waiting) == 1:
		b.timer = time.AfterFunc(linger, func() {
			b.mu.Lock()
			defer b.mu.Unlock()
			b.launch()
		})
	}
}

// launch needs b.mu.
func (b *batcher) launch() {
	if len(b.waiting) == 0 {
		return
	}
	if b.timer != nil {
		b.timer.Stop()
	}
	batch := b.waiting
	b.waiting, b.size = nil, 0
	b.flights++
	go func() {
		b.send(batch)
		b.mu.Lock()
		defer b.mu.Unlock()
		if b.flights--; b.flights == 0 {
			b.launch()
		}
	}()
}
