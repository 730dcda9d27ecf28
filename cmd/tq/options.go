package main

import (
	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/words"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
)

// cacheFlags adds the flags that say which results may be taken.
func cacheFlags(cmd *cobra.Command) *session.Options {
	options := &session.Options{Words: words.English{}, Dir: ".", Environ: command.Environ()}
	flags := cmd.Flags()
	flags.StringVar(&options.Remote, "remote", "", "the shared cache at `ADDR` (s3://, grpcs://, https://, file://), or off (TQ_REMOTE)")
	flags.StringArrayVar(&options.From, "from", nil, "also take the results of a `SCOPE`, such as pr/12")
	flags.BoolVar(&options.NoCache, "no-cache", false, "take no result, and start with empty caches (TQ_CACHE=0)")
	return options
}

// defaultBranch stands for --changed with no value. No ref can have this name.
const defaultBranch = "the default branch"

// selectionFlags adds the flags that choose steps. Call the result with the arguments.
func selectionFlags(cmd *cobra.Command, options *session.Options) func(names []string) selection.Selection {
	var s selection.Selection
	flags := cmd.Flags()
	flags.StringVar(&options.Mode, "mode", "", "select by a `MODE` of the WORKSPACE")
	flags.StringSliceVar(&s.Tags, "tag", nil, "only steps with this `TAG`, or another that is given")
	flags.StringArrayVar(&s.In, "in", nil, "only steps of this `FOLDER`, or of the package of that name")
	flags.BoolVar(&s.Dependents, "dependents", false, "also the steps that need those of --in, or else the named ones")
	flags.BoolVar(&s.Failed, "failed", false, "only steps that failed the last time, or that a failure kept from running")
	flags.StringVar(&s.ChangedRef, "changed", "", "only steps that the changes since the merge base with `REF` reach")
	flags.Lookup("changed").NoOptDefVal = defaultBranch
	flags.StringVar(&s.Shard, "shard", "", "only part `I/N` of the steps, from 1; auto takes it from the CI provider")
	flags.StringVar(&s.ShardTimes, "shard-times", "", "balance the shards by a steps.tsv `FILE` that they all share")
	flags.BoolVar(&s.ExpectedTimeouts, "expected-timeouts", false, "also the files of suites that are expected to time out")
	return func(names []string) selection.Selection {
		s.Names, s.Changed = names, flags.Changed("changed")
		if s.ChangedRef == defaultBranch {
			s.ChangedRef = ""
		}
		return s
	}
}
