// Package server offers a disk store as a cache of the Remote Execution API v2:
// the CAS, action cache, ByteStream and capabilities services, and gRPC health.
//
// It acknowledges only bytes that match their digest, never completes a read of
// any that do not, and returns a result only while all the blobs that it names
// exist. Blobs of any size are streamed. Results are kept apart by instance
// name, and blobs are shared by all instances.
package server

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"log/slog"
	"net"
	"runtime"
	"sync"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/semaphore"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/tq/tq/cas/disk"
)

const (
	// maxMessage is gRPC's default limit, which clients also apply to responses.
	maxMessage = 4 << 20
	// streamWindow is what one upload may have in flight, and so in memory.
	streamWindow = 1 << 20
)

// Config says how to serve. Only Store is required.
type Config struct {
	// Store is kept under its limit for as long as Serve runs.
	Store *disk.Store
	// Authorize is asked about every call but health checks. Without it, anyone may do anything.
	Authorize Authorizer
	TLS       *tls.Config
	Logger    *slog.Logger
	Metrics   prometheus.Registerer
	// Grace is how long calls in flight may take to end when the server stops.
	Grace time.Duration
}

// Serve answers on listener until ctx ends, and then returns nil once the calls
// in flight have ended. It closes listener.
func Serve(ctx context.Context, listener net.Listener, config Config) error {
	defer listener.Close()
	if config.Store == nil {
		return errors.New("a server needs a store")
	}
	s := &service{
		store:      config.Store,
		authorizer: config.Authorize,
		log:        cmp.Or(config.Logger, slog.New(slog.DiscardHandler)),
		codecs:     newCodecs(),
		treeMemory: semaphore.NewWeighted(maxTreeMemory),
	}
	var err error
	if s.metrics, err = newMetrics(config.Metrics, config.Store); err != nil {
		return err
	}
	s.trimmer = &trimmer{store: s.store, log: s.log}

	server := grpc.NewServer(s.options(config.TLS)...)
	repb.RegisterCapabilitiesServer(server, s)
	repb.RegisterContentAddressableStorageServer(server, s)
	repb.RegisterActionCacheServer(server, s)
	bytestream.RegisterByteStreamServer(server, s)
	status := health.NewServer()
	grpc_health_v1.RegisterHealthServer(server, status)

	ctx, stop := context.WithCancel(ctx)
	var background sync.WaitGroup
	defer background.Wait()
	defer stop()
	background.Go(func() { s.trimmer.run(ctx) })
	background.Go(func() {
		<-ctx.Done()
		status.Shutdown()
		defer time.AfterFunc(config.Grace, server.Stop).Stop()
		server.GracefulStop()
		s.trimmer.finish(context.WithoutCancel(ctx))
	})
	if err := server.Serve(listener); !errors.Is(err, grpc.ErrServerStopped) {
		return err
	}
	return nil
}

type service struct {
	repb.UnimplementedCapabilitiesServer
	repb.UnimplementedContentAddressableStorageServer
	repb.UnimplementedActionCacheServer

	store      *disk.Store
	authorizer Authorizer
	log        *slog.Logger
	metrics    *metrics
	codecs     *codecs
	trimmer    *trimmer
	treeMemory *semaphore.Weighted // bytes of trees being decoded
}

func (s *service) options(tlsConfig *tls.Config) []grpc.ServerOption {
	options := []grpc.ServerOption{
		grpc.UnaryInterceptor(s.observeUnary),
		grpc.StreamInterceptor(s.observeStream),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.MaxConcurrentStreams(512),
		grpc.StaticStreamWindowSize(streamWindow),
		grpc.StaticConnWindowSize(16 * streamWindow),
		// A pool of workers avoids growing a new goroutine's stack for each call.
		grpc.NumStreamWorkers(uint32(8 * runtime.GOMAXPROCS(0))),
		grpc.WaitForHandlers(true),
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 30 * time.Second}),
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Second, PermitWithoutStream: true}),
	}
	if tlsConfig != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(tlsConfig)))
	}
	return options
}
