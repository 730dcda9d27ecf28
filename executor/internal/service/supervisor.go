package service

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

// A step with services runs under a supervisor, which is this program again, inside the step's sandbox.
// So the services share the step's network and files, are observed with it, and end with it.

const supervisorName = "tq-services"

// Supervised returns the arguments with which this program starts a step's services, and then a command.
func Supervised(step *spec.Step, args []string) []string {
	services := slices.Clone(step.Services)
	for i := range services {
		services[i].Dir, _ = hostpath.Rel(step.Dir, services[i].Dir) // both are from the root
	}
	text, _ := json.Marshal(services)
	return append([]string{supervisorName, string(text)}, args...)
}

// Main returns at once, unless this process was started with the arguments of Supervised.
func Main() {
	var services []spec.Service
	if len(os.Args) < 3 || os.Args[0] != supervisorName || json.Unmarshal([]byte(os.Args[1]), &services) != nil {
		return
	}
	// The command gets these signals too, and its end decides.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGINT, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	ctx, fail := context.WithCancelCause(context.Background())
	s := &supervisor{fail: fail}
	status := s.run(ctx, services, os.Args[2:], signals)
	s.stop()
	if status.signal != 0 {
		command.EndBy(status.signal)
	}
	os.Exit(status.code)
}

type supervisor struct {
	fail    context.CancelCauseFunc
	running []*instance
}

type instance struct {
	name, log string
	kill      func(syscall.Signal)
	ended     chan struct{}
}

// A failure is a service's, whose log says more.
type failure struct {
	error
	of *instance
}

// An ending is how the supervisor ends.
type ending struct {
	code   int
	signal syscall.Signal
}

func (s *supervisor) run(ctx context.Context, services []spec.Service, args []string, signals <-chan os.Signal) ending {
	started := make(chan error, 1)
	starting, cancel := context.WithCancel(ctx)
	defer cancel()
	go func() { started <- s.startAll(starting, services) }()
	select {
	case sig := <-signals:
		cancel()
		<-started //nolint:errcheck // the signal is the outcome
		return ending{signal: sig.(syscall.Signal)}
	case err := <-started:
		if err != nil {
			return report(err)
		}
	}
	cmd := command.New(ctx, "", nil, args)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	err := cmd.Run()
	switch {
	case ctx.Err() != nil && len(signals) == 0:
		return report(context.Cause(ctx))
	case cmd.ProcessState == nil:
		report(err)
		return ending{code: 127}
	}
	if status := cmd.ProcessState.Sys().(syscall.WaitStatus); status.Signaled() {
		return ending{signal: status.Signal()}
	}
	return ending{code: cmd.ProcessState.ExitCode()}
}

func (s *supervisor) startAll(ctx context.Context, services []spec.Service) error {
	for _, service := range services {
		in := &instance{name: service.Name, log: hostpath.Join(os.TempDir(), url.QueryEscape(service.Name)+".log"), ended: make(chan struct{})}
		probe := Probe{service, service.Dir, Environ(os.Environ(), service), func() []byte {
			text, _ := os.ReadFile(in.log)
			return text
		}}
		if err := probe.CheckFree(ctx); err != nil {
			return err
		}
		if err := s.start(in, probe); err != nil {
			return fmt.Errorf("the service %s could not start: %w", service.Name, err)
		}
		if err := probe.Await(ctx); errors.As(err, new(failure)) {
			return err
		} else if err != nil {
			return failure{err, in}
		}
	}
	return nil
}

func (s *supervisor) start(in *instance, p Probe) error {
	log, err := os.OpenFile(in.log, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o666)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := command.New(context.Background(), p.Dir, p.Environ, p.Cmd)
	cmd.Stdout, cmd.Stderr = log, log
	if in.kill, err = startApart(cmd); err != nil {
		return err
	}
	s.running = append(s.running, in)
	go func() {
		defer close(in.ended)
		how := "it must stay in the foreground"
		if err := cmd.Wait(); err != nil {
			how = err.Error()
		}
		s.fail(failure{fmt.Errorf("the service %s ended (%s)", in.name, how), in})
	}()
	return nil
}

// stopGrace lets a database give back what outlives a killed process, such as shared memory.
const stopGrace = time.Second

func (s *supervisor) stop() {
	limit := time.Now().Add(stopGrace)
	for _, in := range slices.Backward(s.running) {
		in.kill(syscall.SIGTERM)
		select {
		case <-in.ended:
		case <-time.After(time.Until(limit)):
			in.kill(syscall.SIGKILL)
		}
	}
}

// maxLog is how much of a failed service's log goes to the step's.
const maxLog = 64 << 10

func report(err error) ending {
	if f, ok := errors.AsType[failure](err); ok {
		if log, err := os.Open(f.of.log); err == nil {
			size, _ := log.Seek(0, io.SeekEnd)
			lines := &Prefixer{To: os.Stderr, Prefix: "[" + f.of.name + "] "}
			_, _ = io.Copy(lines, io.NewSectionReader(log, max(size-maxLog, 0), maxLog))
			lines.Flush()
			log.Close()
		}
	}
	fmt.Fprintln(os.Stderr, "tq:", err)
	return ending{code: 1}
}
