package isolate

import (
	"fmt"
	"io"
	"net"
	"strconv"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/executor/internal/sandbox/kernel"
)

// forwardPorts listens in a network namespace, and passes each connection on to the same port of the host's loopback.
// Close the listeners even after an error.
func forwardPorts(namespace int, ports []int) (listeners []net.Listener, err error) {
	thread := kernel.NewThread()
	defer close(thread)
	err = thread.Call(func() error {
		if err := unix.Setns(namespace, unix.CLONE_NEWNET); err != nil {
			return err
		}
		for _, port := range ports {
			listener, err := net.Listen("tcp", ":"+strconv.Itoa(port)) // the namespace has only loopback addresses
			if err != nil {
				return fmt.Errorf("host_ports: %w", err)
			}
			listeners = append(listeners, listener)
			go acceptAll(listener, strconv.Itoa(port))
		}
		return nil
	})
	return listeners, err
}

func acceptAll(listener net.Listener, port string) {
	for {
		inside, err := listener.Accept()
		if err != nil {
			return
		}
		go forward(inside.(*net.TCPConn), port)
	}
}

func forward(inside *net.TCPConn, port string) {
	defer inside.Close()
	conn, err := net.Dial("tcp", "127.0.0.1:"+port)
	if err != nil {
		if conn, err = net.Dial("tcp", "[::1]:"+port); err != nil {
			return
		}
	}
	defer conn.Close()
	var copying sync.WaitGroup
	for _, ends := range [][2]*net.TCPConn{{inside, conn.(*net.TCPConn)}, {conn.(*net.TCPConn), inside}} {
		copying.Go(func() {
			_, _ = io.Copy(ends[0], ends[1]) // either end may go at any time
			_ = ends[0].CloseWrite()
		})
	}
	copying.Wait()
}
