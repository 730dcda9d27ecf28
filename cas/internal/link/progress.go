package link

import (
	"sync"
	"time"
)

const progressInterval = 100 * time.Millisecond

// progress sums the streamed transfers. The sums restart whenever none is active.
type progress struct {
	report func(done, total int64) // or nil

	mu          sync.Mutex
	active      int
	done, total int64
	reported    time.Time
}

// A Transfer is one blob's share of progress.
type Transfer struct {
	progress      *progress
	size, reached int64
}

// Begin adds a blob to the progress.
func (l *Link) Begin(size int64) *Transfer {
	p := &l.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.active++
	if p.active == 1 {
		p.done, p.total, p.reported = 0, 0, time.Now()
	}
	p.total += size
	return &Transfer{progress: p, size: size}
}

// AdvanceTo records the offset reached. Progress never decreases, even if an upload starts over.
func (t *Transfer) AdvanceTo(offset int64) {
	p := t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	gain := max(min(offset, t.size)-t.reached, 0)
	t.reached += gain
	p.done += gain
	if p.report != nil && time.Since(p.reported) >= progressInterval {
		p.reported = time.Now()
		p.report(p.done, p.total)
	}
}

// Finish counts the whole blob as done, even if it failed.
func (t *Transfer) Finish() {
	p := t.progress
	p.mu.Lock()
	defer p.mu.Unlock()
	p.done += t.size - t.reached
	p.active--
	if p.active == 0 && p.report != nil {
		p.report(p.done, p.total)
	}
}
