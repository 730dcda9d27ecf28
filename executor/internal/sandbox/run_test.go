package sandbox

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/testenv"
)

// observedOrNot runs a test in each of the four ways.
func observedOrNot(t *testing.T, test func(b *bench, observe bool)) {
	t.Parallel()
	for _, observe := range []bool{true, false} {
		t.Run(fmt.Sprint("observe=", observe), func(t *testing.T) {
			bothWays(t, func(b *bench) { test(b, observe) })
		})
	}
}

func TestVerdicts(t *testing.T) {
	observedOrNot(t, func(b *bench, observe bool) {
		b.write("data=x", "sub/bin/tool=#!/bin/sh\necho tool $1", "orphan=#!/no/such/interpreter\n")
		for _, c := range []struct {
			args         []string
			dir, log     string
			exit, signal int
		}{
			{args: []string{"sh", "-c", "cat; echo out; echo err >/dev/stderr; exit 3"}, exit: 3, log: "err"},
			{args: []string{"sh", "-c", "kill -TERM $$"}, exit: -1, signal: int(syscall.SIGTERM)},
			{args: []string{"tool", "ü x"}, dir: "sub", log: "tool ü"},
			{args: []string{"no-such-tool"}, exit: 127, log: "no-such-tool: command not found"},
			{args: []string{"./orphan"}, exit: 127, log: "./orphan"},
			{args: []string{"./data"}, exit: 126, log: "permission denied"},
			{args: []string{"true", "a\x00b"}, exit: 126, log: "invalid argument"},
			{args: []string{"true"}, dir: "gone", exit: 126, log: "cannot enter the folder gone"},
		} {
			o := b.run(&Spec{Args: c.args, Dir: c.dir, Env: []string{"PATH=bin:" + systemPath}, Observe: observe})
			b.equal(fmt.Sprint(c.args), []int{o.ExitCode, o.Signal}, []int{c.exit, c.signal})
			b.equal("observed", o.Observed, observe && b.Abilities().Observe.OK)
			b.contains(o.log, c.log)
		}
	})
}

func TestBadSpecs(t *testing.T) {
	bothWays(t, func(b *bench) {
		for want, spoil := range map[string]func(*Spec){
			"is empty":         func(s *Spec) { s.Args = nil },
			"not a clean path": func(s *Spec) { s.Hide = []string{"../x"} },
			"no file":          func(s *Spec) { s.Stderr = nil },
		} {
			spec := b.shell("true")
			spec.Stdout, spec.Stderr = os.Stderr, os.Stderr
			spoil(spec)
			_, err := b.Pool.Run(b.Context(), spec)
			b.contains(fmt.Sprint(err), want)
		}
		b.pass(b.shell("true"))
		check(b.Close())
		_, err := b.runner(&Spec{Args: []string{"true"}, Stdout: os.Stderr, Stderr: os.Stderr})
		b.contains(fmt.Sprint(err), "closed")
	})
}

func TestToolchainGoIsObserved(t *testing.T) {
	testenv.Toolchain(t)
	goTool, err := exec.LookPath("go")
	if err != nil {
		testenv.Skip(t, "go is not on PATH")
	}
	goRoot := strings.TrimSpace(string(must(exec.Command(goTool, "env", "GOROOT").Output())))
	observedBothWays(t, func(b *bench) {
		b.write("go.mod=module m\ngo 1.22\n", "p/p.go=package p\n", "README=unread")
		spec := b.shell(`"$GOROOT/bin/go" build -buildvcs=false -o p.a ./p`)
		spec.Env, spec.Expose = append(spec.Env, "GOROOT="+goRoot), []string{goRoot}
		o := b.pass(spec)
		b.equal("source, README", []access.Op{o.access("p/p.go").Ops & access.Read, o.access("README").Ops}, []access.Op{access.Read, 0})
		b.equal("changes", o.changes(), "p.a")
	})
}

func TestHomeAndTempAreNewEachTime(t *testing.T) {
	bothWays(t, func(b *bench) {
		for range 3 {
			o := b.pass(b.shell(`find "$HOME" "$TMPDIR" -mindepth 1; mkdir -p "$HOME/a/b"; chmod 0 "$HOME/a"; touch "$TMPDIR/c"; umask; echo "$HOME"`))
			umask, home, _ := strings.Cut(strings.TrimSpace(o.log), "\n")
			b.equal("log", umask, "0022")
			b.contains(strings.Join(o.Private, " "), home)
		}
		spec := b.shell(`echo "$HOME"`)
		spec.Env = append(spec.Env, "HOME=/chosen")
		b.equal("HOME", b.pass(spec).log, "/chosen\n")
	})
}

func TestConcurrentCommandsReuseHelpers(t *testing.T) {
	bothWays(t, func(b *bench) {
		var workers sync.WaitGroup
		for worker := range 3 {
			workers.Go(func() {
				for i := range 10 {
					name := fmt.Sprintf("f%d-%d", worker, i)
					o := b.run(b.shell("echo " + name + " > " + name))
					b.equal("content", string(must(os.ReadFile(o.Writes+"/"+name))), name+"\n")
					o.Release()
				}
			})
		}
		workers.Wait()
		if started := b.started; started > 3 {
			b.Errorf("%d helpers for 3 commands at a time", started)
		}
	})
}

// stubborn leaves a grandchild that ignores polite signals, and holds the output open.
const stubborn = `sh -c 'trap "" TERM INT HUP QUIT; echo ready; exec sleep 1000' & `

func TestNothingOutlivesTheCommand(t *testing.T) {
	observedOrNot(t, func(b *bench, observe bool) {
		spec := b.shell(stubborn + `read _ < "$OUTSIDE/go"`)
		spec.Observe = observe
		b.equal("exit", b.start(b.runner, spec).proceed().ExitCode, 0)
	})
}

func TestCancel(t *testing.T) {
	bothWays(t, func(b *bench) {
		ctx, cancel := context.WithCancel(b.Context())
		run := func(spec *Spec) (*Result, error) { return b.Pool.Run(ctx, spec) }
		// The main process ends at once. Its child still gets the time to tidy up.
		l := b.start(run, b.shell(`sh -c 'trap "sleep 0.1; echo tidied; exit" TERM; sh -c "echo ready; exec sleep 1000" & wait' & wait`))
		cancel()
		o := l.wait()
		b.equal("cancelled, signal, log", []any{o.Cancelled, o.Signal, o.log}, []any{true, int(syscall.SIGTERM), "tidied\n"})

		spec := b.shell("touch ran")
		spec.Stdout, spec.Stderr = os.Stderr, os.Stderr
		result := must(run(spec))
		b.equal("already cancelled", []any{result.Cancelled, len(result.Changes)}, []any{true, 0})
		b.pass(b.shell("test ! -e ran"))
	})
}

func TestCancelKillsInTheEnd(t *testing.T) {
	bothWays(t, func(b *bench) {
		ctx, cancel := context.WithCancel(b.Context())
		spec := b.shell(stubborn + "wait")
		spec.Observe = b.isolated // each run takes the whole grace, so two cover both choices
		l := b.start(func(spec *Spec) (*Result, error) { return b.Pool.Run(ctx, spec) }, spec)
		cancel()
		b.equal("cancelled", l.wait().Cancelled, true)
	})
}

func init() {
	roles["hang"] = func([]string) error {
		time.Sleep(time.Hour)
		return nil
	}
	// As tq does, it runs a script in a workspace: root, way, script.
	roles["pool"] = func(args []string) error {
		scratch := args[0] + "/.tq/inner"
		check(os.MkdirAll(scratch, 0o755))
		pool := New(Options{Root: args[0], Scratch: scratch, InPlace: args[1] == wayInPlace})
		result, err := pool.Run(context.Background(), &Spec{
			Args: []string{"sh", "-ec", args[2]}, Env: []string{"PATH=" + systemPath},
			Stdout: os.Stdout, Stderr: os.Stderr, Observe: true,
		})
		if err == nil {
			can := pool.Abilities()
			fmt.Printf("exit %d, isolated %v, observed %v\n%s\n%s\n", result.ExitCode, result.Isolated, result.Observed, can.Isolate.Cause, can.Isolate.Remedy)
		}
		return errors.Join(err, pool.Close())
	}
}

func TestTimeoutSaysWhatWasRunning(t *testing.T) {
	bothWays(t, func(b *bench) {
		spec := b.role("hang")
		spec.Args = []string{"sh", "-c", `ulimit -c unlimited 2>/dev/null; "$0" 'an argument'; true`, self()}
		// On a busy machine the program may not have got that far by the time.
		for spec.Timeout = 300 * time.Millisecond; ; spec.Timeout *= 3 {
			o := b.run(spec)
			if !strings.Contains(o.log, "time.Sleep") && spec.Timeout < 10*time.Second {
				continue
			}
			b.equal("timed out", o.TimedOut, true)
			b.contains(o.log, "timed out after "+spec.Timeout.String(), "an argument", "goroutine ", "time.Sleep")
			b.equal("core files", listTree(o.Writes), "")
			return
		}
	})
}

func (b *bench) poolProcess(script string) *exec.Cmd {
	way := map[bool]string{true: wayIsolated, false: wayInPlace}[b.isolated]
	b.write("inner/")
	cmd := exec.Command(self(), b.root+"/inner", way, script)
	cmd.Env = []string{roleVariable + "=pool", "TMPDIR=" + b.outside}
	return cmd
}

func TestNothingOutlivesTheCaller(t *testing.T) {
	bothWays(t, func(b *bench) {
		cmd := b.poolProcess(stubborn + "wait")
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
		out := must(cmd.StdoutPipe())
		cmd.Stderr = cmd.Stdout // the helper holds this too
		check(cmd.Start())
		must(io.ReadFull(out, make([]byte, len("ready\n"))))
		check(syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL))
		b.equal("more output", string(must(io.ReadAll(out))), "")
		b.contains(cmd.Wait().Error(), "killed")
		b.equal("temporary files", listTree(b.outside), "")
	})
}

func TestCommandStartsWithOrdinarySettings(t *testing.T) {
	bothWays(t, func(b *bench) {
		cmd := b.poolProcess(`ulimit -Sn; umask; sh -c 'kill -INT $$; echo ignored' || :; sh -c 'kill -HUP $$; echo ignored' || :; (: <&7) 2>/dev/null && echo leaked; :`)
		cmd.Path = "/bin/sh"
		cmd.Args = append([]string{"sh", "-c", `ulimit -Sn 500; umask 077; trap "" INT HUP; exec "$@" 7</dev/null`, "sh"}, cmd.Args...)
		out := string(must(cmd.Output()))
		b.contains(out, "500\n0022\nexit 0, isolated "+strconv.FormatBool(b.isolated))
	})
}
