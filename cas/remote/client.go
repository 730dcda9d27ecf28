// Package remote is a client of the Remote Execution API v2: a cas.Store on any
// server that speaks it, and a way to run actions there.
//
// It guarantees that what it receives is verified and bounded, that no
// credential appears in an error, and that a server which is down or too slow
// costs one short wait: after that every call fails at once with ErrUnavailable.
//
// Call it from many goroutines. Small calls that meet travel in one batch, and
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

var (
	// ErrUnavailable means that the client has given up on the server for good.
	ErrUnavailable = errors.New("unavailable")
	// ErrDenied means that the server refused the caller's credentials, or their absence.
	ErrDenied = errors.New("denied")
)

const (
	maxMessageBytes = 32 << 20
	// The windows let one stream move 80 MB/s at 50 ms of round trip.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 16 << 20
	// Callers wait their turn for these, which is what bounds memory.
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
	// Progress, if set, hears how many bytes of the streamed blobs under way have
	// moved: ten times a second at most, and with done == total when the last
	// ends. Calls to it do not overlap, and it must not block.
	Progress func(done, total int64)
	// Patience is how long a call may go without progress. Zero means 5 s.
	Patience time.Duration
}

// A Client is a cas.Store on a server. It is safe for concurrent use.
type Client struct {
	address, instance string
	patience          time.Duration
	credentials       *credentialSource
	traffic           *traffic
	progress          progress

	conn       *grpc.ClientConn
	blobs      repb.ContentAddressableStorageClient
	results    repb.ActionCacheClient
	byteStream bytestream.ByteStreamClient

	// life ends, with the error for all later calls as its cause, when the client gives up.
	life context.Context
	end  context.CancelCauseFunc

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
		patience:       cmp.Or(options.Patience, 5*time.Second),
		traffic:        &traffic{},
		progress:       progress{report: options.Progress},
		batchMemory:    semaphore.NewWeighted(batchMemoryBytes),
		downloadMemory: semaphore.NewWeighted(streamMemoryBytes),
		uploadMemory:   semaphore.NewWeighted(streamMemoryBytes),
		codec:          newCodec(),
	}
	if c.credentials, err = newCredentialSource(server, getenv, c.patience); err != nil {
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
			MinConnectTimeout: 2 * c.patience,
		}))
	if err != nil {
		return nil, fmt.Errorf("remote %s: %w", c.address, err)
	}
	c.blobs = repb.NewContentAddressableStorageClient(c.conn)
	c.results = repb.NewActionCacheClient(c.conn)
	c.byteStream = bytestream.NewByteStreamClient(c.conn)
	c.life, c.end = context.WithCancelCause(context.Background())
	c.batchBytes.Store(maxBatchBytes)
	c.finds = batcher{limit: &c.batchBytes, send: c.sender(c.findBatch)}
	c.gets = batcher{limit: &c.batchBytes, send: c.sender(c.getBatch)}
	c.puts = batcher{limit: &c.batchBytes, send: c.sender(c.putBatch)}
	return c, nil
}

// Close ends the connection and all calls under way.
func (c *Client) Close() error {
	_ = c.giveUp("the client is closed")
	return c.conn.Close()
}

// giveUp fails every call, now and later, and returns the error that they get.
func (c *Client) giveUp(why string) error {
	c.end(fmt.Errorf("remote %s is %w: %s", c.address, ErrUnavailable, why))
	return context.Cause(c.life)
}

// stopped returns why no call should go on under ctx, or nil.
func (c *Client) stopped(ctx context.Context) error {
	return cmp.Or(context.Cause(c.life), ctx.Err())
}

// await waits for done, unless ctx ends or the client gives up.
func (c *Client) await(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
	case <-c.life.Done():
	}
	return c.stopped(ctx)
}

// bind returns a context that also ends when the client gives up.
func (c *Client) bind(ctx context.Context) (context.Context, func()) {
	ctx, cancel := context.WithCancel(ctx)
	unhook := context.AfterFunc(c.life, cancel)
	return ctx, func() { unhook(); cancel() }
}

// reserve waits until memory has room for size bytes.
func (c *Client) reserve(ctx context.Context, memory *semaphore.Weighted, size int64) (release func(), err error) {
	if !memory.TryAcquire(size) {
		bound, cancel := c.bind(ctx)
		defer cancel()
		if memory.Acquire(bound, size) != nil {
			return nil, c.stopped(ctx)
		}
	}
	return func() { memory.Release(size) }, nil
}
