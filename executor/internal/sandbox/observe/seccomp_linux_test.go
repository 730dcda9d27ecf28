package observe

import (
	"testing"

	"golang.org/x/sys/unix"
)

const (
	allow   = unix.SECCOMP_RET_ALLOW
	notify  = unix.SECCOMP_RET_USER_NOTIF
	trace   = unix.SECCOMP_RET_TRACE
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// evaluate runs a filter on one call, as the kernel would.
func evaluate(t *testing.T, code []unix.SockFilter, arch, number uint32, args [6]uint32) uint32 {
	data := map[uint32]uint32{0: number, 4: arch}
	for i, arg := range args {
		data[uint32(16+8*i)] = arg
	}
	var loaded uint32
	for pc := 0; ; pc++ {
		in, holds := code[pc], false
		switch in.Code {
		case unix.BPF_RET | unix.BPF_K:
			return in.K
		case unix.BPF_LD | unix.BPF_W | unix.BPF_ABS:
			loaded = data[in.K]
			continue
		case unix.BPF_JMP | unix.BPF_JEQ:
			holds = loaded == in.K
		case unix.BPF_JMP | unix.BPF_JGT:
			holds = loaded > in.K
		case unix.BPF_JMP | unix.BPF_JGE:
			holds = loaded >= in.K
		case unix.BPF_JMP | unix.BPF_JSET:
			holds = loaded&in.K != 0
		default:
			t.Fatalf("unknown instruction %+v", in)
		}
		if holds {
			pc += int(in.Jt)
		} else {
			pc += int(in.Jf)
		}
	}
}

// A jump has only 8 bits, so this also fails if the rules outgrow the search.
func TestFilterFindsEveryRule(t *testing.T) {
	code := compile(rules(), nativeArch, false, true)
	for number, r := range rules() {
		conditionHolds := [6]uint32{0: gateFD, 1: unix.SECCOMP_FILTER_FLAG_NEW_LISTENER, 5: 16}
		if number == unix.SYS_CLONE {
			conditionHolds[0] = unix.CLONE_UNTRACED
		}
		want := uint32(allow)
		if r.handle != nil || r.route == routeMissing {
			want = r.route.action(false)
		}
		if got := evaluate(t, code, nativeArch, uint32(number), conditionHolds); got != want {
			t.Errorf("call %d: got %#x, want %#x", number, got, want)
		}
	}
}

func TestFilterActions(t *testing.T) {
	for name, c := range map[string]struct {
		number                   uint32
		args                     [6]uint32
		foreign, traceAll, guard bool
		want                     uint32
	}{
		"no path":                 {number: unix.SYS_READ, want: allow},
		"open":                    {number: unix.SYS_OPENAT, want: notify},
		"open, tracing all":       {number: unix.SYS_OPENAT, traceAll: true, want: trace},
		"gate, tracing all":       {number: unix.SYS_DUP3, args: [6]uint32{gateFD}, traceAll: true, want: notify},
		"another dup3":            {number: unix.SYS_DUP3, args: [6]uint32{5}, want: allow},
		"Unix socket":             {number: unix.SYS_SOCKET, args: [6]uint32{unix.AF_UNIX}, want: allow},
		"IP socket":               {number: unix.SYS_SOCKET, args: [6]uint32{unix.AF_INET}, want: notify},
		"connect":                 {number: unix.SYS_CONNECT, want: trace},
		"sendto with no address":  {number: unix.SYS_SENDTO, want: allow},
		"sendmsg":                 {number: unix.SYS_SENDMSG, want: allow},
		"sendmsg, guarded":        {number: unix.SYS_SENDMSG, guard: true, want: trace},
		"filter with no listener": {number: unix.SYS_SECCOMP, args: [6]uint32{1: unix.SECCOMP_FILTER_FLAG_TSYNC}, want: allow},
		"a plain clone":           {number: unix.SYS_CLONE, args: [6]uint32{unix.CLONE_VM}, want: allow},
		"io_uring":                {number: unix.SYS_IO_URING_SETUP, want: missing},
		"newer than the rules":    {number: newestCall + 1, want: missing},
		"x32":                     {number: foreignBit | unix.SYS_READ, want: trace},
		"another architecture":    {number: unix.SYS_READ, foreign: true, want: trace},
	} {
		arch := uint32(nativeArch)
		if c.foreign {
			arch = unix.AUDIT_ARCH_I386
		}
		if got := evaluate(t, compile(rules(), nativeArch, c.traceAll, c.guard), arch, c.number, c.args); got != c.want {
			t.Errorf("%s: got %#x, want %#x", name, got, c.want)
		}
	}
}
