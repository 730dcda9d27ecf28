// Package subject is one step while its tests are traced: it runs commands as the step's, and turns what
// they read into observations. Each test runner's package works through it, and implements Runner.
package subject

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/executor/internal/adhoc"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/hostpath"
)

// A Subject is safe for concurrent use.
type Subject struct {
	Step  *spec.Step
	Files *Files
	// Commands is nil where nothing may run.
	Commands *adhoc.Runner
	Jobs     int // tests at once, if they cannot meet
	Explain  func(cause.Cause) string

	mu              sync.Mutex
	cost            Cost
	outside, stamps map[readset.Read]bool
}

// A Cost is the processor time of some commands, and the peak memory of their largest process.
type Cost struct {
	CPU  time.Duration `json:"cpu_ns"`
	Peak int64         `json:"peak_bytes"` // 0 where it could not be read
}

// Cost returns that of all the commands that have run.
func (s *Subject) Cost() Cost {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.cost
}

// A Command runs in the step's sandbox.
type Command struct {
	Args   []string
	Dir    string                  // "" is the step's
	Env    func(map[string]string) // changes the step's variables, unless nil
	Report string                  // as a step's test_report
	Hide   []string                // unless nil, all that is hidden of the workspace
	// Count, unless nil, says afterwards how many tests ran, where the runner may find new ones.
	Count func() int
}

// A Run is a command that has ended. Discard must follow.
type Run struct {
	*adhoc.Result
	logs string
}

// Discard removes what the command printed.
func (r *Run) Discard() { _ = os.RemoveAll(r.logs) }

// Stdout opens the command's standard output.
func (r *Run) Stdout() (*os.File, error) { return os.Open(hostpath.Join(r.logs, "stdout")) }

// excerpt returns the start of what the command complained of.
func (r *Run) excerpt() string {
	for _, name := range []string{"stderr", "stdout"} {
		if file, err := os.Open(hostpath.Join(r.logs, name)); err == nil {
			text, _ := io.ReadAll(io.LimitReader(file, 300))
			if file.Close(); len(text) > 0 {
				return ": " + strings.Join(strings.Fields(string(text)), " ")
			}
		}
	}
	return ""
}

// Try runs a command. An error means that it has no verdict.
func (s *Subject) Try(ctx context.Context, c *Command) (*Run, error) {
	logs, err := s.Commands.NewFolder()
	if err != nil {
		return nil, err
	}
	result, err := s.Commands.Run(ctx, adhoc.Command{
		Step: s.Step, Cmd: c.Args, Dir: cmp.Or(c.Dir, s.Step.Dir), Env: c.Env, TestReport: c.Report, Logs: logs, Hide: c.Hide,
	})
	if err != nil {
		return nil, fmt.Errorf("%s: %w", s.Step.Name, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.cost.CPU += result.CPU
	for _, p := range result.Profile {
		s.cost.Peak = max(s.cost.Peak, p.Peak)
	}
	return &Run{result, logs}, nil
}

// MustPass makes a command's failure a refusal.
func (s *Subject) MustPass(ctx context.Context, what string, c *Command) (*Run, error) {
	r, err := s.Try(ctx, c)
	if err != nil || r.Status == journal.Pass {
		return r, err
	}
	defer r.Discard()
	return nil, Refuse("%s failed (%s)%s", what, r.Failure, r.excerpt())
}

// WhyFails runs a check, and returns what it complained of, or "" if it passed.
func (s *Subject) WhyFails(ctx context.Context, what string, c *Command) (string, error) {
	r, err := s.MustPass(ctx, what, c)
	if IsRefusal(err) {
		return err.Error(), nil
	} else if err == nil {
		r.Discard()
	}
	return "", err
}

// Each calls do for 0 to n-1, several at once where the step's tests share nothing.
func (s *Subject) Each(ctx context.Context, n int, do func(context.Context, int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	step := s.Step
	if group.SetLimit(max(s.Jobs, 1)); s.Commands.InPlace(step) || step.Network || step.Pool != "" || len(step.Writable)+len(step.Caches) > 0 {
		group.SetLimit(1)
	}
	for i := 0; i < n && ctx.Err() == nil; i++ {
		group.Go(func() error { return do(ctx, i) })
	}
	interrupted := ctx.Err()
	return cmp.Or(group.Wait(), interrupted)
}
