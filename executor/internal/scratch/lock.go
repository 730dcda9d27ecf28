package scratch

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/journal"
)

// Lock waits until no other run works in the checkout.
func Lock(ctx context.Context, root string, emit func(journal.Event)) (unlock func(), _ error) {
	if err := journal.Prepare(root); err != nil {
		return nil, err
	}
	for said := false; ; said = true {
		file, err := lockFile(InTq(root, "lock"), os.O_RDWR|os.O_CREATE)
		if err == nil {
			return func() { file.Close() }, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) {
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
	file, err := os.OpenFile(path, flag, 0o666)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		file.Close()
		return nil, err
	}
	return file, nil
}
