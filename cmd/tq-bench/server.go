package main

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"strings"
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
