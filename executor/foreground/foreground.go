// Package foreground runs services for a person, such as dev servers: in the checkout as it is, with the
// user's variables and network. It holds no lock, so other runs go on meanwhile.
package foreground

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"regexp"
	"sync"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/service"
	"github.com/tq/tq/internal/fsutil"
	"github.com/tq/tq/internal/hostpath"
)

// Options say where services run.
type Options struct {
	Root    string
	Environ []string
	Out     io.Writer // gets whole lines, from several goroutines
	Prefix  func(name string) string
}

// A Failure is a service that ended badly or never got ready.
type Failure struct{ error }

type group struct {
	Options
	pool    *sandbox.Pool
	stdin   *os.File
	fail    context.CancelCauseFunc
	running sync.WaitGroup
	started map[string]func() error
}

// Run starts each service once those that it needs are ready. It returns when ctx ends or all have ended.
// One that fails stops the others.
func Run(ctx context.Context, o Options, named []*spec.NamedService) error {
	scratch, err := os.MkdirTemp("", "tq-services-")
	if err != nil {
		return err
	}
	defer fsutil.RemoveAll(scratch) //nolint:errcheck // it is empty
	// Some watchers stop when their input ends, so it is a pipe that stays open.
	stdin, open, err := os.Pipe()
	if err != nil {
		return err
	}
	defer stdin.Close()
	defer open.Close()
	// The sandbox only sees to it that no process outlives tq.
	g := &group{Options: o, stdin: stdin, started: map[string]func() error{}, pool: sandbox.New(sandbox.Options{Root: o.Root, Scratch: scratch, InPlace: true, NoObserve: true})}
	defer g.pool.Close()
	all, fail := context.WithCancelCause(ctx)
	g.fail = fail
	defer fail(nil)
	for _, n := range named {
		for _, s := range n.Services {
			g.started[s.Name] = sync.OnceValue(func() error { return g.start(all, s) })
		}
	}
	for _, n := range named {
		g.running.Go(func() {
			for _, s := range n.Services {
				if err := g.started[s.Name](); err != nil {
					fail(Failure{err})
					return
				}
			}
		})
	}
	g.running.Wait()
	if ctx.Err() != nil {
		return nil
	}
	return context.Cause(all)
}

// start returns when the service is ready.
func (g *group) start(ctx context.Context, s spec.Service) error {
	log := &startOfLog{}
	probe := service.Probe{Service: s, Dir: hostpath.Join(g.Root, s.Dir), Environ: service.Environ(g.Environ, s), Log: log.text}
	if err := probe.CheckFree(ctx); err != nil {
		return err
	}
	out, in, err := os.Pipe()
	if err != nil {
		return err
	}
	alive, ended := context.WithCancelCause(ctx)
	lines, copied := &service.Prefixer{To: g.Out, Prefix: g.Prefix(s.Name)}, make(chan struct{})
	go func() {
		defer close(copied)
		_, _ = io.Copy(io.MultiWriter(lines, log), out) // neither fails
		lines.Flush()
		out.Close()
	}()
	g.running.Go(func() {
		result, err := g.pool.Run(ctx, &sandbox.Spec{Args: s.Cmd, Dir: s.Dir, Env: probe.Environ, Stdin: g.stdin, Stdout: in, Stderr: in, Unconfined: true})
		in.Close()
		<-copied
		if err == nil && result.ExitCode != 0 {
			err = fmt.Errorf("the service %s ended (exit %d)", s.Name, cmp.Or(max(result.ExitCode, 0), 128+result.Signal))
		}
		if err != nil {
			g.fail(Failure{err})
		}
		ended(fmt.Errorf("the service %s ended before it was ready", s.Name))
	})
	if s.Ready.String() == "" {
		return nil
	}
	if err = probe.Await(alive); err == nil {
		fmt.Fprintln(g.Out, g.Prefix(s.Name)+"tq: ready")
	}
	return err
}

// startOfLog keeps what a service prints first, in which its line of readiness is sought.
type startOfLog struct {
	mu   sync.Mutex
	kept []byte
}

const maxKept = 1 << 20

func (l *startOfLog) Write(data []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.kept = append(l.kept, data[:min(len(data), maxKept-len(l.kept))]...)
	return len(data), nil
}

func (l *startOfLog) text() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return regexp.MustCompile(`\x1b\[[0-9;]*m`).ReplaceAll(l.kept, nil) // colours
}
