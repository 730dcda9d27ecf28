package sandbox

import (
	"cmp"

	"os"
	"strconv"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// An observer records what one command touches. Most calls come to its listener,
// which is quick. Its tracer gets signals, forks, execs and the other calls.
type observer struct {
	job      *job
	root     string
	listener int
	launcher int // its thread id

	mu          sync.Mutex // between listener and tracer
	files       tree
	usedNetwork bool
	ownSockets  map[string]bool
	blocking    map[int][6]uint64 // by thread, the arguments of an open that waits for a pipe's other end
	current     call
	textSpace   [unix.PathMax]byte
}

func newObserver(j *job, s *site, v *view) *observer {
	o := &observer{job: j, root: s.root, listener: -1, ownSockets: map[string]bool{}, blocking: map[int][6]uint64{}}
	o.files = tree{view: v, inPlace: s.isolated == nil, programs: s.programs, fd: -1, lack: o.lack}
	for _, fd := range [...]int{j.stdout, j.stderr} {
		if path, err := o.files.readlink(unix.AT_FDCWD, procPath(os.Getpid(), "fd/"+strconv.Itoa(fd))); err == nil {
			o.files.logs = append(o.files.logs, path)
		}
	}
	return o
}

// install filters the calling thread, which from then on must name no path.
func (o *observer) install() (err error) {
	guard := o.files.inPlace && !o.job.Network && !o.job.Unconfined
	o.launcher = unix.Gettid()
	o.listener, err = installFilter(compile(rules(), o.job.TraceAll || !canRestart, guard))
	return err
}

func (o *observer) close() {
	unix.Close(o.listener)
	unix.Close(o.files.fd)
}

func (o *observer) lack(reason string) {
	o.job.result.Incomplete = cmp.Or(o.job.result.Incomplete, reason)
}

func (o *observer) conflict(reason string) {
	o.job.result.Conflict = cmp.Or(o.job.result.Conflict, reason)
	o.job.kill()
}

// A notification is a struct seccomp_notif.
type notification struct {
	id         uint64
	tid, flags uint32
	number     int32
	arch       uint32
	pc         uint64
	args       [6]uint64
}

// A response is a struct seccomp_notif_resp.
type response struct {
	id    uint64
	value int64
	errno int32
	flags uint32
}

func (o *observer) receive(n *notification) error {
	for {
		*n = notification{}
		_, _, errno := unix.Syscall(unix.SYS_IOCTL, uintptr(o.listener), unix.SECCOMP_IOCTL_NOTIF_RECV, uintptr(unsafe.Pointer(n)))
		if errno != unix.EINTR && errno != unix.ENOENT { // the latter if a signal took the call back
			return errorOf(errno)
		}
	}
}

// resume lets a call go ahead.
func (o *observer) resume(n *notification) error {
	r := response{id: n.id, flags: unix.SECCOMP_USER_NOTIF_FLAG_CONTINUE}
	for {
		_, _, errno := unix.RawSyscall(unix.SYS_IOCTL, uintptr(o.listener), unix.SECCOMP_IOCTL_NOTIF_SEND, uintptr(unsafe.Pointer(&r)))
		if errno != unix.EINTR {
			return errorOf(errno)
		}
	}
}

// follow observes the launcher's child until the last of its processes has ended.
func (o *observer) follow(launcher thread) {
	var first notification
	err := o.receive(&first)
	for err == nil && first.number != unix.SYS_DUP3 { // a C library may be at work on the launcher
		_ = o.resume(&first)
		err = o.receive(&first)
	}
	if err == nil && int(first.tid) == o.launcher { // there is no child
		_ = o.resume(&first)
		return
	}
	t := newTracer(o)
	leader := int(first.tid)
	if err == nil {
		if err = t.attach(leader); err == nil {
			err = o.resume(&first)
		}
		if err != nil {
			_ = unix.Kill(leader, unix.SIGKILL)
		}
	}
	if err != nil {
		// Without a listener, every call that waits for it fails.
		o.job.blind = "cannot trace a child: " + err.Error()
		unix.Close(o.listener)
		o.listener = -1
		o.job.await(family{leader: leader}, nil)
		return
	}
	listening := make(chan struct{})
	go func() {
		defer close(listening)
		o.listen()
	}()
	o.job.await(family{leader: leader}, t.event)
	launcher <- func() { _ = unix.Dup3(gateFD, gateFD, lastKnock) }
	<-listening
	t.report()
}

// lastKnock is the flags with which the launcher tells the listener to stop.
const lastKnock = -1

func (o *observer) listen() {
	var n notification
	for {
		if err := o.receive(&n); err != nil {
			o.mu.Lock()
			o.conflict("the observer failed: " + err.Error())
			o.mu.Unlock()
			return
		}
		o.mu.Lock()
		o.handle(int(n.tid), uint64(n.number), n.args)
		stopped := o.job.result.Conflict != ""
		o.mu.Unlock()
		if int(n.tid) == o.launcher {
			if _ = o.resume(&n); int32(n.args[2]) == lastKnock {
				return
			}
		} else if !stopped { // else it waits to be killed, and prints no complaint
			_ = o.resume(&n) // fails if the caller has died
		}
	}
}

// handle records one call. What it returns holds until the next.
func (o *observer) handle(tid int, number uint64, args [6]uint64) *call {
	o.current = call{observer: o, tid: tid, args: args}
	delete(o.blocking, tid)
	if number <= newestCall && tid != o.launcher {
		if handle := rulesByNumber()[number].handle; handle != nil {
			handle(&o.current)
		}
	}
	return &o.current
}

func (o *observer) report() {
	result := &o.job.result
	result.Observed = true
	if o.files.inPlace {
		if root := o.files.find(0, o.root, false); root != nil {
			result.Changes = o.files.changes(nil, root, "")
		}
	}
	result.Accesses = make([]access.Access, len(o.files.accesses))
	for i, a := range o.files.accesses {
		result.Accesses[i] = *a
	}
}
