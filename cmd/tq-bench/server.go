package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/tq/tq/internal/remotetest/latency"
	"github.com/tq/tq/internal/remotetest/peers"
)

// A server is tq serve on loopback.
type server struct {
	address string
	cmd     *exec.Cmd
}

func (b *bench) serve(dir string) (*server, error) {
	s := &server{cmd: exec.Command(b.tq, "serve", "--listen", "127.0.0.1:0", "--dir", dir)}
	s.cmd.Env = cleanEnv()
	out, err := s.cmd.StdoutPipe()
	if err == nil {
		err = s.cmd.Start()
	}
	if err != nil {
		return nil, err
	}
	line, _ := bufio.NewReader(out).ReadString('\n')
	_, address, ok := strings.Cut(strings.TrimSpace(line), "grpc://")
	if !ok {
		s.stop()
		return nil, fmt.Errorf("tq serve did not start: %q", line)
	}
	s.address = address
	return s, nil
}

func (s *server) stop() {
	_ = s.cmd.Process.Signal(os.Interrupt)
	_ = s.cmd.Wait()
}

// remotes has the variables that lead tq to each. The far ones are behind 50 ms of round trip.
type remotes struct {
	near, far []string // one tq serve
	farBucket []string // SeaweedFS, or nil if weed is not in PATH

	stops []func()
}

// start keeps the remotes' files in dir. Call stop even if it fails.
func (r *remotes) start(b *bench, dir string) error {
	server, err := b.serve(filepath.Join(dir, "server"))
	if err != nil {
		return err
	}
	r.stops = append(r.stops, server.stop)
	address, err := r.delayed(server.address)
	if err != nil {
		return err
	}
	r.near, r.far = []string{"TQ_REMOTE=grpc://" + server.address}, []string{"TQ_REMOTE=grpc://" + address}
	if _, err := exec.LookPath("weed"); err != nil {
		return nil //nolint:nilerr // the rows for a bucket are left out
	}
	return r.startBucket(filepath.Join(dir, "bucket"))
}

func (r *remotes) startBucket(dir string) error {
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return err
	}
	weed, err := peers.SeaweedFS(dir, nil)
	if err != nil {
		return err
	}
	r.stops = append(r.stops, weed.Stop)
	address, err := r.delayed(weed.HostPort)
	if err != nil {
		return err
	}
	r.farBucket = []string{"TQ_REMOTE=s3://" + peers.Bucket + "/tq"}
	for name, value := range peers.AWSEnv(address, peers.Admin) {
		r.farBucket = append(r.farBucket, name+"="+value)
	}
	return nil
}

func (r *remotes) delayed(hostPort string) (string, error) {
	proxy, err := latency.Proxy(hostPort, 50*time.Millisecond)
	if err != nil {
		return "", err
	}
	r.stops = append(r.stops, func() { proxy.Close() })
	return proxy.Addr().String(), nil
}

func (r *remotes) stop() {
	for _, stop := range slices.Backward(r.stops) {
		stop()
	}
}
