package timingscmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/timingscmd/timing"
	"github.com/tq/tq/internal/hostpath"
)

func summarizeCommand() *cobra.Command {
	var flags []file
	var required, targets []string
	cmd := &cobra.Command{
		Use:   "summarize",
		Short: "Sum up timing records and test durations",
		Long: `Give each phase's inclusive time, exclusive time and union on each clock, and the spread of test durations.

Each input flag takes any number of files; - is standard input. The exit status is 1 if the report is partial.`,
		Example: `  tq timings summarize --jsonl .tq/last/timings --require-phase migrate
  tq timings summarize --log ci.log --junit reports/*.xml --require-phase suite --markdown t.md --json t.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			inputs, outputs, err := assignFiles(flags, args)
			if err != nil {
				return err
			}
			return summarize(cmd, inputs, outputs, required, targets)
		},
	}
	for _, f := range [][2]string{
		{"jsonl", "read records from each `FILE`, or from a folder's .jsonl files"},
		{"log", "read records from the console output in each `FILE`"},
		{"junit", "read test durations from each JUnit XML `FILE`"},
		{"trx", "read test durations from each TRX `FILE`"},
		{"msbuild", "read build targets from each `FILE` of MSBuild's output with -clp:PerformanceSummary"},
		{"markdown", "write Markdown, the default, to `FILE` or standard output"},
		{"json", "write JSON to `FILE` or standard output"},
	} {
		flag := cmd.Flags().VarPF(fileFlag{f[0], cmd, &flags}, f[0], "", f[1])
		if (file{flag: f[0]}).isOutput() {
			flag.NoOptDefVal = standardStream
		}
	}
	cmd.Flags().StringSliceVar(&required, "require-phase", nil, "a phase `NAME` that every run and set of labels must have; may be repeated")
	cmd.Flags().StringSliceVar(&targets, "require-target", nil, "a target `NAME` that every MSBuild table must have; may be repeated")
	return cmd
}

func summarize(cmd *cobra.Command, inputs, outputs []file, required, targets []string) error {
	c := timing.NewCollector()
	seen := map[file]bool{}
	for _, in := range inputs {
		absolute, _ := hostpath.Abs(in.path)
		if key := (file{flag: in.flag, path: absolute}); !seen[key] {
			seen[key] = true
			read(c, in, cmd.InOrStdin())
		}
	}
	c.RequireTargets(targets)
	summary := c.Summarize(required)
	shown := false
	for _, out := range outputs {
		if err := write(summary, out, cmd.OutOrStdout()); err != nil {
			return fmt.Errorf("--%s: %w", out.flag, err)
		}
		shown = shown || out.path == standardStream
	}
	if !summary.Partial {
		return nil
	}
	if !shown {
		fmt.Fprintf(cmd.ErrOrStderr(), "tq: the report is partial:\n  %s\n", strings.Join(summary.Problems, "\n  "))
	}
	return exit.Failed
}

func read(c *timing.Collector, in file, r io.Reader) {
	if in.path != standardStream {
		f, err := os.Open(in.path)
		if err != nil {
			c.Problem("%v", err)
			return
		}
		defer f.Close()
		if info, err := f.Stat(); err == nil && info.IsDir() && in.flag == "jsonl" {
			c.Problem("%s: the folder holds no .jsonl files", in.path)
			return
		}
		r = f
	}
	switch in.flag {
	case "jsonl":
		c.ReadJSONL(in.path, r)
	case "log":
		c.ReadLog(in.path, r)
	case "msbuild":
		c.ReadMSBuild(in.path, r)
	default:
		c.ReadTests(in.flag, in.path, r)
	}
}

func write(summary *timing.Summary, out file, w io.Writer) (err error) {
	if out.path != standardStream {
		var f *os.File
		if f, err = os.Create(out.path); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, f.Close()) }()
		w = f
	}
	if out.flag == "markdown" {
		return summary.WriteMarkdown(w)
	}
	return json.NewEncoder(w).Encode(summary)
}
