package remote

import (
	"sync"
	"time"
)

const progressInterval = 100 * time.Millisecond

// progress sums the streamed transfers since there last was none.
type progress struct {
	report func(done, total int64) // or nil

	mu          sync.Mutex
	active      int
	done, total int64
	reported    time.Time
}

// A transfer is one blob's share of progress.
type transfer struct {
	*progress
	size, reached int64
}

func (p *progress) begin(size int64) *transfer {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.active++; p.active == 1 {
		p.done, p.total, p.reported = 0, 0, time.Now()
	}
	p.total += size
	return &transfer{progress: p, size: size}
}

// reach never goes back, though an upload may start over.
func (t *transfer) reach(offset int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	gain := max(min(offset, t.size)-t.reached, 0)
	t.reached += gain
	t.done += gain
	if t.report != nil && time.Since(t.reported) >= progressInterval {
		t.reported = time.Now()
		t.report(t.done, t.total)
	}
}

// finish counts the whole blob as done, even if it failed.
func (t *transfer) finish() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.done += t.size - t.reached
	if t.active--; t.active == 0 && t.report != nil {
		t.report(t.done, t.total)
	}
}
