// Package parallel spreads work on many files over the processors.
package parallel

import (
	"runtime"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
)

// share is how many items make a goroutine worth its start. Neighbours stay together, as they tend to share a folder.
const share = 64

// Each calls do for the numbers below count, and stops at the first error.
func Each(count int, do func(i int) error) error {
	var next atomic.Int64
	work := func() error {
		for from := int(next.Add(share)) - share; from < count; from = int(next.Add(share)) - share {
			for i := from; i < min(from+share, count); i++ {
				if err := do(i); err != nil {
					next.Store(int64(count))
					return err
				}
			}
		}
		return nil
	}
	if count <= share {
		return work()
	}
	var group errgroup.Group
	for range min(runtime.GOMAXPROCS(0), 8, (count+share-1)/share) {
		group.Go(work)
	}
	return group.Wait()
}
