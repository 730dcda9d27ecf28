//go:build unix

package helper

import (
	"bytes"
	"encoding/gob"
	"net"
	"os"
	"sync"

	"github.com/tq/tq/internal/replay"

	"golang.org/x/sys/unix"
)

// A helper's arguments are its name, its mode, the workspace and a folder of its own.
const (
	helperName   = "tq-sandbox"
	modeIsolated = "isolated"
	modeInPlace  = "in-place"

	socketFD, lockFD = 3, 4 // the files that it is started with
)

// A request is a command, sent with its two output files and perhaps its input, or else a cancel or an answer, which get no reply.
type request struct {
	Command *Command
	Cancel  bool // stops the last command, if it still runs
	Answer  *replay.Answer
	ID      int // of the question that it answers
}

// A reply is the end of a command, or a question while it runs.
type reply struct {
	Question *replay.Question
	ID       int

	Outcome Outcome
	Err     string // the sandbox failed, and this helper is of no more use
}

// A conn carries values and open files between tq and one helper.
type conn struct {
	socket  *net.UnixConn
	sending sync.Mutex
	pending bytes.Buffer
	encoder *gob.Encoder
	decoder *gob.Decoder
	control []byte
	files   []*os.File // received, and not yet taken
}

// newConn takes over one end of a socket pair.
func newConn(file *os.File) (*conn, error) {
	defer file.Close()
	socket, err := net.FileConn(file)
	if err != nil {
		return nil, err
	}
	c := &conn{socket: socket.(*net.UnixConn), control: make([]byte, unix.CmsgSpace(3*4))}
	c.encoder, c.decoder = gob.NewEncoder(&c.pending), gob.NewDecoder(c)
	return c, nil
}

func (c *conn) send(value any, files ...int) error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.pending.Reset()
	if err := c.encoder.Encode(value); err != nil {
		return err
	}
	if len(files) > 0 {
		n, _, err := c.socket.WriteMsgUnix(c.pending.Bytes(), unix.UnixRights(files...), nil)
		if err != nil {
			return err
		}
		c.pending.Next(n)
	}
	_, err := c.pending.WriteTo(c.socket)
	return err
}

func (c *conn) receive(value any) error { return c.decoder.Decode(value) }

// Read feeds the decoder, and keeps the files that come with the bytes.
func (c *conn) Read(p []byte) (int, error) {
	n, controlLen, _, _, err := c.socket.ReadMsgUnix(p, c.control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(c.control[:controlLen])
	for i := range messages {
		fds, _ := unix.ParseUnixRights(&messages[i])
		for _, fd := range fds {
			c.files = append(c.files, os.NewFile(uintptr(fd), "output"))
		}
	}
	return n, err
}

// openShared opens a folder, with a shared lock if its file system has locks.
func openShared(dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err == nil {
		_ = unix.Flock(int(file.Fd()), unix.LOCK_SH|unix.LOCK_NB)
	}
	return file, err
}
