package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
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

// A bucket is SeaweedFS behind 50 ms of round trip.
type bucket struct {
	env  []string // leads tq there
	stop func()
}

// farBucket returns nil if weed is not in PATH.
func farBucket(dir string) (*bucket, error) {
	if _, err := exec.LookPath("weed"); err != nil {
		return nil, nil //nolint:nilerr // the rows for a bucket are left out
	}
	if err := os.MkdirAll(dir, 0o777); err != nil {
		return nil, err
	}
	weed, err := peers.SeaweedFS(dir, nil)
	if err != nil {
		return nil, err
	}
	proxy, err := latency.Proxy(weed.HostPort, 50*time.Millisecond)
	if err != nil {
		weed.Stop()
		return nil, err
	}
	b := &bucket{env: []string{"TQ_REMOTE=s3://" + peers.Bucket + "/tq"}, stop: func() { proxy.Close(); weed.Stop() }}
	for name, value := range peers.AWSEnv(proxy.Addr().String(), peers.Admin) {
		b.env = append(b.env, name+"="+value)
	}
	return b, nil
}
