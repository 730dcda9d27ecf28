package main

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestFaultCheckoutsShareAStoreThatIsCollected(t *testing.T) {
	t.Parallel()
	collector := tqtest.New(t, nil)
	done := make(chan struct{})
	var collecting, running sync.WaitGroup
	collecting.Go(func() {
		for count := 1; ; count++ {
			select {
			case <-done:
				t.Logf("%d collections", count-1)
				return
			case <-time.After(tqtest.Size(time.Second, 50*time.Millisecond)):
			}
			size := []string{"1", "300KiB", "1MiB", "2MiB"}[count%4]
			if out, err := collector.Command(tqtest.Binary(t), "cas", "gc", "--size", size).CombinedOutput(); err != nil {
				t.Errorf("tq cas gc: %v: %s", err, out)
				return
			}
		}
	})
	for i := range tqtest.Size(2, 8) {
		running.Go(func() {
			t.Run(fmt.Sprint("checkout ", i), func(t *testing.T) {
				f := newFaultProject(t, t.TempDir())
				f.Env["TQ_CACHE_DIR"], f.Env["TQ_CACHE_SIZE"] = collector.Env["TQ_CACHE_DIR"], "1500KiB"
				f.Env["TQ_SANDBOX"], f.fault = []string{"", "in-place"}[i%2], "sharing the store"
				for range tqtest.Size(1, 20) {
					f.change()
					f.scribble()
					f.wantRight(f.Try("run"))
					f.wantTidy()
				}
			})
		})
	}
	running.Wait()
	close(done)
	collecting.Wait()
	collector.TQ(0, "cas", "verify")
}
