package server

import (
	"context"
	"errors"
	"log/slog"
	"path"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/cas/disk"
)

type metrics struct {
	calls                   *prometheus.CounterVec
	seconds                 *prometheus.HistogramVec
	hit, miss, incomplete   prometheus.Counter
	bytesRead, bytesWritten prometheus.Counter
	damaged                 prometheus.Counter
}

func newMetrics(registry prometheus.Registerer, store *disk.Store) (*metrics, error) {
	counters := func(name, help string, labels ...string) *prometheus.CounterVec {
		return prometheus.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
	}
	gauge := func(name, help string, value func() int64) prometheus.Collector {
		return prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: name, Help: help}, func() float64 { return float64(value()) })
	}
	lookups := counters("tq_result_lookups_total", "Lookups in the action cache.", "outcome")
	bytes := counters("tq_blob_bytes_total", "Bytes of blobs, before compression.", "direction")
	damaged := counters("tq_damaged_total", "Stored entries that failed their check when read.")
	m := &metrics{
		calls: counters("tq_calls_total", "Calls answered.", "method", "code"),
		seconds: prometheus.NewHistogramVec(prometheus.HistogramOpts{
			Name: "tq_call_seconds", Help: "Time taken by calls.", Buckets: prometheus.ExponentialBuckets(0.0001, 4, 10),
		}, []string{"method"}),
		hit: lookups.WithLabelValues("hit"), miss: lookups.WithLabelValues("miss"), incomplete: lookups.WithLabelValues("incomplete"),
		bytesRead: bytes.WithLabelValues("read"), bytesWritten: bytes.WithLabelValues("written"),
		damaged: damaged.WithLabelValues(),
	}
	if registry == nil {
		return m, nil
	}
	for _, collector := range []prometheus.Collector{
		m.calls, m.seconds, lookups, bytes, damaged,
		gauge("tq_store_bytes", "Estimated size of the store.", store.Size),
		gauge("tq_store_limit_bytes", "Size limit of the store.", store.Limit),
	} {
		if err := registry.Register(collector); err != nil {
			return nil, err
		}
	}
	return m, nil
}

func (s *service) observeUnary(ctx context.Context, request any, info *grpc.UnaryServerInfo, handler grpc.UnaryHandler) (any, error) {
	start := time.Now()
	response, err := handler(ctx, request)
	return response, s.observe(ctx, info.FullMethod, start, err)
}

func (s *service) observeStream(server any, stream grpc.ServerStream, info *grpc.StreamServerInfo, handler grpc.StreamHandler) error {
	start := time.Now()
	return s.observe(stream.Context(), info.FullMethod, start, handler(server, stream))
}

// observe counts and logs a call, and gives its error the protocol's code.
func (s *service) observe(ctx context.Context, method string, start time.Time, err error) error {
	method, elapsed, answer := path.Base(method), time.Since(start), s.statusOf(err)
	s.metrics.calls.WithLabelValues(method, answer.Code().String()).Inc()
	s.metrics.seconds.WithLabelValues(method).Observe(elapsed.Seconds())

	level := slog.LevelWarn
	switch answer.Code() {
	case codes.OK, codes.NotFound, codes.Canceled:
		level = slog.LevelDebug
	}
	if s.log.Enabled(ctx, level) {
		attributes := []any{"method", method, "code", answer.Code().String(), "seconds", elapsed.Seconds()}
		if from, ok := peer.FromContext(ctx); ok {
			attributes = append(attributes, "peer", from.Addr.String())
		}
		if err != nil {
			attributes = append(attributes, "error", answer.Message())
		}
		s.log.Log(ctx, level, "call", attributes...)
	}
	return answer.Err()
}

// statusOf turns an error into a gRPC status. Internal errors go only to the log, since they hold the
// server's paths. ErrDamaged means damage in the store (put handles damaged uploads), and the client
// sees it as a miss.
func (s *service) statusOf(err error) *status.Status {
	if answer, ok := status.FromError(err); ok {
		return answer
	}
	switch {
	case errors.Is(err, cas.ErrNotFound):
		return status.New(codes.NotFound, err.Error())
	case errors.Is(err, cas.ErrDamaged):
		s.metrics.damaged.Inc()
		s.log.Warn("damage in the store", "error", err)
		return status.New(codes.NotFound, err.Error())
	case errors.Is(err, context.Canceled), errors.Is(err, context.DeadlineExceeded):
		return status.FromContextError(err)
	}
	s.log.Error("the store failed", "error", err)
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		return status.New(codes.ResourceExhausted, "the server's disk is full")
	}
	return status.New(codes.Internal, "the server's store failed; see its log")
}
