package observe

import (
	"cmp"
	"sync"
)

// A dispatcher hands each call of one command to its handler. The listener and the
// tracer run at the same time, and all the state that they share is here.
type dispatcher struct {
	launcher int // its thread id; its calls are not the command's
	kill     func()

	mu        sync.Mutex
	conflict  string
	pipeOpens map[int][6]uint64 // by thread, the arguments of an open that waits for a pipe's other end
	current   call              // reused for every call, so it keeps the recorder and the network
}

// handle records a call by the thread tid.
func (d *dispatcher) handle(tid int, number uint64, args [6]uint64) effect {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := &d.current
	c.tid, c.args, c.effect = tid, args, effect{}
	c.files.enter(tid)
	c.files.refusal = 0
	if handle := ruleFor(number).handle; handle != nil {
		handle(c)
	}
	if errno := c.files.refusal; errno != 0 {
		c.effect.skip, c.effect.errno = true, errno
	}
	delete(d.pipeOpens, tid)
	if c.effect.waitsForPipe {
		d.pipeOpens[tid] = args
	}
	d.conflict = cmp.Or(d.conflict, c.effect.conflict)
	return c.effect
}

// fail kills the command because it cannot be observed any further.
func (d *dispatcher) fail(reason string) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.conflict = cmp.Or(d.conflict, reason)
	d.kill()
}

// record lets the tracer use the recorder between calls.
func (d *dispatcher) record(do func(*recorder)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	do(d.current.files)
}

// takePipeOpen reports whether a thread's interrupted call had passed the listener, and was waiting for a pipe.
func (d *dispatcher) takePipeOpen(tid int, args [6]uint64) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	opening, found := d.pipeOpens[tid]
	delete(d.pipeOpens, tid)
	return found && opening == args
}
