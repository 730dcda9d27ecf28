package reuse

import (
	"context"
	"time"

	"github.com/tq/tq/internal/replay"
)

// Steps that start on a cold cache of a tool would each fill it with the same work. So a step that
// makes a call which an older step has made waits until that one has stopped working. Its tool
// then finds the rest in the cache. Only the younger ever waits, so two never wait for each other.

// pause is how long a step may go without such a call, and still count as working.
const pause = 300 * time.Millisecond

// A worker is one step's calls that only wait. The table's lock guards it.
type worker struct {
	age     int // lower for a step that made its first call earlier
	running int
	last    time.Time // when a call of its ended
	closed  bool
}

func (w *worker) working() bool { return !w.closed && (w.running > 0 || time.Since(w.last) < pause) }

func (t *Table) beginTurn(ctx context.Context, w *worker, key replay.Key) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if w.age == 0 {
		t.workers++
		w.age = t.workers
	}
	if t.firstBy == nil {
		t.firstBy = map[replay.Key]*worker{}
	}
	first := t.firstBy[key]
	if first == nil || first.age > w.age {
		first, t.firstBy[key] = w, w
	}
	for first != w && first.working() && ctx.Err() == nil {
		t.mu.Unlock()
		time.Sleep(pause / 10)
		t.mu.Lock()
	}
	w.running++
}

func (t *Table) endTurn(w *worker, closed bool) {
	t.mu.Lock()
	defer t.mu.Unlock()
	w.running, w.last, w.closed = w.running-1, time.Now(), w.closed || closed
}
