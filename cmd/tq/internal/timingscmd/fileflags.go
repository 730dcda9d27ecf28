package timingscmd

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/tq/tq/internal/hostpath"
)

const standardStream = "-"

// A file is a path, and the flag that says what it holds.
type file struct {
	flag, path string
	argsBefore int // how many bare arguments came before the flag
}

func (f file) isOutput() bool { return f.flag == "markdown" || f.flag == "json" }

// A fileFlag records its position among the bare arguments, so that --junit *.xml can claim all the
// files that the shell expands the pattern to.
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

// assignFiles gives each bare argument to the flag before it, and separates inputs from outputs.
func assignFiles(flags []file, args []string) (inputs, outputs []file, err error) {
	if len(args) > 0 && (len(flags) == 0 || flags[0].argsBefore > 0) {
		return nil, nil, fmt.Errorf("put --jsonl, --log, --junit, --trx or --msbuild before %s", args[0])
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
				return nil, nil, fmt.Errorf("--%s takes one file; put --jsonl, --log, --junit, --trx or --msbuild before %s", f.flag, more[0])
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
		return nil, nil, errors.New("nothing to read; give --jsonl, --log, --junit, --trx or --msbuild")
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
		_ = hostpath.WalkDir(f.path+"/", func(path string, _ os.DirEntry, err error) error {
			if err != nil || strings.HasSuffix(path, ".jsonl") { // reading it will report the error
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
