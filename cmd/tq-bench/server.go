package main

import (
	"bufio"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"
)

// A server is tq serve on loopback.
type server struct {
	address string
	cmd     *exec.Cmd
	proxies []net.Listener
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
	if s.address = address; !ok {
		s.stop()
		return nil, fmt.Errorf("tq serve did not start: %q", line)
	}
	return s, nil
}

func (s *server) stop() {
	for _, proxy := range s.proxies {
		proxy.Close()
	}
	_ = s.cmd.Process.Signal(os.Interrupt)
	_ = s.cmd.Wait()
}

// delayed returns the address of a proxy that adds a round-trip time, and takes no bandwidth away.
func (s *server) delayed(roundTrip time.Duration) (string, error) {
	proxy, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	s.proxies = append(s.proxies, proxy)
	go func() {
		for {
			client, err := proxy.Accept()
			if err != nil {
				return
			}
			if upstream, err := net.Dial("tcp", s.address); err != nil {
				client.Close()
			} else {
				go relay(upstream, client, roundTrip/2)
				go relay(client, upstream, roundTrip/2)
			}
		}
	}()
	return proxy.Addr().String(), nil
}

func relay(to, from net.Conn, delay time.Duration) {
	type packet struct {
		data []byte
		due  time.Time
	}
	line := make(chan packet, 1<<16)
	go func() {
		defer close(line)
		for buffer := make([]byte, 64<<10); ; {
			n, err := from.Read(buffer)
			if line <- (packet{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}); err != nil {
				return
			}
		}
	}()
	defer to.Close()
	for p := range line {
		time.Sleep(time.Until(p.due))
		_, _ = to.Write(p.data) // the other direction notices a connection that has gone
	}
}
