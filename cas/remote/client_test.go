package remote_test

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
	"github.com/tq/tq/cas/internal/storetest"
	"github.com/tq/tq/cas/remote"
	"github.com/tq/tq/cas/server"
	"github.com/tq/tq/internal/remotetest"
	"github.com/tq/tq/internal/testenv"
)

// One size travels in a batch and the other in a stream.
const small, large = 10_000, 900_000

type env map[string]string

func (e env) get(name string) string { return e[name] }

// connect is patient unless told otherwise, as tests share a busy machine.
func connect(t testing.TB, options remote.Options) *remote.Client {
	t.Helper()
	if options.Getenv == nil {
		options.Getenv = env{}.get
	}
	options.StallTimeout = cmp.Or(options.StallTimeout, time.Minute)
	client, err := remote.New(options, storetest.Instance)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = client.Close() })
	return client
}

func startMock(t *testing.T, config remotetest.Config) (*remotetest.Server, *remote.Client) {
	mock := remotetest.Start(t, config)
	return mock, connect(t, remote.Options{Address: mock.Address})
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	rand.Read(data)
	return data
}

func put(ctx context.Context, client *remote.Client, data []byte) error {
	return client.Put(ctx, cas.Sum(data), cas.Bytes(data))
}

func get(ctx context.Context, client *remote.Client, want []byte) error {
	got, err := cas.ReadAll(ctx, client, cas.Sum(want))
	if err == nil && !bytes.Equal(got, want) {
		return errors.New("wrong bytes were handed out")
	}
	return err
}

func lookUp(ctx context.Context, client *remote.Client) error {
	_, err := client.GetResult(ctx, "trusted", cas.Key(cas.Sum([]byte("action"))))
	return err
}

func wantError(t *testing.T, got, want error) {
	t.Helper()
	if !errors.Is(got, want) {
		t.Fatalf("got the error %v, want %v", got, want)
	}
}

func atOnce(count, limit int, do func(i int) error) error {
	var group errgroup.Group
	group.SetLimit(limit)
	for i := range count {
		group.Go(func() error { return do(i) })
	}
	return group.Wait()
}

// connectReal reaches the server at TQ_TEST_REMOTE, with the usual variables for
// credentials, or else starts tq's own.
func connectReal(t testing.TB) *remote.Client {
	if address := os.Getenv("TQ_TEST_REMOTE"); address != "" {
		return connect(t, remote.Options{Address: address, Getenv: os.Getenv})
	}
	store, err := disk.Open(t.TempDir(), 10<<30)
	if err != nil {
		t.Fatal(err)
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	served := make(chan error)
	go func() { served <- server.Serve(t.Context(), listener, server.Config{Store: store}) }()
	t.Cleanup(func() {
		if err := <-served; err != nil {
			t.Error(err)
		}
	})
	return connect(t, remote.Options{Address: "grpc://" + listener.Addr().String()})
}

func TestConformance(t *testing.T) {
	storetest.Run(t, func(t *testing.T) cas.Store { return connectReal(t) })
}

func BenchmarkStore(b *testing.B) {
	storetest.Benchmark(b, func(b *testing.B) cas.Store { return connectReal(b) })
}

func TestConformanceWithoutCompressionAndWithTinyBatches(t *testing.T) {
	t.Parallel()
	storetest.Run(t, func(t *testing.T) cas.Store {
		_, client := startMock(t, remotetest.Config{Capabilities: func(c *repb.ServerCapabilities) {
			c.CacheCapabilities = &repb.CacheCapabilities{MaxBatchTotalSizeBytes: 2000}
		}})
		return client
	})
}

func TestNothingIsDialledUntilNeeded(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	wantError(t, get(t.Context(), client, nil), nil)
	wantError(t, lookUp(t.Context(), connect(t, remote.Options{Address: mock.Address})), cas.ErrNotFound)
	if n := mock.Calls(remotetest.Connect); n != 1 {
		t.Errorf("%d connections, want only that of the client that was used", n)
	}
}

func TestManyTinyBlobsUnderAMessageCap(t *testing.T) {
	t.Parallel()
	testenv.Slow(t)
	const count = 100_000
	mock, client := startMock(t, remotetest.Config{MaxMessageBytes: 4_000_000})
	ctx := t.Context()
	blob := func(i int) []byte { return []byte(strconv.Itoa(i)) }
	digests := make([]cas.Digest, count)
	for i := range digests {
		digests[i] = cas.Sum(blob(i))
	}
	if missing, err := client.Missing(ctx, digests); err != nil || len(missing) != count {
		t.Fatalf("%d are missing, want %d: %v", len(missing), count, err)
	}
	wantError(t, atOnce(count, 512, func(i int) error { return put(ctx, client, blob(i)) }), nil)
	wantError(t, atOnce(count/10, 512, func(i int) error { return get(ctx, client, blob(i*10)) }), nil)
	if n := len(mock.Blobs()); n != count {
		t.Errorf("%d blobs are stored, want %d", n, count)
	}
	if n := mock.Calls(); n > count/4 {
		t.Errorf("%d calls for %d blobs, want them batched", n, count)
	}
}

func TestBatchesShrinkToAnUnadvertisedCap(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{MaxMessageBytes: 300_000})
	digests := make([]cas.Digest, 20_000)
	for i := range digests {
		digests[i] = cas.Sum([]byte(strconv.Itoa(i)))
	}
	if missing, err := client.Missing(t.Context(), digests); err != nil || len(missing) != len(digests) {
		t.Errorf("%d are missing, want %d: %v", len(missing), len(digests), err)
	}
	blobs := make([][]byte, 50)
	for i := range blobs {
		blobs[i] = randomBytes(100_000)
	}
	for _, move := range []func(context.Context, *remote.Client, []byte) error{put, get} {
		client := connect(t, remote.Options{Address: mock.Address})
		wantError(t, atOnce(len(blobs), -1, func(i int) error { return move(t.Context(), client, blobs[i]) }), nil)
	}
}

// The server answers nothing until every caller has arrived, one after another.
func TestCallsDoNotWaitOutEachOthersRoundTrips(t *testing.T) {
	const callers = 40
	mock, client := startMock(t, remotetest.Config{})
	arrived, release := make(chan struct{}), make(chan struct{})
	mock.SetFaults(remotetest.Faults{Before: func(_ context.Context, method string) error {
		if method == "BatchReadBlobs" {
			arrived <- struct{}{}
			<-release
		}
		return nil
	}})
	var group errgroup.Group
	for range callers {
		data := randomBytes(100)
		mock.AddBlob(data)
		group.Go(func() error { return get(t.Context(), client, data) })
		<-arrived
	}
	close(release)
	wantError(t, group.Wait(), nil)
}

func TestLargeBlobThatTheServerHasIsNotSent(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	data := randomBytes(2 << 20)
	mock.AddBlob(data)
	wantError(t, put(t.Context(), client, data), nil)
	if n := mock.Calls("Write"); n != 0 {
		t.Errorf("%d writes, want none", n)
	}
}

func TestStreamsAreCompressed(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	mock.SetFaults(remotetest.Faults{CutAfter: 100_000})
	data := bytes.Repeat([]byte("compressible "), 500_000)
	wantError(t, put(t.Context(), client, data), nil)
	wantError(t, get(t.Context(), client, data), nil)
	if n := mock.Calls("Read", "Write"); n != 2 {
		t.Errorf("%d streams, want one each way, too short to be cut", n)
	}
}

func TestProgressEndsAtTheTotal(t *testing.T) {
	var last atomic.Value
	mock := remotetest.Start(t, remotetest.Config{})
	client := connect(t, remote.Options{Address: mock.Address, Progress: func(done, total int64) { last.Store(fmt.Sprint(done, "/", total)) }})
	data := randomBytes(large)
	for _, move := range []func(context.Context, *remote.Client, []byte) error{put, get} {
		last.Store("")
		wantError(t, move(t.Context(), client, data), nil)
		if got, want := last.Load(), fmt.Sprint(large, "/", large); got != want {
			t.Errorf("the last report is %q, want %q", got, want)
		}
	}
}

func TestCapabilitiesAreObeyed(t *testing.T) {
	_, client := startMock(t, remotetest.Config{Capabilities: func(c *repb.ServerCapabilities) {
		c.CacheCapabilities.DigestFunctions = []repb.DigestFunction_Value{repb.DigestFunction_MD5}
	}})
	wantError(t, put(t.Context(), client, randomBytes(small)), cas.ErrUnavailable)

	mock, client := startMock(t, remotetest.Config{Capabilities: func(c *repb.ServerCapabilities) {
		c.CacheCapabilities.MaxCasBlobSizeBytes = small
	}})
	if err := put(t.Context(), client, randomBytes(large)); err == nil || mock.Calls("Write") > 0 {
		t.Errorf("got %v after %d writes, want a refusal before any", err, mock.Calls("Write"))
	}
	wantError(t, put(t.Context(), client, randomBytes(small)), nil)
}

func TestClosedBlobsGiveBackTheirMemory(t *testing.T) {
	mock, client := startMock(t, remotetest.Config{})
	digest := mock.AddBlob(make([]byte, 12<<20))
	for range 6 {
		blob, err := client.Get(t.Context(), digest)
		wantError(t, err, nil)
		_, err = io.ReadFull(blob, make([]byte, 10))
		wantError(t, cmp.Or(err, blob.Close(), blob.Close()), nil)
		_, err = client.Get(t.Context(), cas.Digest{Size: 1 << 30})
		wantError(t, err, cas.ErrNotFound)
	}
}
