// Package remotetest gives tests a remote cache that misbehaves on demand: an
// in-memory REAPI server on loopback, and a proxy that adds delay.
//
// The server shares no code with tq's own, and checks no result for completeness,
// so a test can seed it with anything.
package remotetest

import (
	"bytes"
	"cmp"
	"maps"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/genproto/googleapis/bytestream"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/protobuf/proto"

	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/remotetest/latency"
)

// Config is what is fixed when a server starts. The zero Config is a working cache.
type Config struct {
	// MaxMessageBytes caps messages both ways, unadvertised. Zero means 4 MB.
	MaxMessageBytes int
	// Capabilities may change what the server advertises.
	Capabilities func(*repb.ServerCapabilities)
	// TLS makes the address grpcs.
	TLS credentials.TransportCredentials
	// Execution makes the server an engine too.
	Execution repb.ExecutionServer
}

// A ResultKey says where a result is stored.
type ResultKey struct {
	Instance string
	Key      cas.Key
}

// A Server is a remote cache in memory. It is safe for concurrent use.
type Server struct {
	// Address is grpc://127.0.0.1:PORT.
	Address string

	config Config
	grpc   *grpc.Server

	mu      sync.Mutex
	faults  Faults
	calls   map[string]int
	blobs   map[cas.Digest][]byte
	results map[ResultKey]*repb.ActionResult
	conns   []*net.TCPConn
}

// Start serves until Stop or the end of the test.
func Start(t testing.TB, config Config) *Server {
	t.Helper()
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	s := &Server{
		Address: "grpc://" + listener.Addr().String(),
		config:  config,
		calls:   map[string]int{},
		blobs:   map[cas.Digest][]byte{},
		results: map[ResultKey]*repb.ActionResult{},
	}
	limit := cmp.Or(config.MaxMessageBytes, 4_000_000)
	options := []grpc.ServerOption{
		grpc.MaxRecvMsgSize(limit), grpc.MaxSendMsgSize(limit),
		grpc.UnaryInterceptor(s.interceptUnary), grpc.StreamInterceptor(s.interceptStream),
	}
	if config.TLS != nil {
		s.Address = "grpcs://" + listener.Addr().String()
		options = append(options, grpc.Creds(config.TLS))
	}
	s.grpc = grpc.NewServer(options...)
	repb.RegisterCapabilitiesServer(s.grpc, &cache{server: s})
	repb.RegisterActionCacheServer(s.grpc, &cache{server: s})
	repb.RegisterContentAddressableStorageServer(s.grpc, &cache{server: s})
	bytestream.RegisterByteStreamServer(s.grpc, &streams{server: s})
	if config.Execution != nil {
		repb.RegisterExecutionServer(s.grpc, config.Execution)
	}
	go func() { _ = s.grpc.Serve(trackingListener{listener, s}) }()
	t.Cleanup(s.Stop)
	return s
}

// Proxy returns an address that leads to address with roundTrip of added delay, until the test
// ends. Both addresses have a scheme, as in grpc://127.0.0.1:PORT.
func Proxy(t testing.TB, address string, roundTrip time.Duration) string {
	t.Helper()
	scheme, target, _ := strings.Cut(address, "://")
	proxy, err := latency.Proxy(target, roundTrip)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { proxy.Close() })
	return scheme + "://" + proxy.Addr().String()
}

// A trackingListener remembers its connections for ResetConnections.
type trackingListener struct {
	*net.TCPListener
	server *Server
}

func (l trackingListener) Accept() (net.Conn, error) {
	conn, err := l.AcceptTCP()
	if err != nil {
		return nil, err
	}
	l.server.mu.Lock()
	defer l.server.mu.Unlock()
	l.server.conns = append(l.server.conns, conn)
	l.server.calls[Connect]++
	return conn, nil
}

// Stop ends all calls. From then on connections are refused.
func (s *Server) Stop() { s.grpc.Stop() }

// ResetConnections breaks every open connection with a TCP reset.
func (s *Server) ResetConnections() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, conn := range s.conns {
		_ = conn.SetLinger(0)
		_ = conn.Close()
	}
	s.conns = nil
}

// Connect is the name under which Calls counts connections.
const Connect = "Connect"

// Calls returns how often the methods were called, by their short names such as
// "GetActionResult", "BatchReadBlobs" or "Write". With none named it counts all,
// and connections too.
func (s *Server) Calls(methods ...string) (count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, method := range methods {
		count += s.calls[method]
	}
	if len(methods) == 0 {
		for _, n := range s.calls {
			count += n
		}
	}
	return count
}

// Blobs returns all stored blobs. Their bytes must not be changed.
func (s *Server) Blobs() map[cas.Digest][]byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	return maps.Clone(s.blobs)
}

// AddBlob stores data under its true digest.
func (s *Server) AddBlob(data []byte) cas.Digest {
	digest := cas.Sum(data)
	s.SetBlob(digest, data)
	return digest
}

// SetBlob stores any bytes under a digest.
func (s *Server) SetBlob(digest cas.Digest, data []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.blobs[digest] = data
}

// DropBlob forgets a blob, and reports whether it was there. Results that name it stay.
func (s *Server) DropBlob(digest cas.Digest) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	_, held := s.blobs[digest]
	delete(s.blobs, digest)
	return held
}

// Results returns a copy of all stored results.
func (s *Server) Results() map[ResultKey]*repb.ActionResult {
	s.mu.Lock()
	defer s.mu.Unlock()
	results := make(map[ResultKey]*repb.ActionResult, len(s.results))
	for key, result := range s.results {
		results[key] = proto.CloneOf(result)
	}
	return results
}

// SetResult stores a result unchecked.
func (s *Server) SetResult(key ResultKey, result *repb.ActionResult) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.results[key] = proto.CloneOf(result)
}

// Holds reports whether text occurs in any blob, result or instance name stored.
func (s *Server) Holds(text string) bool {
	for _, data := range s.Blobs() {
		if bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	for key, result := range s.Results() {
		data, _ := proto.MarshalOptions{}.MarshalAppend([]byte(key.Instance), result)
		if bytes.Contains(data, []byte(text)) {
			return true
		}
	}
	return false
}
