package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"syscall"
	"time"
)

// patience bounds the wait for a helper that was told to stop. It can be held up
// by a process that SIGKILL does not end.
const patience = stopGrace + 20*time.Second

// A client is the pool's end of one helper. One goroutine uses it at a time.
type client struct {
	process  *exec.Cmd
	wire     *wire
	isolated bool
	mask     *Mask
}

func (p *Pool) helperDir(serial int64) string {
	return filepath.Join(p.options.Scratch, "h"+strconv.FormatInt(serial, 10))
}

func (p *Pool) start(isolate bool) (*client, error) {
	p.mu.Lock()
	closed := p.closed
	p.mu.Unlock()
	if closed {
		return nil, errors.New("the pool is closed")
	}
	// The helper holds this lock from its first instant to its last, so whoever clears up after a kill can wait for it.
	scratch, err := os.Open(p.options.Scratch)
	if err != nil {
		return nil, err
	}
	defer scratch.Close()
	_ = syscall.Flock(int(scratch.Fd()), syscall.LOCK_SH|syscall.LOCK_NB) // some file systems have no locks
	ours, theirs, err := socketPair()
	if err != nil {
		return nil, err
	}
	defer theirs.Close()
	w, err := newWire(ours)
	if err != nil {
		return nil, err
	}
	way := wayInPlace
	if isolate {
		way = wayIsolated
	}
	process := &exec.Cmd{
		Args:       []string{helperName, way, p.options.Root, p.helperDir(p.serial.Add(1))},
		Env:        []string{"TMPDIR=" + os.TempDir(), "GOMAXPROCS=" + helperProcs},
		Stderr:     os.Stderr,
		ExtraFiles: []*os.File{theirs, scratch},
		// In a session of its own, it gets no signal from the terminal.
		SysProcAttr: &syscall.SysProcAttr{Setsid: true},
	}
	if err := startHelper(process, isolate); err != nil {
		w.conn.Close()
		return nil, fmt.Errorf("starting a helper: %w", err)
	}
	return &client{process: process, wire: w, isolated: isolate}, nil
}

func (c *client) setMask(mask *Mask) error {
	if !c.isolated || mask == c.mask {
		return nil
	}
	c.mask = mask
	if mask == nil {
		mask = &Mask{}
	}
	if err := checkInside(mask.Paths); err != nil {
		return err
	}
	return c.wire.send(request{Mask: mask})
}

func (c *client) run(ctx context.Context, cmd *command, mask *Mask, stdout, stderr *os.File) (*reply, error) {
	if ctx.Err() != nil {
		return &reply{Result: Result{Cancelled: true, Signal: int(syscall.SIGTERM), ExitCode: -1, Started: time.Now()}}, nil
	}
	if err := c.setMask(mask); err != nil {
		return nil, err
	}
	if err := c.wire.send(request{Command: cmd}, int(stdout.Fd()), int(stderr.Fd())); err != nil {
		return nil, fmt.Errorf("reaching the helper: %w", err)
	}
	told := make(chan struct{})
	disarm := context.AfterFunc(ctx, func() {
		defer close(told)
		_ = c.wire.send(request{Cancel: true}) // if the helper is gone, receive says so
		_ = c.wire.conn.SetReadDeadline(time.Now().Add(patience))
	})
	var answer reply
	err := c.wire.receive(&answer)
	if !disarm() {
		<-told
		_ = c.wire.conn.SetReadDeadline(time.Time{})
	}
	if err != nil {
		return nil, fmt.Errorf("the helper gave no answer: %w", err)
	}
	if answer.Err != "" {
		return nil, errors.New(answer.Err)
	}
	return &answer, nil
}

// close returns when the helper has nothing running and touches no more files.
// It does not wait for the kernel to take the helper's namespaces down.
func (c *client) close() {
	_ = c.wire.conn.CloseWrite()
	_ = c.wire.conn.SetReadDeadline(time.Now().Add(patience))
	if _, err := io.Copy(io.Discard, c.wire.conn); err != nil {
		_ = c.process.Process.Kill()
	}
	c.wire.conn.Close()
	go func() { _ = c.process.Wait() }()
}
