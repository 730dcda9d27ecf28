package session

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/dustin/go-humanize"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/remote"
)

// A Remote is a shared store.
type Remote interface {
	cas.Store
	// CanWrite reports whether this machine's credentials may write the results of an instance.
	CanWrite(ctx context.Context, instance string) (bool, error)
	Close() error
}

// OpenRemote returns the shared store at an address. It dials nothing. Every kind of remote is chosen here.
func OpenRemote(options remote.Options) (Remote, error) {
	client, err := remote.New(options)
	if err != nil {
		return nil, err
	}
	return client, nil
}

// OpenStore opens the disk store that TQ_CACHE_DIR and TQ_CACHE_SIZE describe.
func OpenStore(getenv func(string) string) (*disk.Store, error) {
	limit := uint64(10 << 30)
	if text := getenv("TQ_CACHE_SIZE"); text != "" {
		var err error
		if limit, err = humanize.ParseBytes(text); err != nil || int64(limit) <= 0 {
			return nil, fmt.Errorf("TQ_CACHE_SIZE=%q is not a size; write one such as 10GiB or 500MB", text)
		}
	}
	dir := getenv("TQ_CACHE_DIR")
	if dir == "" {
		caches, err := os.UserCacheDir()
		if err != nil {
			return nil, fmt.Errorf("no place for the store: %w; set TQ_CACHE_DIR", err)
		}
		dir = filepath.Join(caches, "tq")
	}
	return disk.Open(dir, int64(limit))
}
