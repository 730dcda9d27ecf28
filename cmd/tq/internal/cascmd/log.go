package cascmd

import (
	"context"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/outcomes"
)

// A stepLog is a file of a kept run, or else blobs of a result.
type stepLog struct {
	Step   string         `json:"step"`
	Status journal.Status `json:"status"`
	Run    string         `json:"run,omitempty"`
	Key    string         `json:"key,omitempty"`
	Scope  string         `json:"scope,omitempty"`
	File   string         `json:"file,omitempty"`
	Blobs  []cas.Digest   `json:"blobs,omitempty"`

	result *actions.Result // of Blobs
}

// LogCommand returns tq log.
func LogCommand() *cobra.Command {
	var raw bool
	cmd := verb{least: 1, most: 1, refs: 1, run: func(ctx context.Context, s *source, args []string) error {
		log, err := s.findLog(ctx, args[0])
		if err != nil {
			return err
		}
		if s.asJSON {
			return s.print(log, nil)
		}
		if raw || !s.holdsGoEvents(ctx, log) {
			return s.printLog(ctx, log, "")
		}
		return s.printLog(ctx, log, "go")
	}}.on(&cobra.Command{
		Use:   "log STEP or KEY",
		Short: "Print a step's last log, whether it passed, failed or was cached",
		Long: `Print the log of a step's last run in this checkout. Where the step was CACHED,
that is the log of the run that made the result, here or in CI. The events of
go test -json are printed as go test -v would print them.`,
		Example: "  tq log unit/parser\n  tq log unit/parser --raw | jq .Action\n  tq log e2e@pr/12 --remote",
	})
	cmd.Flags().BoolVar(&raw, "raw", false, "print the bytes as the step wrote them")
	cmd.Flags().Lookup("json").Usage = "print where the log is kept, as JSON"
	cmd.MarkFlagsMutuallyExclusive("raw", "json")
	return cmd
}

func (s *source) findLog(ctx context.Context, text string) (*stepLog, error) {
	if r := parseRef(text); s.remote == nil && r.scope == "" {
		if log, err := s.lastLog(ctx, r.name); log != nil || err != nil {
			return log, err
		}
	}
	result, err := s.result(ctx, text)
	if err != nil {
		return nil, err
	}
	if result.Withdrawn {
		return nil, s.loadPass(ctx, result)
	}
	return logOf(result), nil
}

func logOf(result *actions.Result) *stepLog {
	log := &stepLog{Step: result.Step, Status: journal.Pass, Key: hashOf(result), Scope: string(result.Scope), Blobs: []cas.Digest{result.Log}, result: result}
	if result.Stderr.Size > 0 {
		log.Blobs = append(log.Blobs, result.Stderr)
	}
	return log
}

// lastLog returns nil if no kept run has one for the step.
func (s *source) lastLog(ctx context.Context, name string) (*stepLog, error) {
	var gone *journal.Step // was cached, from a result that the store no longer has
	skipped := false
	for run, step := range s.history() {
		var log *stepLog
		switch {
		case step.Name != name || gone != nil && (step.Key != gone.Key || step.Status != journal.Pass):
			continue
		case step.Log != "":
			log = &stepLog{Step: name, Key: step.Key, Scope: step.Scope, File: hostpath.Join(s.root, step.Log)}
		case step.Status == journal.Cached:
			result, err := s.byHash(ctx, []scope.Scope{scope.Scope(step.Scope)}, step.Key)
			if err != nil && !lost(err) {
				return nil, err
			}
			if result == nil || result.Withdrawn {
				gone = step
				continue
			}
			log = logOf(result)
		default:
			skipped = true
			continue
		}
		if log.Status, log.Run = step.Status, run.ID; skipped {
			s.note("%s was NOT RUN the last time; this log is from run %s", name, run.ID)
		}
		return log, nil
	}
	if gone != nil {
		return nil, fmt.Errorf("%s was CACHED, and its result is not in this machine's store; add --remote, or run it again with its outputs", report.Label(name))
	}
	return nil, nil
}

// holdsGoEvents goes by the step's definition: another program's JSON may look like such events, and must stay whole.
func (s *source) holdsGoEvents(ctx context.Context, log *stepLog) bool {
	var format, command string
	if log.result != nil {
		if receipt, err := s.Receipt(ctx, log.result); err == nil {
			format, command = receipt.Arguments["test_report"], strings.Join(receipt.Cmd, " ")
		}
	} else if i := slices.Index(s.stepNames(), log.Step); i >= 0 {
		format, command = s.project.Steps[i].TestReport, strings.Join(s.project.Steps[i].Cmd, " ")
	}
	return format == "go" || strings.Contains(command, "go test") && strings.Contains(command, " -json")
}

func (s *source) printLog(ctx context.Context, log *stepLog, format string) error {
	printFrom := func(from io.ReadCloser, err error) error {
		if err != nil {
			return fmt.Errorf("the log of %s cannot be read: %w; tq run --rerun makes a new one", report.Label(log.Step), err)
		}
		defer from.Close()
		return outcomes.Readable(format, s.out, from)
	}
	if log.File != "" {
		return printFrom(os.Open(log.File))
	}
	for _, digest := range log.Blobs {
		if err := printFrom(s.Store.Get(ctx, digest)); err != nil {
			return err
		}
	}
	return nil
}
