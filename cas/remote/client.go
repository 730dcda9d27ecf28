// Package remote is a client of the Remote Execution API v2: a cas.Store on any
// server that speaks it, and a way to run actions there.
//
// It guarantees that what it receives is verified and bounded, that no
// credential appears in an error, and that a server which is down or too slow
// costs one short wait: after that every call fails at once with ErrUnavailable.
//
// Call it from many goroutines. Concurrent small calls are sent in one batch, and
// large blobs are streamed, in memory that does not grow with their size or number.
package remote

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"golang.org/x/sync/semaphore"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/instances"
)

// ErrUnavailable means that the client has given up on the server for good.
var ErrUnavailable = errors.New("unavailable")

const (
	maxMessageBytes = 32 << 20
	// The windows let one stream move 80 MB/s at 50 ms of round trip.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 16 << 20
	// Callers block until their blob fits in these budgets, which bounds the client's memory.
	batchMemoryBytes  = 16 << 20
	streamMemoryBytes = 48 << 20
)

// Options says how to reach a server.
type Options struct {
	// Address is grpc://HOST:PORT or grpcs://HOST[:PORT].
	Address string
	// Instance is the instance name for blobs and capabilities.
	Instance string
	// Getenv supplies TQ_TOKEN, TQ_REMOTE_HEADERS, TQ_CREDENTIAL_HELPER,
	// TQ_REMOTE_CA, TQ_REMOTE_CERT, TQ_REMOTE_KEY, TQ_REMOTE_INSECURE,
	// TQ_OIDC_AUDIENCE and the variables of GitHub Actions. Nil means os.Getenv.
	Getenv func(string) string
	// Progress, if set, is told how many bytes of the blobs being streamed have been transferred. It
	// is called at most ten times a second, and with done == total when the last one ends. Calls do
	// not overlap, and must not block.
	Progress func(done, total int64)
	// StallTimeout is how long a call may go without progress. Zero means 5 s.
	StallTimeout time.Duration
}

// A Client is a cas.Store on a server. It is safe for concurrent use.
type Client struct {
	address, instance string
	stallTimeout      time.Duration
	credentials       *credentialSource
	traffic           *traffic
	progress          progress

	conn       *grpc.ClientConn
	blobs      repb.ContentAddressableStorageClient
	results    repb.ActionCacheClient
	byteStream bytestream.ByteStreamClient

	// lifetime is cancelled when the client gives up. Its cause is the error for all later calls.
	lifetime context.Context
	cancel   context.CancelCauseFunc

	capabilities   sync.Map // instance name to *capabilities
	batchBytes     atomic.Int64
	probes         atomic.Int64
	sentEmptyBlob  atomic.Bool
	finds, gets    batcher
	puts           batcher
	batchMemory    *semaphore.Weighted
	downloadMemory *semaphore.Weighted
	uploadMemory   *semaphore.Weighted
	codec          *codec
}

var _ cas.Store = (*Client)(nil)

// New checks options and the settings in the environment. It dials nothing: the
// first call does.
func New(options Options) (*Client, error) {
	getenv := options.Getenv
	if getenv == nil {
		getenv = os.Getenv
	}
	server, err := parseAddress(options.Address)
	if err != nil {
		return nil, err
	}
	if err := instances.Check(options.Instance); err != nil {
		return nil, err
	}
	transport, err := transportCredentials(server, getenv)
	if err != nil {
		return nil, err
	}
	c := &Client{
		address:        options.Address,
		instance:       options.Instance,
		stallTimeout:   cmp.Or(options.StallTimeout, 5*time.Second),
		traffic:        &traffic{},
		progress:       progress{report: options.Progress},
		batchMemory:    semaphore.NewWeighted(batchMemoryBytes),
		downloadMemory: semaphore.NewWeighted(streamMemoryBytes),
		uploadMemory:   semaphore.NewWeighted(streamMemoryBytes),
		codec:          newCodec(),
	}
	if c.credentials, err = newCredentialSource(server, getenv, c.stallTimeout); err != nil {
		return nil, err
	}
	c.conn, err = grpc.NewClient("dns:///"+server.hostPort,
		grpc.WithTransportCredentials(meteredTransport{transport, c.traffic}),
		grpc.WithUserAgent("tq"),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithMaxHeaderListSize(1<<20),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: firstRetryDelay, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 2 * c.stallTimeout,
		}))
	if err != nil {
		return nil, fmt.Errorf("remote %s: %w", c.address, err)
	}
	c.blobs = repb.NewContentAddressableStorageClient(c.conn)
	c.results = repb.NewActionCacheClient(c.conn)
	c.byteStream = bytestream.NewByteStreamClient(c.conn)
	c.lifetime, c.cancel = context.WithCancelCause(context.Background())
	c.batchBytes.Store(maxBatchBytes)
	c.finds = batcher{limit: &c.batchBytes, send: c.retrying(c.findBatch)}
	c.gets = batcher{limit: &c.batchBytes, send: c.retrying(c.getBatch)}
	c.puts = batcher{limit: &c.batchBytes, send: c.retrying(c.putBatch)}
	return c, nil
}

// Close ends the connection and all calls under way.
func (c *Client) Close() error {
	_ = c.giveUp("the client is closed")
	return c.conn.Close()
}

// giveUp fails every call, now and later, and returns the error that they get.
func (c *Client) giveUp(why string) error {
	c.cancel(fmt.Errorf("remote %s is %w: %s", c.address, ErrUnavailable, why))
	return context.Cause(c.lifetime)
}

// stopped returns an error if the client has given up or ctx has ended.
func (c *Client) stopped(ctx context.Context) error {
	return cmp.Or(context.Cause(c.lifetime), ctx.Err())
}

// await waits for done, unless ctx ends or the client gives up.
func (c *Client) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	case <-c.lifetime.Done():
	}
	return c.stopped(ctx)
}

// withLifetime returns a context that also ends when the client gives up.
func (c *Client) withLifetime(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(c.lifetime, cancel)
	return ctx, func() { stop(); cancel() }
}

// reserve waits until memory has room for size bytes.
func (c *Client) reserve(ctx context.Context, memory *semaphore.Weighted, size int64) (release func(), err error) {
	if !memory.TryAcquire(size) {
		bound, cancel := c.withLifetime(ctx)
		defer cancel()
		if memory.Acquire(bound, size) != nil {
			return nil, c.stopped(ctx)
		}
	}
	return func() { memory.Release(size) }, nil
}
