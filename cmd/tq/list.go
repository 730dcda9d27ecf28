package main

import (
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/cmd/tq/internal/words"
	"github.com/tq/tq/executor/selection"
	"github.com/tq/tq/executor/session"
	"github.com/tq/tq/internal/command"
)

// listedStep is a step as tq list --json gives it.
type listedStep struct {
	Name    string   `json:"name"`
	Defined string   `json:"defined"`
	Cmd     []string `json:"cmd"`
	Dir     string   `json:"dir"`
	Needs   []string `json:"needs,omitempty"`
	Tags    []string `json:"tags,omitempty"`
	Inputs  []string `json:"inputs,omitempty"`
	Outputs []string `json:"outputs,omitempty"`
	Auto    bool     `json:"auto_outputs,omitempty"`
	Service bool     `json:"service,omitempty"`
}

func listCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list [STEP or GLOB...]",
		Short:   "List the steps, or those that a selection brings",
		Example: "  tq list\n  tq list --changed\n  tq list e2e --graph=dot | dot -Tsvg > steps.svg",
	}
	options := &session.Options{Words: words.English{}, Dir: ".", Environ: command.Environ(), Emit: report.Warnings(os.Stderr, os.Getenv)}
	selected := selectionFlags(cmd, options)
	graph := cmd.Flags().String("graph", "", "draw what needs what, as `FORMAT`: text, dot or mermaid")
	cmd.Flags().Lookup("graph").NoOptDefVal = "text"
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.MarkFlagsMutuallyExclusive("graph", "json")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		w, err := session.Open(*options)
		if err != nil {
			return err
		}
		defer w.Close()
		steps, services := w.Project.Steps, w.Project.Services
		// With no selection at all, even the default mode leaves nothing out of a list.
		if s := selected(args); options.Mode != "" || len(s.Names)+len(s.Tags)+len(s.In) > 0 || s.Failed || s.Changed || s.Shard != "" {
			c, err := selection.Choose(cmd.Context(), w, w.NewCache, s)
			if err != nil {
				return err
			}
			steps, services = c.Steps, c.Services
		}
		listed, names, needs := []listedStep{}, []string{}, map[string][]string{}
		for _, s := range steps {
			for _, need := range s.Needs {
				needs[s.Name] = append(needs[s.Name], need.Name)
			}
			names = append(names, s.Name)
			listed = append(listed, listedStep{s.Name, s.Pos, s.Cmd, s.Dir, needs[s.Name], s.Tags, s.Inputs, s.Outputs, s.AutoOutputs, false})
		}
		for _, s := range services {
			for _, need := range s.Needs {
				needs[s.Name] = append(needs[s.Name], need.Name)
			}
			own := s.Services[len(s.Services)-1]
			names = append(names, s.Name)
			listed = append(listed, listedStep{Name: s.Name, Defined: s.Pos, Cmd: own.Cmd, Dir: own.Dir, Needs: needs[s.Name], Service: true})
		}
		switch {
		case *asJSON:
			return report.JSON(os.Stdout, listed)
		case *graph != "":
			return report.Graph(os.Stdout, *graph, names, func(name string) []string { return needs[name] })
		}
		for i, s := range listed {
			if names[i] = report.Label(s.Name); len(s.Tags) > 0 {
				names[i] += "  [" + report.Label(strings.Join(s.Tags, ", ")) + "]"
			} else if s.Service {
				names[i] += "  (service)"
			}
		}
		return report.Lines(os.Stdout, os.Getenv, names)
	}
	return cmd
}
