// Package notify says when something may have changed in a set of folders.
//
// It guarantees a signal after any change in a folder that it was given, and may
// give more. Where the system cannot watch them all, it signals at intervals.
package notify

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"syscall"
	"time"

	"github.com/fsnotify/fsnotify"
)

// fallbackInterval is the time between signals when the system cannot watch the folders.
const fallbackInterval = time.Second

// A Notifier serves one goroutine, and must be closed.
type Notifier struct {
	// Signals holds one signal at most.
	Signals chan struct{}

	warn    func(string)
	system  *fsnotify.Watcher // nil while it polls
	watched map[string]fs.FileInfo
	closed  chan struct{}
}

// New starts a notifier. With an interval above 0, it signals at that interval and watches nothing.
func New(interval time.Duration, warn func(string)) *Notifier {
	n := &Notifier{Signals: make(chan struct{}, 1), warn: warn, watched: map[string]fs.FileInfo{}, closed: make(chan struct{})}
	var err error
	if interval > 0 {
		go n.poll(interval)
	} else if n.system, err = fsnotify.NewWatcher(); err != nil {
		n.fallBack(err)
	} else {
		go n.relay(n.system)
	}
	return n
}

// Polls reports whether signals come from a timer. A pause in them then does not mean that changes have ended.
func (n *Notifier) Polls() bool { return n.system == nil }

// Signal sends a signal, unless one is already waiting.
func (n *Notifier) Signal() {
	select {
	case n.Signals <- struct{}{}:
	default:
	}
}

func (n *Notifier) relay(system *fsnotify.Watcher) {
	for open := true; open; n.Signal() {
		select {
		case _, open = <-system.Events:
		case _, open = <-system.Errors: // events were lost, so something may have changed
		}
	}
}

func (n *Notifier) poll(interval time.Duration) {
	for ticks := time.Tick(interval); ; n.Signal() {
		select {
		case <-ticks:
		case <-n.closed:
			return
		}
	}
}

// fallBack switches to polling. It drops all watches, since the steps and other programs need the same limited supply.
func (n *Notifier) fallBack(err error) {
	if n.system != nil {
		_ = n.system.Close()
	}
	n.system = nil
	why := err.Error()
	if errors.Is(err, syscall.ENOSPC) {
		why = "past the limit of watched folders; raise the sysctl fs.inotify.max_user_watches"
	} else if errors.Is(err, syscall.EMFILE) {
		why = "past a limit; raise ulimit -n or, on Linux, the sysctl fs.inotify.max_user_instances"
	}
	n.warn(fmt.Sprintf("looking for changes every %s, as the system cannot report them: %s", fallbackInterval, why))
	go n.poll(fallbackInterval)
}

// Add watches more folders, and signals if any is new, as that may have changed before it was watched.
func (n *Notifier) Add(folders []string) {
	for _, folder := range folders {
		if n.system == nil || n.watched[folder] != nil {
			continue
		}
		info, err := os.Stat(folder)
		if err == nil {
			err = n.system.Add(folder)
		}
		switch {
		case err == nil:
			n.watched[folder] = info
			n.Signal()
		case !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, fs.ErrPermission) && !errors.Is(err, syscall.ENOTDIR):
			n.fallBack(err)
		}
	}
}

// Prune forgets the folders that were removed, moved or replaced, so that Add watches
// them again. A watch stays with its folder, and not with the path.
func (n *Notifier) Prune() {
	if n.system == nil {
		return
	}
	alive := map[string]bool{}
	for _, folder := range n.system.WatchList() {
		alive[folder] = true
	}
	for folder, was := range n.watched {
		if now, err := os.Stat(folder); err != nil || !alive[folder] || !os.SameFile(was, now) {
			_ = n.system.Remove(folder) // the system may have dropped it already
			delete(n.watched, folder)
		}
	}
}

// Close ends the watches.
func (n *Notifier) Close() {
	close(n.closed)
	if n.system != nil {
		_ = n.system.Close()
	}
}
