package servecmd

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/internal/testenv"
)

// obtained is all the memory that the server has had from the system, so it never falls.
const obtained = "go_memstats_sys_bytes"

func full() bool { return os.Getenv("TQ_TEST_FAULTS") == "full" }

// newBlob makes bytes that no other seed gives, without holding them.
func newBlob(seed uint64, size int64) (cas.Digest, cas.Source) {
	open := func() io.Reader {
		var key [32]byte
		copy(key[:], fmt.Sprint(seed))
		return io.LimitReader(rand.NewChaCha8(key), size)
	}
	digest, _ := cas.SumReader(open())
	return digest, func() (io.ReadCloser, error) { return io.NopCloser(open()), nil }
}

// fetch fails unless store has digest's very bytes.
func fetch(ctx context.Context, store cas.Store, digest cas.Digest) error {
	blob, err := store.Get(ctx, digest)
	if err != nil {
		return err
	}
	defer blob.Close()
	_, err = io.Copy(io.Discard, cas.Verify(blob, digest))
	return err
}

// A writer replaces one result over and over, each time with a new blob.
type writer struct {
	key         cas.Key
	random      *rand.Rand
	sent, acked int32 // versions, which the results carry as exit codes
	blobs       []cas.Digest
}

func newWriter(seed int) *writer {
	return &writer{key: cas.Key(cas.Sum(fmt.Append(nil, seed))), random: rand.New(rand.NewPCG(1, uint64(seed)))}
}

func (w *writer) write(ctx context.Context, store cas.Store, usualSize int64, oneLargeIn int) (cas.Digest, error) {
	size := 16 + w.random.Int64N(usualSize)
	if w.random.IntN(oneLargeIn) == 0 {
		size += 2 << 20 // streamed
	}
	digest, source := newBlob(w.random.Uint64(), size)
	if err := store.Put(ctx, digest, source); err != nil {
		return cas.Digest{}, err
	}
	w.sent++
	err := store.PutResult(ctx, "trusted", w.key, &repb.ActionResult{ExitCode: w.sent, StdoutDigest: digest.Proto()})
	if err == nil {
		w.acked = w.sent
	}
	return digest, err
}

// check asks for all that was acknowledged since it was last called.
func (w *writer) check(ctx context.Context, store cas.Store) error {
	for ; len(w.blobs) > 0; w.blobs = w.blobs[1:] {
		if err := fetch(ctx, store, w.blobs[0]); err != nil {
			return err
		}
	}
	result, err := store.GetResult(ctx, "trusted", w.key)
	if w.acked == 0 && errors.Is(err, cas.ErrNotFound) {
		return nil
	}
	if err == nil && (result.GetExitCode() < w.acked || result.GetExitCode() > w.sent) {
		return fmt.Errorf("version %d came back, after %d was acknowledged and %d sent", result.GetExitCode(), w.acked, w.sent)
	}
	return err
}

func TestFaultKilledUnderLoad(t *testing.T) {
	kills := 4
	if full() {
		kills = 100
	}
	dir, random := t.TempDir(), rand.New(rand.NewPCG(2, 0))
	var writers []*writer
	for seed := range 8 {
		writers = append(writers, newWriter(seed))
	}
	for kill := 0; ; kill++ {
		p := startServer(t, dir)
		client := p.client(t, nil)
		for _, w := range writers {
			must(t, w.check(t.Context(), client))
		}
		if kill == kills {
			must(t, p.end(syscall.SIGTERM))
			break
		}
		ctx, cancel := context.WithCancel(t.Context())
		var load sync.WaitGroup
		var left atomic.Int64
		left.Store(5 + random.Int64N(60))
		for _, w := range writers {
			load.Go(func() {
				for ctx.Err() == nil {
					digest, err := w.write(ctx, client, 100_000, 10)
					if digest != (cas.Digest{}) {
						w.blobs = append(w.blobs, digest)
					}
					if err != nil && left.Load() > 0 {
						t.Error(err)
					}
					if left.Add(-1) == 0 {
						_ = p.end(syscall.SIGKILL) // its error says only that it was killed
						cancel()
					}
				}
			})
		}
		load.Wait()
		cancel()
		client.Close()
	}
	store, err := disk.Open(dir, 0)
	must(t, err)
	if report, err := store.Verify(t.Context(), false); err != nil || len(report.Damaged) > 0 || report.Blobs < 4*kills {
		t.Errorf("%+v, %v", report, err)
	}
	if left, _ := os.ReadDir(filepath.Join(dir, "tmp")); len(left) > 0 {
		t.Errorf("half-written files are left: %v", left)
	}
}

func TestFaultManyClientsAtTheLimit(t *testing.T) {
	testenv.Slow(t)
	const clients, limit = 200, 8 << 20
	dir := t.TempDir()
	p := startServer(t, dir, "--size", fmt.Sprint(limit), "--log-level", "warn")
	var writers []*writer
	var stores []cas.Store
	for seed := range clients {
		writers, stores = append(writers, newWriter(seed)), append(stores, p.client(t, nil))
	}
	var hits atomic.Int64
	load := func(rounds int, long time.Duration) (memory float64) {
		var group errgroup.Group
		end := time.Now().Add(long)
		for i, w := range writers {
			group.Go(func() error {
				for round := 0; round < rounds || full() && time.Now().Before(end); round++ {
					digest, err := w.write(t.Context(), stores[i], 30_000, 400)
					if err != nil {
						return err
					}
					if err := errors.Join(w.check(t.Context(), stores[i]), fetch(t.Context(), stores[i], digest)); err == nil {
						hits.Add(1)
					} else if !errors.Is(err, cas.ErrNotFound) || errors.Is(err, cas.ErrDamaged) {
						return err
					}
				}
				return nil
			})
		}
		must(t, group.Wait())
		return p.metric(t, obtained)
	}
	held := func() float64 { return p.metric(t, "go_goroutines") + p.metric(t, "process_open_fds") }
	warm := load(1, time.Minute)
	heldWarm := held()
	later := load(3, 4*time.Minute)
	if heldLater := held(); heldLater > heldWarm+clients {
		t.Errorf("goroutines and open files grew from %v to %v", heldWarm, heldLater)
	}
	t.Logf("%.0f MiB once warm, %.0f MiB later; %d hits", warm/(1<<20), later/(1<<20), hits.Load())
	if later > 1.25*warm+48<<20 || hits.Load() == 0 {
		t.Error("the server's memory grew, or it kept nothing")
	}
	for _, store := range stores {
		store.(io.Closer).Close()
	}
	must(t, p.end(syscall.SIGTERM))
	store, err := disk.Open(dir, 0)
	must(t, err)
	if stats, err := store.Stats(t.Context()); err != nil || stats.Bytes > limit || stats.Bytes < limit/2 {
		t.Errorf("%+v, %v", stats, err)
	}
}

func TestFaultBlobLargerThanMemory(t *testing.T) {
	testenv.Slow(t)
	size, most := int64(96<<20), float64(64<<20)
	if full() {
		size, most = 2<<30, 200<<20
	}
	p := startServer(t, t.TempDir())
	client := p.client(t, nil)
	digest, source := newBlob(1, size)
	must(t, client.Put(t.Context(), digest, source))
	must(t, fetch(t.Context(), client, digest))
	memory := p.metric(t, obtained)
	t.Logf("%.0f MiB of memory for a blob of %d MiB", memory/(1<<20), size>>20)
	if memory > most {
		t.Error("that is too much")
	}
}
