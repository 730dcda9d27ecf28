package sandbox

import (
	"os"
	"os/signal"
	"runtime"
	"syscall"

	"golang.org/x/sys/unix"
)

const (
	helperName  = "tq-sandbox" // argument 0; then come the way, the root and a folder of its own
	wayIsolated = "isolated"
	wayInPlace  = "in-place"

	// The thread that forks keeps its processor until the child has executed its
	// program, which takes the tracer and the listener. So a helper needs several.
	helperProcs = "4"

	// The files that a helper is started with.
	poolFD, scratchFD = 3, 4
)

// Init must be the first call in main, and in TestMain. If a pool started this
// process as a helper, Init serves the pool and never returns.
func Init() {
	if len(os.Args) != 4 || os.Args[0] != helperName {
		return
	}
	runtime.LockOSThread() // a tracer is a thread
	serve(os.Args[1] == wayIsolated, os.Args[2], os.Args[3])
	syscall.Exit(0)
}

// An order is a request that waits its turn.
type order struct {
	mask *Mask
	job  *job
}

// serve runs commands, one at a time, until the pool's end of the socket closes.
func serve(isolate bool, root, dir string) {
	// A handled signal is back at its default in a command, whereas an ignored one
	// would stay ignored. And no stray signal ends the helper before its command.
	signal.Notify(make(chan os.Signal, 1), unix.SIGHUP, unix.SIGINT, unix.SIGQUIT, unix.SIGTERM, unix.SIGABRT,
		unix.SIGTSTP, unix.SIGTTIN, unix.SIGTTOU, unix.SIGCONT)
	unix.Umask(0o022)
	unix.CloseOnExec(scratchFD)
	w, err := newWire(os.NewFile(poolFD, "pool"))
	if err != nil {
		return
	}
	defer w.conn.Close()
	orders := make(chan order, 4)
	go takeOrders(w, orders)

	site, broken := newSite(isolate, root, dir)
	defer site.close()
	for o := range orders {
		if o.mask != nil && broken == nil {
			broken = site.setMask(o.mask.Paths)
		}
		if o.job == nil {
			continue
		}
		if broken == nil {
			broken = site.run(o.job)
		}
		unix.Close(o.job.stdout)
		unix.Close(o.job.stderr)
		answer := reply{Result: o.job.result, Blind: o.job.blind}
		if broken != nil {
			answer = reply{Err: broken.Error()}
		}
		if w.send(&answer) != nil {
			return
		}
		if broken == nil {
			broken = site.prepare()
		}
	}
}

func takeOrders(w *wire, orders chan<- order) {
	defer close(orders)
	var last *job
	for {
		var r request
		if err := w.receive(&r); err != nil || r.Command != nil && len(w.files) != 2 {
			if last != nil {
				last.kill() // the pool's process has died
			}
			return
		}
		switch {
		case r.Command != nil:
			last = newJob(r.Command, w.files[0], w.files[1])
			w.files = nil
			orders <- order{job: last}
		case r.Cancel:
			last.cancel()
		default:
			orders <- order{mask: r.Mask}
		}
	}
}
