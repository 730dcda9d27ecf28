package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/fsutil"
)

// Lock waits until no other run works in the checkout.
func Lock(ctx context.Context, root string, emit func(journal.Event)) (unlock func(), _ error) {
	if err := journal.Prepare(root); err != nil {
		return nil, err
	}
	for said := false; ; said = true {
		file, err := lockFile(InTq(root, "lock"), os.O_RDWR|os.O_CREATE)
		if err == nil {
			return func() { fsutil.Unlock(file) }, nil
		}
		if !errors.Is(err, fsutil.ErrLocked) {
			return nil, fmt.Errorf("cannot lock the checkout: %w", err)
		}
		if !said {
			emit(journal.Waiting{Reason: "another tq run is working in this checkout"})
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(25 * time.Millisecond):
		}
	}
}

func lockFile(path string, flag int) (*os.File, error) {
	return fsutil.OpenLocked(path, flag, fsutil.Exclusive|fsutil.NoWait)
}
