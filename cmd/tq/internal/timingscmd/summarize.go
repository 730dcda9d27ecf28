package timingscmd

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/cmd/tq/internal/exit"
	"github.com/tq/tq/cmd/tq/internal/timingscmd/timing"
)

const standardStream = "-"

// A file is a path, and the flag that says what it holds.
type file struct {
	flag, path string
	argsBefore int // how many bare arguments came before the flag
}

func (f file) isOutput() bool { return f.flag == "markdown" || f.flag == "json" }

// A fileFlag notes its place among the bare arguments, so that it can take all
// the files that a shell's pattern puts after it.
type fileFlag struct {
	name  string
	cmd   *cobra.Command
	files *[]file
}

func (f fileFlag) String() string { return "" }
func (f fileFlag) Type() string   { return "file" }

func (f fileFlag) Set(path string) error {
	*f.files = append(*f.files, file{flag: f.name, path: path, argsBefore: f.cmd.Flags().NArg()})
	return nil
}

func summarizeCommand() *cobra.Command {
	var flags []file
	var required []string
	cmd := &cobra.Command{
		Use:   "summarize",
		Short: "Sum up timing records and test durations",
		Long: `Give each phase's inclusive time, exclusive time and union on each clock, and the spread of test durations.

Each input flag takes any number of files; - is standard input. The exit status is 1 if the report is partial.`,
		Example: `  tq timings summarize --jsonl .tq/last/timings --require-phase migrate
  tq timings summarize --log ci.log --junit reports/*.xml --require-phase suite --markdown t.md --json t.json`,
		RunE: func(cmd *cobra.Command, args []string) error {
			inputs, outputs, err := sortFiles(flags, args)
			if err != nil {
				return err
			}
			return summarize(cmd, inputs, outputs, required)
		},
	}
	for _, f := range [][2]string{
		{"jsonl", "read records from each `FILE`, or from a folder's .jsonl files"},
		{"log", "read records from the console output in each `FILE`"},
		{"junit", "read test durations from each JUnit XML `FILE`"},
		{"trx", "read test durations from each TRX `FILE`"},
		{"markdown", "write Markdown, the default, to `FILE` or standard output"},
		{"json", "write JSON to `FILE` or standard output"},
	} {
		flag := cmd.Flags().VarPF(fileFlag{f[0], cmd, &flags}, f[0], "", f[1])
		if (file{flag: f[0]}).isOutput() {
			flag.NoOptDefVal = standardStream
		}
	}
	cmd.Flags().StringSliceVar(&required, "require-phase", nil, "a phase `NAME` that every run and set of labels must have; may be repeated")
	return cmd
}

// sortFiles gives each bare argument to the flag before it.
func sortFiles(flags []file, args []string) (inputs, outputs []file, err error) {
	if len(args) > 0 && (len(flags) == 0 || flags[0].argsBefore > 0) {
		return nil, nil, fmt.Errorf("put --jsonl, --log, --junit or --trx before %s", args[0])
	}
	for i, f := range flags {
		more := args[f.argsBefore:]
		if i+1 < len(flags) {
			more = args[f.argsBefore:flags[i+1].argsBefore]
		}
		if f.isOutput() {
			if f.path == standardStream && len(more) > 0 {
				f.path, more = more[0], more[1:]
			}
			if len(more) > 0 {
				return nil, nil, fmt.Errorf("--%s takes one file; put --jsonl, --log, --junit or --trx before %s", f.flag, more[0])
			}
			if slices.ContainsFunc(outputs, func(other file) bool { return other.path == f.path }) {
				return nil, nil, fmt.Errorf("two reports would go to one place; give --%s a file of its own", f.flag)
			}
			outputs = append(outputs, f)
			continue
		}
		for _, f.path = range append([]string{f.path}, more...) {
			inputs = append(inputs, expand(f)...)
		}
	}
	if len(inputs) == 0 {
		return nil, nil, errors.New("nothing to read; give --jsonl, --log, --junit or --trx")
	}
	if len(outputs) == 0 {
		outputs = []file{{flag: "markdown", path: standardStream}}
	}
	return inputs, outputs, checkNotOverwritten(inputs, outputs)
}

// expand turns a folder into the record files in it and below it.
func expand(f file) []file {
	var files []file
	if info, err := os.Stat(f.path); f.flag == "jsonl" && err == nil && info.IsDir() {
		_ = filepath.WalkDir(f.path+"/", func(path string, _ os.DirEntry, err error) error {
			if err != nil || strings.HasSuffix(path, ".jsonl") { // reading it will name the error
				files = append(files, file{flag: f.flag, path: path})
			}
			return nil
		})
	}
	if files == nil {
		return []file{f}
	}
	return files
}

func checkNotOverwritten(inputs, outputs []file) error {
	for _, out := range outputs {
		if strings.HasSuffix(out.path, ".jsonl") {
			return fmt.Errorf("--%s would write over %s; to read records, use --jsonl", out.flag, out.path)
		}
		target, err := os.Stat(out.path)
		if err != nil {
			continue
		}
		for _, in := range inputs {
			if source, err := os.Stat(in.path); err == nil && source.Mode().IsRegular() && os.SameFile(source, target) {
				return fmt.Errorf("--%s would write over the input %s; choose another file", out.flag, in.path)
			}
		}
	}
	return nil
}

func summarize(cmd *cobra.Command, inputs, outputs []file, required []string) error {
	c := timing.NewCollector()
	seen := map[file]bool{}
	for _, in := range inputs {
		absolute, _ := filepath.Abs(in.path)
		if key := (file{flag: in.flag, path: absolute}); !seen[key] {
			seen[key] = true
			read(c, in, cmd.InOrStdin())
		}
	}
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
