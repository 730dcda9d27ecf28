package sandbox

import (
	"bytes"
	"encoding/gob"
	"net"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// A request goes from the pool to a helper. Only one with a Command is answered.
type request struct {
	Mask    *Mask    // replaces the helper's mask
	Command *command // its two output files travel with it
	Cancel  bool     // stops the last command, if it still runs
}

// A command is what a helper needs of a Spec.
type command struct {
	Args, Env                      []string
	Dir                            string
	Timeout                        time.Duration
	Unhide, Hide, Expose, Writable []string
	Binds                          []Bind
	Network, Unconfined            bool
	Observe, Profile               bool

	TraceAll bool // observe by ptrace alone
	Canary   bool // Args[0] does not exist, and only the observer may find that out
}

type reply struct {
	Result Result
	Err    string // the sandbox failed
	Blind  string // why the observer could not be set up; the command did not run
}

// A wire carries values and open files between a pool and one helper.
type wire struct {
	conn    *net.UnixConn
	pending bytes.Buffer
	encoder *gob.Encoder
	decoder *gob.Decoder
	control []byte
	files   []int // received, and not yet taken
}

// newWire takes over one end of a socket pair.
func newWire(socket *os.File) (*wire, error) {
	defer socket.Close()
	conn, err := net.FileConn(socket)
	if err != nil {
		return nil, err
	}
	w := &wire{conn: conn.(*net.UnixConn), control: make([]byte, unix.CmsgSpace(2*4))}
	w.encoder, w.decoder = gob.NewEncoder(&w.pending), gob.NewDecoder(w)
	return w, nil
}

func (w *wire) send(value any, files ...int) error {
	w.pending.Reset()
	if err := w.encoder.Encode(value); err != nil {
		return err
	}
	if len(files) > 0 {
		n, _, err := w.conn.WriteMsgUnix(w.pending.Bytes(), unix.UnixRights(files...), nil)
		if err != nil {
			return err
		}
		w.pending.Next(n)
	}
	_, err := w.pending.WriteTo(w.conn)
	return err
}

func (w *wire) receive(value any) error { return w.decoder.Decode(value) }

// Read feeds the decoder, and keeps the files that come with the bytes.
func (w *wire) Read(p []byte) (int, error) {
	n, controlLen, _, _, err := w.conn.ReadMsgUnix(p, w.control)
	if err != nil {
		return 0, err
	}
	messages, err := unix.ParseSocketControlMessage(w.control[:controlLen])
	for i := range messages {
		files, _ := unix.ParseUnixRights(&messages[i])
		w.files = append(w.files, files...)
	}
	return n, err
}
