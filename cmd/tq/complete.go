package main

import (
	"maps"
	"os"
	"slices"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor"
	"github.com/spf13/cobra"
)

// completeFromProject makes a command complete step names, and its --tag and --mode.
func completeFromProject(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = completion(func(project *actions.Project) (names []string) {
		for _, step := range project.Steps {
			names = append(names, step.Name)
		}
		return names
	})
	// Each fails only for a command that lacks the flag.
	_ = cmd.RegisterFlagCompletionFunc("mode", completion(func(project *actions.Project) []string {
		return slices.Collect(maps.Keys(project.Modes))
	}))
	_ = cmd.RegisterFlagCompletionFunc("tag", completion(func(project *actions.Project) (tags []string) {
		for _, step := range project.Steps {
			tags = append(tags, step.Tags...)
		}
		return tags
	}))
	return cmd
}

func completion(words func(*actions.Project) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		dir, _ := cmd.Flags().GetString("directory")
		w, err := executor.Open(executor.Options{Dir: dir, Environ: os.Environ()})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer w.Close()
		return slices.Compact(slices.Sorted(slices.Values(words(w.Project)))), cobra.ShellCompDirectiveNoFileComp
	}
}
