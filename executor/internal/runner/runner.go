// Package runner runs a step's command once, here or on a worker, and says what it did. It neither judges nor stores.
package runner

import (
	"context"
	"io"
	"os"
	"slices"
	"time"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/internal/redact"
	"github.com/tq/tq/executor/internal/sandbox"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
)

// A Runner is a place where commands run.
type Runner interface {
	// Run returns an error only if the command could not be run.
	Run(ctx context.Context, c Command) (*Attempt, error)
}

// A Command is one run, in the world that a launch describes.
type Command struct {
	Launch  *actions.Launch
	Args    []string
	Dir     string
	Timeout time.Duration
	Log     Log
	Extras  Extras
}

// Extras are what a command gets outside its key. A worker ignores them.
type Extras struct {
	Args     []string                      // in place of the step's
	Env      []func(env map[string]string) // each changes the step's variables
	Writable []string                      // host folders
	Profile  bool
	Terminal *Streams // in place of the log
}

// With returns the extras with the arguments, variables and folders of more.
func (e Extras) With(more Extras) Extras {
	e.Args, e.Env, e.Writable = more.Args, slices.Concat(e.Env, more.Env), slices.Concat(e.Writable, more.Writable)
	return e
}

// Streams are the standard files of a command that a person talks to.
type Streams struct{ In, Out, Err *os.File }

// A Log is the files that get a command's streams. They are opened to append, and may be one file.
type Log struct{ Stdout, Stderr *os.File }

// End returns the size of Stderr.
func (l Log) End() int64 {
	end, _ := l.Stderr.Seek(0, io.SeekEnd)
	return end
}

// Rewind drops what a command printed that began when End returned start.
func (l Log) Rewind(start int64) {
	if l.Stdout != l.Stderr {
		_ = l.Stdout.Truncate(0)
	}
	_ = l.Stderr.Truncate(start)
}

// An Attempt is what one run of a command left. Call Result.Release when done with it.
type Attempt struct {
	Command  Command
	Result   *sandbox.Result
	LogStart int64
	LogErr   error // set if the log lacks some of what it printed, so that it must not be judged
}

// Stdout returns what the command wrote to its standard output.
func (a *Attempt) Stdout() io.Reader {
	log, start := a.Command.Log, a.LogStart
	if log.Stdout != log.Stderr {
		start = 0
	}
	end, _ := log.Stdout.Seek(0, io.SeekEnd)
	return io.NewSectionReader(log.Stdout, start, end-start)
}

// Tail returns at most the last n bytes of its standard error.
func (a *Attempt) Tail(n int64) string {
	tail := make([]byte, n)
	read, _ := a.Command.Log.Stderr.ReadAt(tail, max(a.Command.Log.End()-n, a.LogStart))
	return string(tail[:read])
}

// Exit says how the command ended.
func (a *Attempt) Exit() verdict.Exit {
	r := a.Result
	return verdict.Exit{Code: r.ExitCode, Signal: r.Signal, TimedOut: r.TimedOut, Cancelled: r.Cancelled, Limit: a.Command.Timeout, Wall: r.Wall}
}

// AddCost adds the attempt's processor time and processes to a record, with times counted from origin.
func (a *Attempt) AddCost(s *journal.Step, origin time.Time) {
	s.CPU, s.Processes = s.CPU+a.Result.CPU, s.Processes+a.Result.Processes
	mask := redact.Replacer(a.Command.Launch.Action.Secrets())
	for _, p := range a.Result.Profile {
		args := slices.Clone(p.Args)
		for i := range args {
			args[i] = mask.Replace(args[i])
		}
		s.Profile = append(s.Profile, journal.Process{
			PID: p.PID, Parent: p.Parent, Program: mask.Replace(p.Program), Args: args,
			Start: p.Start.Sub(origin), End: p.End.Sub(origin), CPU: p.CPU, Peak: p.Peak,
		})
	}
}
