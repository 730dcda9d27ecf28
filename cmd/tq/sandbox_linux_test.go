package main

import (
	"net"
	"runtime"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/cmd/tq/internal/tqtest"
)

func TestAStepReachesOnlyTheHostsPortsThatItNames(t *testing.T) {
	t.Parallel()
	service, err := net.Listen("tcp", "127.0.0.1:0")
	tqtest.Check(t, err)
	defer service.Close()
	address := service.Addr().String()
	p := tqtest.New(t, map[string]string{"WORKSPACE": `step("s", cmd = ["bash", "-c", ": </dev/tcp/` + strings.Replace(address, ":", "/", 1) + `"])`}).Use(tqtest.Isolated)
	p.Needs("bash")
	_, port, _ := strings.Cut(address, ":")
	p.Run("s=FAIL").Says(t, "this machine's service at "+address, "host_ports = ["+port+"]")

	go func() {
		for conn, err := service.Accept(); err == nil; conn, err = service.Accept() {
			_, _ = conn.Write([]byte("answer\n"))
			conn.Close()
		}
	}()
	p.Write("WORKSPACE", `step("s", cmd = ["bash", "-c", "grep answer </dev/tcp/127.0.0.1/`+port+`"], host_ports = [`+port+`])`)
	p.Run("s=PASS")
	p.Run("s=PASS")

	// In place, that program would be taken for the step's own service.
	p.Write("WORKSPACE", `service("db", cmd = "sleep 1000", ready = `+port+`)`+"\n"+`step("s", cmd = "true", needs = ["db"])`)
	p.Use(tqtest.InPlace).Run("s=FAIL").Says(t, "another program answers at port "+port)
}

// WSL 2 with mirrored networking starts every program under a listener.
func TestStepsAreObservedUnderAnotherListener(t *testing.T) {
	t.Parallel()
	tqtest.EachWay(t, []tqtest.Way{tqtest.Isolated, tqtest.InPlace}, func(t *testing.T, way tqtest.Way) {
		p := tqtest.New(t, map[string]string{
			"WORKSPACE": `step("s", cmd = "cat in >out; test ! -e /dev/fd/3", outputs = ["out"])` + "\n" + `step("lost", cmd = ["./script"])`,
			"in":        "1", "other": "", "script": "#!/no/such/shell\n",
		}).Use(way)
		p.Must("chmod", "+x", "script")
		runtime.LockOSThread() // the filter stays with this thread, which ends with the test
		program := unix.SockFprog{Len: 1, Filter: &unix.SockFilter{Code: unix.BPF_RET | unix.BPF_K, K: unix.SECCOMP_RET_ALLOW}}
		tqtest.Check(t, unix.Prctl(unix.PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		listener, _, errno := unix.Syscall(unix.SYS_SECCOMP, unix.SECCOMP_SET_MODE_FILTER, unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, uintptr(unsafe.Pointer(&program)))
		if errno != 0 {
			t.Fatal(errno)
		}
		defer unix.Close(int(listener))
		p.Run("s=PASS lost=FAIL").Says(t, "and observed", "exit 127")
		p.Write("other", "edited")
		p.Run("s=CACHED", "s")
		p.Write("in", "2")
		p.Run("s=PASS", "s")
	})
}
