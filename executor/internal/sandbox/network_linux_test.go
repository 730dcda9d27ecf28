package sandbox

import (
	"context"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/tq/tq/internal/testenv"
)

// ownAddress exists only in a network namespace that the test makes.
const ownAddress = "192.0.2.1"

func init() {
	roles["dial"] = func(args []string) error {
		conn, err := net.Dial(args[0], args[1])
		if err == nil {
			return conn.Close()
		}
		return err
	}
	roles["send"] = func([]string) error {
		to := &unix.SockaddrInet4{Addr: [4]byte(net.ParseIP(ownAddress).To4()), Port: 7000}
		socket := must(unix.Socket(unix.AF_INET, unix.SOCK_DGRAM, 0))
		fmt.Println(unix.Sendto(socket, []byte("x"), 0, to), unix.Sendmsg(socket, []byte("x"), nil, to, 0))
		return nil
	}
	roles["talk to itself"] = func(args []string) error {
		listener := must(net.Listen(args[0], os.ExpandEnv(args[1])))
		client := must(net.Dial(args[0], listener.Addr().String()))
		check(must(listener.Accept()).Close())
		must(io.ReadAll(client))
		return client.Close()
	}
	// No socket is bound but by listening or sending.
	roles["use any port"] = func([]string) error {
		at := func(fd int) *unix.SockaddrInet4 {
			return &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: must(unix.Getsockname(fd)).(*unix.SockaddrInet4).Port}
		}
		socket := func(kind int) int { return must(unix.Socket(unix.AF_INET, kind, 0)) }
		listener, server, client := socket(unix.SOCK_STREAM), socket(unix.SOCK_DGRAM), socket(unix.SOCK_DGRAM)
		check(unix.Listen(listener, 1))
		check(unix.Connect(socket(unix.SOCK_STREAM), at(listener)))
		check(unix.Bind(server, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
		check(unix.Sendto(client, []byte("x"), 0, at(server)))
		return unix.Sendto(server, []byte("x"), 0, at(client))
	}
	roles["take the port"] = func([]string) error { // without SO_REUSEADDR
		return unix.Bind(must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM, 0)), &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}, Port: 7000})
	}
	// In a namespace that has ownAddress, it tries that from commands: root, way.
	roles["guard"] = func(args []string) error {
		defer must(net.Listen("tcp", ownAddress+":7000")).Close()
		pool := New(Options{Root: args[0], Scratch: args[0] + "/.tq/tmp", InPlace: args[1] == wayInPlace})
		for _, network := range []bool{false, true} {
			for _, role := range []string{"dial", "send"} {
				result := must(pool.Run(context.Background(), &Spec{
					Args: []string{self(), "tcp", ownAddress + ":7000"}, Env: []string{roleVariable + "=" + role}, Expose: []string{self()},
					Stdout: os.Stdout, Stderr: os.Stdout, Observe: true, Network: network,
				}))
				fmt.Println(role, result.ExitCode, result.Refused)
			}
		}
		return pool.Close()
	}
}

func TestNetworkGuard(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	b.need("observer", b.Abilities().Observe)
	if _, err := exec.Command("/bin/sh", "-c", "PATH="+systemPath+" command -v ip").Output(); err != nil {
		testenv.Skip(t, "ip is not installed")
	}
	for _, way := range []string{wayIsolated, wayInPlace} {
		b.write(way + "/.tq/tmp/")
		cmd := exec.Command(self(), b.root+"/"+way, way)
		cmd.Env = []string{roleVariable + "=guard", "TMPDIR=" + b.outside}
		out, err := inNamespaces(cmd, unix.CLONE_NEWNET, "ip link set lo up; ip address add "+ownAddress+"/32 dev lo").CombinedOutput()
		b.equal(way, fmt.Sprint(string(out), err), `dial tcp 192.0.2.1:7000: connect: network is unreachable
dial 1 [192.0.2.1:7000]
network is unreachable network is unreachable
send 0 [192.0.2.1:7000]
dial 0 []
<nil> <nil>
send 0 []
<nil>`)
	}
}

func TestLoopbackIsAsNewEachTime(t *testing.T) {
	t.Parallel()
	b := isolated(t)
	for _, observe := range []bool{true, false} {
		spec := b.role("talk to itself", "tcp", "127.0.0.1:7000")
		spec.Observe = observe
		b.pass(spec)
		b.pass(b.role("take the port"))
	}
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	defer listener.Close()
	b.contains(b.run(b.role("dial", "tcp", listener.Addr().String())).log, "refused")
}

func TestOthersOnTheLoopback(t *testing.T) {
	t.Parallel()
	b := newBench(t, true)
	b.need("observer", b.Abilities().Observe)
	b.equal("its own", b.pass(b.role("use any port")).Outside, []string{})
	for _, host := range []string{"127.0.0.1", "[::1]"} {
		listener, err := net.Listen("tcp", host+":0")
		if err != nil {
			t.Logf("%s is left out: %v", host, err)
			continue
		}
		defer listener.Close()
		packets := must(net.ListenPacket("udp", host+":0"))
		defer packets.Close()
		b.equal("its own", b.pass(b.role("talk to itself", "tcp", host+":0")).Outside, []string{})
		for _, address := range []net.Addr{listener.Addr(), packets.LocalAddr()} {
			spec := b.role("dial", address.Network(), address.String())
			b.equal("another's", b.pass(spec).Outside, []net.Addr{address})
			spec.Network = true
			b.equal("with the network", b.pass(spec).Outside, []string{})
		}
	}

	deaf := must(unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0))
	defer unix.Close(deaf)
	check(unix.Bind(deaf, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}))
	o := b.run(b.role("dial", "tcp", fmt.Sprint("127.0.0.1:", must(unix.Getsockname(deaf)).(*unix.SockaddrInet4).Port)))
	b.contains(o.log, "refused")
	b.equal("nobody listens", o.Outside, []string{})
}

func TestUnixSockets(t *testing.T) {
	observedBothWays(t, func(b *bench) {
		own := fmt.Sprint("@tq-test-own-", os.Getpid(), b.isolated)
		for _, name := range []string{"$TMPDIR/s", "s", own} {
			b.pass(b.role("talk to itself", "unix", name))
		}
		for _, name := range []string{b.outside + "/s", fmt.Sprint("@tq-test-", os.Getpid(), b.isolated)} {
			listener := must(net.Listen("unix", name))
			listener.(*net.UnixListener).SetUnlinkOnClose(false)
			spec := b.role("dial", "unix", name)
			spec.Expose, spec.Network = append(spec.Expose, b.outside), true
			o := b.run(spec)
			b.equal("exit", o.ExitCode, 0)
			b.contains(o.Incomplete, "through the socket "+name)

			check(listener.Close())
			for o = b.run(spec); o.ExitCode == 0; o = b.run(spec) { // a child forked just then still held it
			}
			b.equal("after a failed connect", o.Incomplete, "")
		}
	})
}
