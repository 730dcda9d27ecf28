// Package tracecmd is tq trace: it records what each test touches, checks the records,
// and lists the tests that a change reaches.
package tracecmd

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"runtime"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/cmd/tq/internal/words"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/executor/traces"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/command"
	"github.com/tq/tq/internal/hostpath"
)

// A request is what all the subcommands share.
type request struct {
	options session.Options
	json    bool
	jobs    int

	session  *session.Session // while withTracer holds it
	root     string
	store    recording.Folder
	out, err io.Writer
}

// Command returns tq trace.
func Command() *cobra.Command {
	r := &request{}
	cmd := &cobra.Command{
		Use:   "trace",
		Short: "Record what each test touches, and list the tests that a change reaches",
		Long: `Record the files that each test reads and, where tq can tell, the functions that it runs.
These commands use the newest traces of this checkout, in .tq/traces or TQ_TRACE_DIR.
'tq run --trace' makes them too, and 'tq run --affected' runs by them.

The checks (census, audit, file-census, overhead) exit 0 when met, 1 when not, and
2 when they cannot measure.`,
		Example: `  tq trace record unit
  tq trace census
  tq trace affected origin/master`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	flags := cmd.PersistentFlags()
	flags.BoolVar(&r.json, "json", false, "print JSON")
	flags.StringVar(&r.options.Mode, "mode", "", "select by a `MODE` of the WORKSPACE")
	flags.StringVar(&r.options.Remote, "remote", "", "the shared cache at `ADDR`, or off, for the steps that run as usual (TQ_REMOTE)")
	flags.IntVarP(&r.jobs, "jobs", "j", 0, "run `N` tests at once (default one for each processor)")
	cmd.AddCommand(r.recordCommand(), r.censusCommand(), r.auditCommand(), r.fileCensusCommand(), r.overheadCommand(), r.affectedCommand())
	return cmd
}

// action makes a command's RunE. With needsTraces it does nothing if the store is missing.
func (r *request) action(needsTraces bool, do func(ctx context.Context, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if cmd.Flags().Changed("jobs") && r.jobs < 1 {
			return errors.New("--jobs must be at least 1")
		}
		file, err := workspace.Find(".")
		if err != nil {
			return err
		}
		r.options.Dir, r.options.Environ, r.options.Words, r.root = ".", command.Environ(), words.English{}, hostpath.Dir(file)
		r.out, r.err = cmd.OutOrStdout(), cmd.ErrOrStderr()
		r.store = recording.FolderOf(r.root, os.Getenv)
		if err := r.store.Exists(); needsTraces && err != nil {
			return err
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		return exit.OrInterrupted(ctx, do(ctx, args))
	}
}

// steps returns the steps that names select, without the needs that would only come along.
func steps(ctx context.Context, w *session.Session, names []string) ([]*spec.Step, error) {
	all, err := selection.Select(ctx, w, selection.Selection{Names: names})
	if err != nil || len(names) == 0 {
		return all, err
	}
	named := map[*spec.Step]bool{}
	for _, name := range names {
		matches, _ := selection.Match(w.Project, name) // Select has matched them
		for _, step := range matches {
			named[step] = true
		}
	}
	return slices.DeleteFunc(all, func(step *spec.Step) bool { return !named[step] }), nil
}

func (r *request) lookAt(ctx context.Context, names []string) ([]*spec.Step, error) {
	w, err := session.Open(r.options)
	if err != nil {
		return nil, err
	}
	defer w.Close()
	return steps(ctx, w, names)
}

// withTracer holds the checkout while use runs.
func (r *request) withTracer(ctx context.Context, names []string, use func(*traces.Tracer, []*spec.Step) error) (err error) {
	options := r.options
	options.Emit = report.Warnings(r.err, os.Getenv)
	w, err := session.OpenForRun(ctx, options)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, w.Close()) }()
	chosen, err := steps(ctx, w, names)
	if err != nil {
		return err
	}
	cache := w.NewCache()
	defer cache.Close()
	r.session = w
	return use(traces.New(w, cache, cmp.Or(r.jobs, runtime.GOMAXPROCS(0))), chosen)
}

// needsOf returns the names of the steps that steps need directly.
func needsOf(steps []*spec.Step) (names []string) {
	for _, step := range steps {
		for _, need := range step.Needs {
			names = append(names, need.Name)
		}
	}
	slices.Sort(names)
	return slices.Compact(names)
}

// runAsUsual is tq run, on standard error. It returns each step's record.
func (r *request) runAsUsual(ctx context.Context, names []string) (map[string]*journal.Step, error) {
	records := map[string]*journal.Step{}
	if len(names) == 0 {
		return records, nil
	}
	display := report.New(report.Options{Out: r.err, Root: r.root, Getenv: os.Getenv})
	defer display.Close()
	options := r.options
	options.Emit = display.Handle
	w, err := session.OpenForRun(ctx, options)
	if err != nil {
		return nil, err
	}
	run, err := executor.Run(ctx, w, executor.RunOptions{
		Selection: selection.Selection{Names: names}, Jobs: r.jobs,
		Report: func(run *journal.Run) []byte { return report.Text(run, r.root) },
	})
	if err = errors.Join(err, w.Close(), ctx.Err()); err != nil {
		return nil, err
	}
	for _, step := range run.Steps {
		records[step.Name] = step
	}
	return records, nil
}

// makeNeeds runs, as usual, what the named steps need.
func (r *request) makeNeeds(ctx context.Context, names []string) (map[string]*journal.Step, error) {
	chosen, err := r.lookAt(ctx, names)
	if err != nil {
		return nil, err
	}
	return r.runAsUsual(ctx, needsOf(chosen))
}

func unmade(record *journal.Step) bool {
	return record == nil || record.Status.Failed() || record.Status == journal.NotRun
}

// print writes value as JSON if that was asked for, and else calls text.
func (r *request) print(value any, text func()) error {
	if !r.json {
		text()
		return nil
	}
	return report.JSON(r.out, value)
}

// line prints one line, in which what users named stays text.
func line(out io.Writer, format string, args ...any) {
	fmt.Fprintln(out, report.Label(fmt.Sprintf(format, args...)))
}

func testName(id recording.TestID) string {
	name := id.Step
	if id.Package != "" {
		name += " " + id.Package
	}
	return name + " " + cmp.Or(id.Test, "*")
}
