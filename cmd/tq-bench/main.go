// Command tq-bench measures tq against other tools, as ratios within one run.
// Every timed command is checked for its outputs and for the number of steps that it ran.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/tq/tq/internal/fsutil"
)

// A bench is the settings of one run.
type bench struct {
	tq      string
	dir     string
	rounds  int
	sizes   []int
	others  bool
	history history
}

var benchmarks = []struct {
	name string
	run  func(*bench) error
}{
	{"mono", (*bench).mono},
	{"shared", (*bench).sharedReads},
	{"overhead", (*bench).overhead},
	{"large", (*bench).largeOutput},
	{"chain", (*bench).chain},
	{"many", (*bench).manyFiles},
	{"commits", (*bench).commits},
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "tq-bench:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	b := &bench{}
	flag.StringVar(&b.tq, "tq", "out/tq", "the binary to measure")
	flag.IntVar(&b.rounds, "rounds", 5, "how often each case is timed; slow cases take fewer rounds, and quick ones more")
	flag.BoolVar(&b.others, "others", true, "let Bazel and Turborepo join where they are in PATH")
	sizes := flag.String("n", "500,5000", "the sizes of mono-N")
	only := flag.String("only", "mono,shared,overhead,large,chain,many", "which benchmarks to run; there is also commits")
	keep := flag.String("keep", "", "work in this new folder, and leave it")
	flag.StringVar(&b.history.repo, "repo", "", "for commits: the git repository whose commits are replayed")
	flag.StringVar(&b.history.command, "bare", "", "for commits: the project's own command, which does what tq init's steps do")
	flag.StringVar(&b.history.paths, "paths", ".", "for commits: take only those that change these git pathspecs")
	flag.IntVar(&b.history.count, "commits", 10, "for commits: how many")
	flag.Parse()
	for text := range strings.SplitSeq(*sizes, ",") {
		size, err := strconv.Atoi(text)
		if err != nil || size < 2 {
			return fmt.Errorf("-n: %q is not a number of packages", text)
		}
		b.sizes = append(b.sizes, size)
	}
	if b.tq, err = filepath.Abs(b.tq); err != nil {
		return err
	}
	b.dir = *keep
	if b.dir != "" {
		err = os.Mkdir(b.dir, 0o777)
	} else if b.dir, err = os.MkdirTemp("", "tq-bench-"); err == nil {
		defer func() { err = errors.Join(err, fsutil.RemoveAll(b.dir)) }()
	}
	if err != nil {
		return err
	}
	ran := false
	for _, benchmark := range benchmarks {
		if slices.Contains(strings.Split(*only, ","), benchmark.name) {
			if err := benchmark.run(b); err != nil {
				return fmt.Errorf("%s: %w", benchmark.name, err)
			}
			ran = true
		}
	}
	if !ran {
		return fmt.Errorf("-only: %q names no benchmark", *only)
	}
	return nil
}
