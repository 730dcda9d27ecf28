package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/hostpath"
)

// runRequest is the command line of tq run.
type runRequest struct {
	options *session.Options
	executor.RunOptions
	dryRun, watch, verbose, asJSON bool
	interactive, write             bool
	junit                          string

	// serve gets the services that were named, once their needs are done.
	serve func(root string, services []*spec.NamedService)
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run [STEP or GLOB...] [-- ARG...]",
		Short: "Run steps and what they need, and skip the ones already done",
		Long: `Run the named steps, or else all, with the steps that they need. A name also
selects the steps below it: unit selects unit/parser. Arguments after -- are
appended to the commands of the named steps. A service that is named runs in the
foreground once its needs are done, until Ctrl-C.

Exit status: 0 all well, 1 a step failed, 2 tq could not do what was asked, 130 interrupted.`,
		Example: `  tq run
  tq run lint 'unit/*'
  tq run --changed --mode quick
  tq run --affected
  tq run --failed -v
  tq run --watch unit
  tq run test/ui -- src/add.test.ts
  tq run test/ui --write -- --update
  tq run test --in packages/ui --dependents
  tq run test/api --interactive -- --pdb
  tq run dev --watch`,
	}
	r := &runRequest{options: cacheFlags(cmd)}
	selected := selectionFlags(cmd, r.options)
	remoteExecFlag(cmd, r.options)
	flags := cmd.Flags()
	flags.BoolVar(&r.Rerun, "rerun", false, "take no result for the selected steps, and keep the caches warm")
	flags.BoolVar(&r.dryRun, "dry-run", false, "say what would run, and run nothing")
	flags.Var(&r.Outputs, "outputs", "`WHICH` hits bring their outputs: all, named or none; a step that runs gets those that it needs")
	flags.BoolVar(&r.watch, "watch", false, "run again whenever a file that a step read changes")
	flags.BoolVar(&r.write, "write", false, "let the named steps edit sources, without CI set")
	flags.BoolVar(&r.interactive, "interactive", false, "give the one named step the terminal, and store nothing")
	flags.IntVarP(&r.Jobs, "jobs", "j", 0, "run `N` steps at once (default three per four processors, from 2 to 12)")
	flags.IntVar(&r.LightJobs, "light-jobs", 0, "run `N` light steps at once (default 4, or 2 in CI)")
	flags.IntVar(&r.RemoteJobs, "remote-jobs", 0, "run `N` steps on workers at once (default 32)")
	flags.BoolVar(&r.FailFast, "fail-fast", false, "stop everything at the first failure")
	flags.Float64Var(&r.TimeoutScale, "timeout-scale", 1, "stretch every time limit by a `FACTOR`")
	flags.BoolVar(&r.Profile, "profile", false, "record every process of every step")
	flags.BoolVar(&r.Timings, "timings", false, "ask the steps for phase timings, in .tq/last/timings")
	flags.BoolVarP(&r.verbose, "verbose", "v", false, "stream the logs, and name the cached steps too")
	flags.BoolVar(&r.asJSON, "json", false, "print the run's record as JSON, and the rest to standard error")
	flags.StringVar(&r.junit, "junit", "", "write the whole run as JUnit XML to `FILE`")
	r.testFlags(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		names, more := splitAtDash(cmd, args)
		r.Selection = selected(names)
		r.Selection.Invocation = spec.Invocation{Args: more, Write: r.write}
		if err := r.check(cmd); err != nil {
			return err
		}
		ctx, stop := exit.Interruptible(cmd.Context())
		defer stop()
		switch {
		case r.interactive:
			return r.interact(ctx, func(step *spec.Step) ([]string, map[string]string) { return step.Cmd, terminalEnv() })
		case r.watch:
			return r.thenServe(ctx, r.keepWatching)
		case r.dryRun:
			return dryRun(ctx, r)
		}
		return r.thenServe(ctx, r.once)
	}
	return cmd
}

func splitAtDash(cmd *cobra.Command, args []string) (before, after []string) {
	if i := cmd.ArgsLenAtDash(); i >= 0 {
		return args[:i:i], args[i:]
	}
	return args, nil
}

func (r *runRequest) check(cmd *cobra.Command) error {
	for name, value := range map[string]int{"jobs": r.Jobs, "light-jobs": r.LightJobs, "remote-jobs": r.RemoteJobs} {
		if cmd.Flags().Changed(name) && value < 1 {
			return fmt.Errorf("--%s must be at least 1", name)
		}
	}
	if s := r.Selection; s.Invocation.Words() != nil && len(s.Names)+len(s.Tags) == 0 {
		return errors.New("--write and arguments after -- are for the steps that you name, as in: tq run test -- FILE")
	}
	if r.interactive && (r.watch || r.dryRun || r.write || r.asJSON) {
		return errors.New("--interactive cannot go with --watch, --dry-run, --write or --json; take one out")
	}
	if r.Outputs != executor.AllOutputs && (r.watch || r.interactive) {
		return errors.New("--outputs cannot go with --watch or --interactive; take one out")
	}
	if !(r.TimeoutScale > 0) {
		return errors.New("--timeout-scale must be above 0, such as 2.5")
	}
	if r.RemoteJobs > 0 && r.options.RemoteExec == "" && !cmd.Flags().Changed("remote-exec") {
		return errors.New("--remote-jobs needs --remote-exec")
	}
	if r.Selection.ShardTimes != "" && r.Selection.Shard == "" {
		return errors.New("--shard-times needs --shard")
	}
	return r.checkTestFlags(cmd)
}

func (r *runRequest) once(ctx context.Context) (err error) {
	file, err := workspace.Find(r.options.Dir)
	if err != nil {
		return err
	}
	root := hostpath.Dir(file)
	var out io.Writer = os.Stdout
	if r.asJSON || r.Selection.OnlyNeeds {
		out = os.Stderr
	}
	display := report.New(report.Options{Out: out, Root: root, Verbose: r.verbose, Getenv: os.Getenv})
	defer display.Close()
	options := *r.options
	options.Emit = display.Handle
	w, err := session.OpenForRun(ctx, options)
	if err != nil {
		return exit.OrInterrupted(ctx, err)
	}
	defer func() {
		if closeErr := w.Close(); closeErr != nil {
			display.Handle(journal.Warning{Text: closeErr.Error()})
		}
	}()
	r.Report = func(run *journal.Run) []byte { return report.Text(run, root) }
	run, err := executor.Run(ctx, w, r.RunOptions)
	if err == nil {
		err = r.export(run, root)
	}
	if err == nil && slices.ContainsFunc(run.Steps, func(s *journal.Step) bool { return s.Status.Failed() }) {
		err = exit.Failed
	}
	if err == nil && !run.Interrupted && len(run.Services) > 0 {
		r.serve(root, slices.DeleteFunc(slices.Clone(w.Project.Services), func(s *spec.NamedService) bool { return !slices.Contains(run.Services, s.Name) }))
	}
	return exit.OrInterrupted(ctx, err)
}

func (r *runRequest) export(run *journal.Run, root string) error {
	if r.junit != "" {
		if err := report.WriteFile(r.junit, report.JUnit, run, root); err != nil {
			return fmt.Errorf("--junit: %w", err)
		}
	}
	if r.asJSON {
		return report.JSON(os.Stdout, run)
	}
	return nil
}
