package sandbox

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/debug"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/access"
)

// A site is a helper's means of running commands.
type site struct {
	root     string
	isolated *isolation // nil in place
	inPlace  inPlace
	next     thread
	programs programCache
}

func newSite(isolate bool, root, dir string) (*site, error) {
	s := &site{root: root, programs: programCache{}}
	// Files that tq's own parent left open are not for commands.
	for _, fd := range numbersIn("/proc/self/fd") {
		unix.CloseOnExec(fd)
	}
	if err := unix.Dup3(unix.Stdin, gateFD, unix.O_CLOEXEC); err != nil {
		return s, fmt.Errorf("the limit on open files is too low: %w", err)
	}
	var err error
	if isolate {
		s.isolated, err = newIsolation(root, dir)
	} else if err = unix.Prctl(unix.PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0); err == nil {
		err = s.inPlace.open()
	}
	if err != nil {
		return s, err
	}
	return s, s.prepare()
}

func (s *site) setMask(paths []string) error { return s.isolated.veil.setMask(paths) }

// prepare does all for the next command that does not depend on what it is.
func (s *site) prepare() error {
	s.next = newThread()
	if s.isolated != nil {
		return s.isolated.prepare(s.next)
	}
	return s.inPlace.temp.renew()
}

func (s *site) close() {
	if s.isolated != nil {
		s.isolated.close()
	} else if s.inPlace.dir != "" {
		s.inPlace.close()
	}
}

// A thread does what it is sent, and ends when the channel is closed. Namespaces,
// filters and capabilities belong to a thread and pass to its children, so each
// command gets one to spoil.
type thread chan func()

func newThread() thread {
	t := make(thread, 2)
	go t.serve()
	return t
}

func (t thread) serve() {
	runtime.LockOSThread()
	if unix.Gettid() == os.Getpid() { // the first thread stands for the process, and cannot end
		go t.serve()
		select {}
	}
	for do := range t {
		do()
	}
}

func (t thread) call(do func() error) error {
	done := make(chan error, 1)
	t <- func() { done <- do() }
	return <-done
}

// A view is the file tree as one command has it.
type view struct {
	zones map[string]zone // by the path at which each begins
	enter func() error    // gives it to the calling thread
	// guarded says whether writes to the host are refused.
	guarded bool
}

func (s *site) viewInPlace(j *job) (*view, error) {
	s.inPlace.lend(j, s.root)
	v := &view{zones: map[string]zone{}, enter: func() error { return nil }}
	writable := slices.Concat([]string{s.root, "/dev", "/proc"}, j.result.Private)
	for _, path := range j.Writable {
		path, err := filepath.EvalSymlinks(path)
		if err != nil {
			return nil, fmt.Errorf("a writable path: %w", err)
		}
		writable = append(writable, path)
		v.zones[path] = zoneShared
	}
	for _, path := range j.result.Private {
		v.zones[path] = zonePrivate
	}
	v.zones[s.root] = zoneWorkspace
	if rights := landlockRights(); rights != 0 && !j.Unconfined {
		v.guarded = true
		v.enter = func() error { return limitWrites(rights, writable, j.stdout, j.stderr) }
	}
	return v, nil
}

func (s *site) run(j *job) error {
	launcher := s.next
	defer close(launcher)
	makeView := s.viewInPlace
	if s.isolated != nil {
		makeView = s.isolated.view
	}
	v, err := makeView(j)
	if err != nil {
		return err
	}
	var o *observer
	if j.Observe {
		o = newObserver(j, s, v)
		defer o.close()
	}
	if err := s.launch(j, launcher, v, o); err != nil {
		return err
	}
	if o != nil {
		o.report()
	}
	if s.isolated != nil {
		return s.isolated.collect(j, o != nil && !o.usedNetwork && j.result.Incomplete == "")
	}
	return nil
}

// launch starts the command from the launcher, and returns when it has ended.
func (s *site) launch(j *job, launcher thread, v *view, o *observer) error {
	var (
		pid      int
		forking  bool
		startErr error
		ready    = make(chan error, 1)
		forked   = make(chan struct{})
	)
	launcher <- func() {
		defer close(forked)
		program, err := s.settle(j, v, o)
		forking = err == nil && program != ""
		ready <- err
		if !forking {
			return
		}
		if o != nil {
			// The child waits for the observer while this thread cannot be
			// stopped, so a collection would wait for ever.
			debug.SetGCPercent(-1)
			defer debug.SetGCPercent(200)
		}
		if pid, startErr = j.fork(program, gateFD); startErr != nil && o != nil {
			knock()
		}
	}
	if err := <-ready; err != nil || !forking {
		return err
	}
	if o != nil {
		o.follow(launcher)
	}
	<-forked
	if startErr != nil {
		j.cannotStart(startErr)
	} else if o == nil {
		j.await(family{leader: pid}, nil)
	}
	return nil
}

// settle makes the calling thread what the command is to be, and returns the
// program to run, if there is one.
func (s *site) settle(j *job, v *view, o *observer) (program string, err error) {
	if err := v.enter(); err != nil {
		return "", err
	}
	if err := unix.PthreadSigmask(unix.SIG_SETMASK, &unix.Sigset_t{}, nil); err != nil {
		return "", err
	}
	if s.isolated != nil && os.Geteuid() != 0 {
		var none [2]unix.CapUserData
		if err := unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &none[0]); err != nil {
			return "", fmt.Errorf("dropping capabilities: %w", err)
		}
	}
	j.result.Started = time.Now()
	look := func(string) {}
	if o != nil {
		if err := o.files.open(); err != nil {
			return "", err
		}
		look = func(path string) { o.files.note(o.files.find(0, path, true), access.Stat) }
	}
	program, ok := j.findProgram(filepath.Join(s.root, j.Dir), look)
	if ok && o != nil {
		if err := o.install(); err != nil {
			j.blind = err.Error()
			return "", nil
		}
	}
	return program, nil
}
