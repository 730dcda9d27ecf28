package main

import (
	"maps"
	"os"
	"slices"

	"github.com/spf13/cobra"

	"github.com/tq/tq/actions/spec"
	"github.com/tq/tq/cmd/tq/internal/words"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
)

// completeFromProject makes a command complete step names, and its --tag, --in and --mode.
func completeFromProject(cmd *cobra.Command) *cobra.Command {
	cmd.ValidArgsFunction = completion(func(project *spec.Project) (names []string) {
		for _, step := range project.Steps {
			names = append(names, step.Name)
		}
		for _, service := range project.Services {
			names = append(names, service.Name)
		}
		return names
	})
	names := cmd.ValidArgsFunction
	cmd.ValidArgsFunction = func(cmd *cobra.Command, args []string, typed string) ([]string, cobra.ShellCompDirective) {
		// Cobra adds a double dash of its own while it completes, so only the command line tells.
		if slices.Contains(os.Args[:len(os.Args)-1], "--") {
			return nil, cobra.ShellCompDirectiveDefault
		}
		return names(cmd, args, typed)
	}
	// Each fails only for a command that lacks the flag.
	_ = cmd.RegisterFlagCompletionFunc("mode", completion(func(project *spec.Project) []string {
		return slices.Collect(maps.Keys(project.Modes))
	}))
	_ = cmd.RegisterFlagCompletionFunc("in", completion(func(project *spec.Project) (places []string) {
		for _, p := range project.Packages {
			places = append(places, p.Name)
		}
		for _, step := range project.Steps {
			places = append(places, step.Dir)
		}
		return places
	}))
	_ = cmd.RegisterFlagCompletionFunc("tag", completion(func(project *spec.Project) (tags []string) {
		for _, step := range project.Steps {
			tags = append(tags, step.Tags...)
		}
		return tags
	}))
	return cmd
}

func completion(typed func(*spec.Project) []string) cobra.CompletionFunc {
	return func(cmd *cobra.Command, _ []string, _ string) ([]string, cobra.ShellCompDirective) {
		dir, _ := cmd.Flags().GetString("directory")
		w, err := session.Open(session.Options{Words: words.English{}, Dir: dir, Environ: command.Environ()})
		if err != nil {
			return nil, cobra.ShellCompDirectiveNoFileComp
		}
		defer w.Close()
		return slices.Compact(slices.Sorted(slices.Values(typed(w.Project)))), cobra.ShellCompDirectiveNoFileComp
	}
}
