package server

import (
	"context"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tq/tq/cas/disk"
)

// A trimmer keeps the store under its limit in the background, and holds up the
// writers when they get an eighth of the limit ahead of it.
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

// finish saves what was used last. The next start makes up for an eviction that it cuts short.
func (t *trimmer) finish(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	t.trim(ctx, 0)
}

func (t *trimmer) wrote(ctx context.Context, size int64) {
	const perFile = 4096
	if lead := t.store.Limit() / 8; t.untrimmed.Add(size+perFile) > lead && lead > 0 {
		t.trim(ctx, lead)
	}
}

func (t *trimmer) trim(ctx context.Context, ifAhead int64) {
	t.mu.Lock()
	defer t.mu.Unlock()
	ahead := t.untrimmed.Load()
	if ahead < ifAhead {
		return
	}
	err := t.store.Trim(ctx)
	if ctx.Err() != nil {
		return
	}
	t.untrimmed.Add(-ahead)
	if err == nil {
		t.lastError = ""
	} else if err.Error() != t.lastError {
		t.lastError = err.Error()
		t.log.Error("cannot evict", "error", err)
	}
}
