package sandbox

import (
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

// interruptible has Go's handler for SIGURG interrupt calls as C programs' handlers
// do, and sends the signal to the calling thread at each tick that is due.
func interruptible(tick time.Duration, due func() bool) {
	var action struct{ handler, flags, restorer, mask uint64 }
	const restart = 0x10000000
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGURG), 0, uintptr(unsafe.Pointer(&action)), 8, 0, 0)
	action.flags &^= restart
	_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGURG), uintptr(unsafe.Pointer(&action)), 0, 8, 0, 0)
	signalRepeatedly(unix.SIGURG, tick, due)
}

func always() bool { return true }

func signalRepeatedly(signal unix.Signal, tick time.Duration, due func() bool) {
	runtime.LockOSThread()
	pid, tid := os.Getpid(), unix.Gettid()
	go func() {
		for pause := unix.NsecToTimespec(tick.Nanoseconds()); ; {
			_ = unix.Nanosleep(&pause, nil)
			if due() {
				_ = unix.Tgkill(pid, tid, signal)
			}
		}
	}()
}

func init() {
	roles["storm"] = func(args []string) error {
		// Where a signal takes longer than a tick, as under an emulator, endless ones would leave no time for the calls.
		var left atomic.Int64
		interruptible(100*time.Microsecond, func() bool { return left.Add(-1) >= 0 })
		results := map[string]int{}
		for range must(strconv.Atoi(args[0])) / 4 {
			left.Store(4)
			fd, err := unix.Open("f", unix.O_RDONLY, 0)
			unix.Close(fd)
			results[fmt.Sprint(err, unix.Stat("none", new(unix.Stat_t)), unix.Mkdir("d", 0o755), unix.Chdir("."))]++
		}
		fmt.Print(results)
		return nil
	}
	roles["wait for a pipe"] = func([]string) error {
		check(unix.Mkfifo(os.TempDir()+"/pipe", 0o600))
		interruptible(20*time.Millisecond, always)
		_, err := unix.Open(os.TempDir()+"/pipe", unix.O_RDONLY, 0)
		fmt.Print(err)
		return nil
	}
	roles["stop a child"] = func([]string) error {
		child := exec.Command("sh", "-c", "kill -STOP $$; echo resumed")
		child.Stdout = os.Stdout
		check(child.Start())
		var status unix.WaitStatus
		must(unix.Wait4(child.Process.Pid, &status, unix.WUNTRACED, nil))
		if status.Stopped() {
			fmt.Println("stopped")
		}
		check(child.Process.Signal(unix.SIGCONT))
		return child.Wait()
	}
	roles["ignore a signal"] = func([]string) error {
		ignore := struct{ handler, flags, restorer, mask uint64 }{handler: 1}
		_, _, _ = unix.RawSyscall6(unix.SYS_RT_SIGACTION, uintptr(unix.SIGWINCH), uintptr(unsafe.Pointer(&ignore)), 0, 8, 0, 0)
		signalRepeatedly(unix.SIGWINCH, time.Millisecond, always)
		timer, poller := must(unix.TimerfdCreate(unix.CLOCK_MONOTONIC, 0)), must(unix.EpollCreate1(0))
		check(unix.EpollCtl(poller, unix.EPOLL_CTL_ADD, timer, &unix.EpollEvent{Events: unix.EPOLLIN}))
		check(unix.TimerfdSettime(timer, 0, &unix.ItimerSpec{Value: unix.NsecToTimespec(100e6)}, nil))
		_, err := unix.EpollWait(poller, make([]unix.EpollEvent, 1), -1)
		return err
	}
}

func TestSignalsChangeNoResult(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.write("f", "d/")
		calls := "100000"
		b.traceAll = !b.isolated
		if b.traceAll || testing.Short() {
			calls = "4000"
		}
		spec := b.role("storm", calls)
		observed := b.pass(spec).log
		spec.Observe = false
		b.equal("results", observed, b.pass(spec).log)
	})
}

func TestSignalsInterruptOnlyWhatTheyWould(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.equal("open", b.pass(b.role("wait for a pipe")).log, unix.EINTR)
		if runtime.GOARCH == "amd64" { // only there can the tracer restart a call
			spec := b.role("ignore a signal")
			spec.Env = append(spec.Env, "GODEBUG=asyncpreemptoff=1")
			b.pass(spec)
		}
	})
}

func TestJobControl(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		b.equal("log", b.pass(b.role("stop a child")).log, "stopped\nresumed\n")
	})
}
