package observe

import (
	"bytes"
	"encoding/binary"
	"math"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/fsutil"
)

const (
	// maxWatches bounds the folders that are watched, since all of a user's programs share one limit.
	maxWatches = 4096
	// readInterval is how often events are read. Waking for each would slow the command.
	readInterval = 50 * time.Millisecond
)

// A writeEvent is a kind of change to a name in a folder.
type writeEvent int

const (
	eventClosed  writeEvent = iota // after an open for writing
	eventArrived                   // by a rename
	eventLeft                      // by a rename or an unlink
	writeEvents
)

var eventMasks = [writeEvents]uint32{unix.IN_CLOSE_WRITE, unix.IN_MOVED_TO, unix.IN_MOVED_FROM | unix.IN_DELETE}

// A writeCounter finds the files that a command wrote in place and someone else wrote too.
//
// inotify does not say who caused an event. But the observer hears of each of the command's own
// calls, so a name that has more events than those calls explain had another writer. A call that
// fails, a lost event or a folder that cannot be watched can only hide a writer.
type writeCounter struct {
	fd      int // -1 where there is no inotify
	watches map[int32]bool
	stop    chan struct{}
	reading sync.WaitGroup

	counts map[watchedName]*writeCount
	seen   map[watchedName][writeEvents]int // belongs to the reader until it stops
}

// A watchedName stays the same when its folder is renamed.
type watchedName struct {
	watch int32
	name  string
}

// A writeCount is the events that the command's own calls may cause for one name.
type writeCount struct {
	node     *node
	expected [writeEvents]int
}

func newWriteCounter() *writeCounter {
	w := &writeCounter{watches: map[int32]bool{}, stop: make(chan struct{}), counts: map[watchedName]*writeCount{}, seen: map[watchedName][writeEvents]int{}}
	w.fd, _ = unix.InotifyInit1(unix.IN_CLOEXEC | unix.IN_NONBLOCK)
	w.reading.Go(func() {
		buffer := make([]byte, 16<<10)
		for stopped := false; !stopped; w.read(buffer) {
			select {
			case <-w.stop:
				stopped = true
			case <-time.After(readInterval):
			}
		}
	})
	return w
}

// watch starts to count for n, which the command is about to change.
func (w *writeCounter) watch(n *node) {
	// The kernel merges equal events that follow each other. An open keeps two closes apart.
	const mask = unix.IN_OPEN | unix.IN_CLOSE_WRITE | unix.IN_MOVE | unix.IN_DELETE | unix.IN_ONLYDIR
	n.writes = nil
	added, err := unix.InotifyAddWatch(w.fd, n.parent.path, mask)
	if err != nil {
		return
	}
	key := watchedName{int32(added), filepath.Base(n.path)}
	if !w.watches[key.watch] && len(w.watches) == maxWatches {
		_, _ = unix.InotifyRmWatch(w.fd, uint32(added))
		return
	}
	w.watches[key.watch] = true
	if w.counts[key] == nil {
		w.counts[key] = &writeCount{}
	}
	n.writes = w.counts[key]
	n.writes.node = n
}

// expect says that a call of the command's may cause an event. c is nil for a name that is not watched.
func (c *writeCount) expect(event writeEvent) {
	if c != nil {
		c.expected[event]++
	}
}

// expectRename is expect for both names of a rename. A file that is still open will be closed under
// its new name, and how often is not known.
func expectRename(from, to *node) {
	from.writes.expect(eventLeft)
	to.writes.expect(eventArrived)
	if to.writes != nil && from.now.isFile() && fsutil.OpenForWriting(from.path) {
		to.writes.expected[eventClosed] = math.MaxInt32
	}
}

// read counts the events that are queued. Each is a struct inotify_event and a name that is padded with zeros.
func (w *writeCounter) read(buffer []byte) {
	for {
		n, err := unix.Read(w.fd, buffer)
		if err != nil {
			return
		}
		for rest := buffer[:n]; len(rest) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(rest)), binary.NativeEndian.Uint32(rest[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(rest[12:])
			name := bytes.TrimRight(rest[unix.SizeofInotifyEvent:end], "\x00")
			rest = rest[end:]
			for event, bits := range eventMasks {
				if mask&bits != 0 && mask&unix.IN_ISDIR == 0 {
					key := watchedName{watch, string(name)}
					seen := w.seen[key]
					seen[event]++
					w.seen[key] = seen
				}
			}
		}
	}
}

// finish returns the paths that had another writer, or still have one. The command must have ended.
func (w *writeCounter) finish() (shared []*node) {
	close(w.stop)
	w.reading.Wait()
	go unix.Close(w.fd) // the kernel takes milliseconds to remove the watches
	for key, c := range w.counts {
		other := c.node.now.isFile() && fsutil.OpenForWriting(c.node.path)
		for event, seen := range w.seen[key] {
			other = other || seen > c.expected[event]
		}
		if other {
			shared = append(shared, c.node)
		}
	}
	return shared
}
