// Package remote is a client of the Remote Execution API v2: a cas.Store on any
// server that speaks it, and a way to run actions there.
//
// It guarantees that what it receives is verified and bounded, and that no
// credential appears in an error.
//
// Call it from many goroutines. Concurrent small calls are sent in one batch, and
// large blobs are streamed, in memory that does not grow with their size or number.
package remote

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/google/uuid"
	"golang.org/x/sync/semaphore"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/internal/auth"
	"github.com/tq/tq/cas/internal/instances"
	"github.com/tq/tq/cas/internal/link"
)

const (
	maxMessageBytes = 32 << 20
	// The windows let one stream move 80 MB/s at 50 ms of round trip.
	streamWindowBytes     = 4 << 20
	connectionWindowBytes = 16 << 20
	// Callers block until their blob fits in these budgets, which bounds the client's memory.
	batchMemoryBytes  = 16 << 20
	streamMemoryBytes = 48 << 20
)

// Options says how to reach a server. Its address is grpc://HOST:PORT or grpcs://HOST[:PORT]. With a
// path after that, the server is sent the path in place of every instance name.
type Options = link.Options

// A Client is a cas.Store on a server, with the blobs of one instance. It is safe for concurrent use.
type Client struct {
	*connection
	instance string

	sentEmptyBlob atomic.Bool
	finds, gets   batcher
	puts          batcher
}

// A connection is what the clients of all instances share.
type connection struct {
	link          *link.Link
	credentials   *auth.Source
	toolInfo      metadata.MD
	fixedInstance string

	conn       *grpc.ClientConn
	blobs      repb.ContentAddressableStorageClient
	results    repb.ActionCacheClient
	byteStream bytestream.ByteStreamClient

	clients        sync.Map // instance name to *Client
	capabilities   sync.Map // instance name to *capabilities
	batchBytes     atomic.Int64
	probes         atomic.Int64
	batchMemory    *semaphore.Weighted
	downloadMemory *semaphore.Weighted
	uploadMemory   *semaphore.Weighted
	codec          *codec
}

// New checks options and the settings in the environment, and returns a client with the blobs of
// an instance. It dials nothing: the first call does.
func New(options Options, instance string) (*Client, error) {
	getenv := options.Getenv
	if getenv == nil {
		getenv = os.Getenv
	}
	server, err := parseAddress(options.Address)
	if err = cmp.Or(err, instances.Check(instance)); err != nil {
		return nil, err
	}
	toolInfo, err := proto.Marshal(&repb.RequestMetadata{ToolDetails: &repb.ToolDetails{ToolName: "tq"}, ToolInvocationId: uuid.NewString()})
	if err != nil {
		return nil, err
	}
	c := &connection{
		link:           link.New(options),
		toolInfo:       metadata.Pairs("build.bazel.remote.execution.v2.requestmetadata-bin", string(toolInfo)),
		fixedInstance:  server.instance,
		batchMemory:    semaphore.NewWeighted(batchMemoryBytes),
		downloadMemory: semaphore.NewWeighted(streamMemoryBytes),
		uploadMemory:   semaphore.NewWeighted(streamMemoryBytes),
		codec:          newCodec(),
	}
	transport, err := newTransport(server.url, getenv, c.link)
	if err != nil {
		return nil, err
	}
	if c.credentials, err = auth.NewSource(server.url, getenv, c.link.StallTimeout); err != nil {
		return nil, err
	}
	c.conn, err = grpc.NewClient("dns:///"+server.hostPort,
		grpc.WithTransportCredentials(transport),
		grpc.WithUserAgent("tq"),
		grpc.WithDisableServiceConfig(),
		grpc.WithStaticStreamWindowSize(streamWindowBytes),
		grpc.WithStaticConnWindowSize(connectionWindowBytes),
		grpc.WithMaxHeaderListSize(1<<20),
		grpc.WithDefaultCallOptions(grpc.MaxCallRecvMsgSize(maxMessageBytes)),
		grpc.WithConnectParams(grpc.ConnectParams{
			Backoff:           backoff.Config{BaseDelay: link.FirstRetryDelay, Multiplier: 1.5, Jitter: 0.2, MaxDelay: time.Second},
			MinConnectTimeout: 2 * c.link.StallTimeout,
		}))
	if err != nil {
		return nil, fmt.Errorf("remote %s: %w", c.link.Address, err)
	}
	c.blobs = repb.NewContentAddressableStorageClient(c.conn)
	c.results = repb.NewActionCacheClient(c.conn)
	c.byteStream = bytestream.NewByteStreamClient(c.conn)
	c.batchBytes.Store(maxBatchBytes)
	return c.client(instance), nil
}

// named returns the name by which the server knows an instance.
func (c *connection) named(instance string) string { return cmp.Or(c.fixedInstance, instance) }

func (c *connection) client(instance string) *Client {
	instance = c.named(instance)
	known, ok := c.clients.Load(instance)
	if !ok {
		k := &Client{connection: c, instance: instance}
		k.finds = batcher{limit: &c.batchBytes, send: k.retrying(k.findBatch)}
		k.gets = batcher{limit: &c.batchBytes, send: k.retrying(k.getBatch)}
		k.puts = batcher{limit: &c.batchBytes, send: k.retrying(k.putBatch)}
		known, _ = c.clients.LoadOrStore(instance, k)
	}
	return known.(*Client)
}

// In returns a client with the blobs of another instance, on the same connection.
func (c *Client) In(instance string) cas.Store { return c.client(instance) }

// Flush has nothing to do, since every put waits for the server's answer.
func (c *Client) Flush(context.Context) error { return nil }

// Close ends the connection and all calls under way.
func (c *Client) Close() error {
	_ = c.link.GiveUp("the client is closed")
	return c.conn.Close()
}
