// Package reportcmd is tq report. It only reads the records of past runs, so it
// changes no selection and no verdict, and it writes only the files that it is given.
package reportcmd

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
)

type options struct {
	json, flaky, list  bool
	html, trace, junit string

	root     string
	out, err io.Writer
}

// Command returns tq report.
func Command() *cobra.Command {
	var o options
	cmd := &cobra.Command{
		Use:   "report [RUN [RUN]]",
		Short: "Say a past run again, compare two, or rank the flaky steps",
		Long: `Say a past run again, with its critical path, or compare two.

RUN is a run's number or id, as --list shows them, or "last", the default.
A FILE of - is standard output.`,
		Example: `  tq report                     the last run, and its critical path
  tq report 41 last             what was gained, lost and slower since run 41
  tq report --html run.html     timeline, graph and failures on one page
  tq report --flaky             the steps that fail only sometimes`,
		ValidArgsFunction: completeRuns,
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if err := o.check(args); err != nil {
				return fmt.Errorf("%w; see 'tq report --help'", err)
			}
			if o.root, err = findRoot(); err != nil {
				return err
			}
			o.out, o.err = cmd.OutOrStdout(), cmd.ErrOrStderr()
			return o.run(args)
		},
	}
	flags := cmd.Flags()
	flags.BoolVar(&o.json, "json", false, "print JSON")
	flags.BoolVar(&o.list, "list", false, "list the runs that are kept")
	flags.BoolVar(&o.flaky, "flaky", false, "rank the flaky steps of the runs that are kept")
	flags.StringVar(&o.html, "html", "", "write the run to `FILE` as one self-contained page")
	flags.StringVar(&o.trace, "chrome-trace", "", "write the run to `FILE` as a trace for Perfetto")
	flags.StringVar(&o.junit, "junit", "", "write the run to `FILE` as JUnit XML")
	return cmd
}

// An export is a file to write a run to, and its format.
type export struct {
	path  string
	write func(w io.Writer, run *journal.Run, root string) error
}

func (o *options) exports() (asked []export) {
	for _, e := range []export{{o.html, writePage}, {o.trace, writeTrace}, {o.junit, report.JUnit}} {
		if e.path != "" {
			asked = append(asked, e)
		}
	}
	return asked
}

func (o *options) check(args []string) error {
	switch {
	case len(args) > 2:
		return errors.New("give one run, or two to compare")
	case o.flaky && o.list:
		return errors.New("give --flaky or --list, not both")
	case (o.flaky || o.list) && len(args) > 0:
		return errors.New("--flaky and --list cover all the runs that are kept, and take no RUN")
	case (o.flaky || o.list || len(args) == 2) && len(o.exports()) > 0:
		return errors.New("--html, --chrome-trace and --junit are for one run")
	}
	taken := map[string]bool{"-": o.json}
	for _, e := range o.exports() {
		if taken[hostpath.Clean(e.path)] {
			return fmt.Errorf("two formats would go to %q", e.path)
		}
		taken[hostpath.Clean(e.path)] = true
	}
	return nil
}

// findRoot also accepts a folder with runs and no WORKSPACE, such as one unpacked from CI.
func findRoot() (string, error) {
	if ids, _ := journal.List("."); len(ids) > 0 {
		return os.Getwd()
	}
	file, err := workspace.Find(".")
	return hostpath.Dir(file), err
}

func completeRuns(*cobra.Command, []string, string) ([]string, cobra.ShellCompDirective) {
	var ids []string
	if root, err := findRoot(); err == nil {
		ids, _ = journal.List(root)
	}
	return append([]string{"last"}, ids...), cobra.ShellCompDirectiveNoFileComp | cobra.ShellCompDirectiveKeepOrder
}

func (o *options) run(args []string) error {
	if o.flaky || o.list {
		return o.history()
	}
	if len(args) == 0 {
		args = []string{"last"}
	}
	run, err := journal.Read(o.root, args[0])
	if err != nil {
		return err
	}
	if len(args) == 1 {
		return o.showRun(run)
	}
	other, err := journal.Read(o.root, args[1])
	if err != nil {
		return err
	}
	return o.print(compare(run, other))
}

// A printable is a result that can be printed as lines or as JSON.
type printable interface{ lines() []string }

func (o *options) print(f printable) error {
	if o.json {
		return report.JSON(o.out, f)
	}
	return report.Lines(o.out, os.Getenv, f.lines())
}

func (o *options) showRun(run *journal.Run) error {
	for _, e := range o.exports() {
		if err := o.export(e, run); err != nil {
			return err
		}
	}
	path := criticalPath(run)
	switch {
	case o.json:
		return report.JSON(o.out, struct {
			*journal.Run
			CriticalPath []string         `json:"critical_path"`
			Programs     []report.Program `json:"programs,omitempty"`
		}{run, path.names(), report.Programs(run)})
	case len(o.exports()) > 0:
		return nil
	}
	title := fmt.Sprintf("run %s, started %s; %s", run.ID, run.Started.Local().Format(time.DateTime), describe(run))
	return cmp.Or(
		report.Lines(o.out, os.Getenv, []string{title}),
		report.Replay(report.Options{Out: o.out, Root: o.root, Getenv: os.Getenv}, run),
		report.Lines(o.out, os.Getenv, path.lines(run)),
	)
}

func (o *options) export(e export, run *journal.Run) error {
	if e.path == "-" {
		return e.write(o.out, run, o.root)
	}
	if err := report.WriteFile(e.path, e.write, run, o.root); err != nil {
		return err
	}
	fmt.Fprintln(o.err, "wrote", report.Label(e.path))
	return nil
}

// history serves --list and --flaky. It reads one run at a time, and skips damaged ones with a warning.
func (o *options) history() error {
	ids, err := journal.List(o.root)
	if err != nil {
		return err
	}
	if len(ids) == 0 && o.flaky {
		return journal.ErrNoRuns
	}
	list, tally := runList{}, newFlakeTally()
	for _, id := range ids {
		run, err := journal.Read(o.root, id)
		if err != nil {
			fmt.Fprintln(o.err, "warning:", report.Label(err.Error()))
			continue
		}
		list = append(list, summarize(run))
		tally.add(run)
	}
	if o.list {
		return o.print(list)
	}
	return o.print(tally.rank())
}
