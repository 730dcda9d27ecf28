package server

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/cas/disk"
)

// A trimmer keeps the store under its limit in the background. If more than an eighth of the limit has
// been written since the last trim, writers wait for one.
type trimmer struct {
	store     *disk.Store
	log       *slog.Logger
	untrimmed atomic.Int64

	mu        sync.Mutex
	lastError string
}

func (t *trimmer) run(ctx context.Context) {
	// The last server here may have been killed, with bytes uncounted and files half written.
	if limit := t.store.Limit(); limit > 0 {
		if _, err := t.store.Collect(ctx, limit); err != nil && ctx.Err() == nil {
			t.log.Error("cannot evict", "error", err)
		}
	}
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
			t.trim(ctx, 0)
		}
	}
}

// finish saves the latest uses at shutdown. If it times out while evicting, the next start goes on.
func (t *trimmer) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	t.trim(ctx, 0)
}

func (t *trimmer) recordWrite(ctx context.Context, size int64) {
	const perFile = 4096
	if maxBacklog := t.store.Limit() / 8; t.untrimmed.Add(size+perFile) > maxBacklog && maxBacklog > 0 {
		t.trim(ctx, maxBacklog)
	}
}

func (t *trimmer) trim(ctx context.Context, minBacklog int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	backlog := t.untrimmed.Load()
	if backlog < minBacklog {
		return
	}
	err := t.store.Trim(ctx)
	if ctx.Err() != nil {
		return
	}
	t.untrimmed.Add(-backlog)
	if err == nil {
		t.lastError = ""
	} else if err.Error() != t.lastError {
		t.lastError = err.Error()
		t.log.Error("cannot evict", "error", err)
	}
}
