package storetest

import (
	"io"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
)

// Benchmark measures a store from open, with as many callers at once as a run has.
func Benchmark(b *testing.B, open func(b *testing.B) cas.Store) {
	for _, load := range []struct {
		name        string
		count, size int
	}{{"10000x1KiB", 10_000, 1 << 10}, {"1x256MiB", 1, 256 << 20}} {
		b.Run("Put/"+load.name, func(b *testing.B) {
			store := open(b)
			b.SetBytes(int64(load.count * load.size))
			for b.Loop() {
				b.StopTimer()
				blobs, digests := newBlobs(load.count, load.size)
				b.StartTimer()
				putAll(b, store, blobs, digests)
			}
		})
		b.Run("Get/"+load.name, func(b *testing.B) {
			store := open(b)
			blobs, digests := newBlobs(load.count, load.size)
			putAll(b, store, blobs, digests)
			b.SetBytes(int64(load.count * load.size))
			for b.Loop() {
				atOnce(b, load.count, func(i int) error {
					blob, err := store.Get(b.Context(), digests[i])
					if err != nil {
						return err
					}
					defer blob.Close()
					_, err = io.Copy(io.Discard, blob)
					return err
				})
			}
		})
	}
	b.Run("Missing/10000", func(b *testing.B) {
		store := open(b)
		blobs, digests := newBlobs(10_000, 32)
		putAll(b, store, blobs[:5000], digests)
		for b.Loop() {
			if missing, err := store.Missing(b.Context(), digests); err != nil || len(missing) != 5000 {
				b.Fatalf("%d are missing, want 5000: %v", len(missing), err)
			}
		}
	})
	b.Run("GetResult/1000", func(b *testing.B) {
		store := open(b)
		key := newKey(b, store)
		putResult(b, store, Instance, key, newResult(b, store))
		for b.Loop() {
			atOnce(b, 1000, func(int) error {
				_, err := store.GetResult(b.Context(), Instance, key)
				return err
			})
		}
	})
}

func newBlobs(count, size int) ([][]byte, []cas.Digest) {
	blobs, digests := make([][]byte, count), make([]cas.Digest, count)
	for i := range count {
		blobs[i], digests[i] = newBlob(size)
	}
	return blobs, digests
}

func putAll(b *testing.B, store cas.Store, blobs [][]byte, digests []cas.Digest) {
	atOnce(b, len(blobs), func(i int) error { return store.Put(b.Context(), digests[i], cas.Bytes(blobs[i])) })
}

func atOnce(b *testing.B, count int, do func(i int) error) {
	var group errgroup.Group
	group.SetLimit(256)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	if err := group.Wait(); err != nil {
		b.Fatal(err)
	}
}
