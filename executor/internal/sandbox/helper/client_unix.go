//go:build unix

package helper

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"time"

	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/replay"

	"github.com/tq/tq/executor/internal/sandbox/process"
)

// stopTimeout bounds the wait for a helper that was told to stop. It can be held up
// by a process that SIGKILL does not end.
const stopTimeout = process.StopGrace + 20*time.Second

// A Client controls one helper. One goroutine uses it at a time.
type Client struct {
	process *exec.Cmd
	conn    *conn
}

// Start starts a helper for the workspace root. It may create dir for its files.
func Start(root, dir string, isolated bool) (*Client, error) {
	// The helper inherits this lock and holds it for all its life. Whoever cleans up
	// after tq was killed can then wait until no helper writes there any more.
	lock, err := openShared(hostpath.Dir(dir))
	if err != nil {
		return nil, err
	}
	defer lock.Close()
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	conn, err := newConn(ours)
	if err != nil {
		return nil, err
	}
	mode := modeInPlace
	if isolated {
		mode = modeIsolated
	}
	cmd := &exec.Cmd{
		Args: []string{helperName, mode, root, dir},
		// A thread that forks keeps its Go processor until the child has executed its
		// program. The tracer and the listener must run meanwhile, so they need others.
		Env:        []string{"TMPDIR=" + os.TempDir(), "GOMAXPROCS=4"},
		Stderr:     os.Stderr,
		ExtraFiles: []*os.File{theirs, lock},
	}
	if err := startSelf(cmd, isolated); err != nil {
		conn.socket.Close()
		return nil, fmt.Errorf("starting a helper: %w", err)
	}
	return &Client{process: cmd, conn: conn}, nil
}

// Run runs a command to its end, and cancels it when ctx ends. After an error, close the client.
func (c *Client) Run(ctx context.Context, cmd *Command, calls replay.Store, stdout, stderr, stdin *os.File) (*Outcome, error) {
	files := []int{int(stdout.Fd()), int(stderr.Fd())}
	if stdin != nil {
		files = append(files, int(stdin.Fd()))
	}
	if err := c.conn.send(request{Command: cmd}, files...); err != nil {
		return nil, fmt.Errorf("reaching the helper: %w", err)
	}
	cancelSent := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		defer close(cancelSent)
		_ = c.conn.send(request{Cancel: true}) // if the helper is gone, receive says so
		_ = c.conn.socket.SetReadDeadline(time.Now().Add(stopTimeout))
	})
	answer, err := c.answerUntilReply(ctx, calls)
	if !stop() {
		<-cancelSent
		_ = c.conn.socket.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return nil, fmt.Errorf("the helper gave no answer: %w", err)
	}
	if answer.Err != "" {
		return nil, errors.New(answer.Err)
	}
	return &answer.Outcome, nil
}

// answerUntilReply answers the helper's questions, side by side, until the command has ended.
func (c *Client) answerUntilReply(ctx context.Context, calls replay.Store) (reply, error) {
	ctx, cancel := context.WithCancel(ctx)
	var answering sync.WaitGroup
	defer answering.Wait()
	defer cancel()
	for {
		var r reply
		if err := c.conn.receive(&r); err != nil || r.Question == nil {
			return r, err
		}
		answering.Go(func() {
			answer := calls.Answer(ctx, *r.Question)
			_ = c.conn.send(request{Answer: &answer, ID: r.ID}) // if the helper is gone, receive says so
		})
	}
}

// Close returns when the helper has nothing running and touches no more files.
// It does not wait for the kernel to take the helper's namespaces down, which is slow.
func (c *Client) Close() {
	socket := c.conn.socket
	_ = socket.CloseWrite()
	_ = socket.SetReadDeadline(time.Now().Add(stopTimeout))
	if _, err := io.Copy(io.Discard, socket); err != nil {
		_ = c.process.Process.Kill()
	}
	socket.Close()
	go func() { _ = c.process.Wait() }()
}
