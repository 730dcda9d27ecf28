// Package reports finds and reads the test reports that an attempt wrote.
package reports

import (
	"fmt"
	"io"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/executor/internal/redact"
	"github.com/tq/tq/executor/internal/runner"
	"github.com/tq/tq/executor/internal/verdict"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/outcomes"
)

// Read returns what an attempt's reports say. testReport is the step's argument of that name, and may be "".
func Read(testReport string, a *runner.Attempt) (r verdict.Report) {
	if testReport == "" {
		return r
	}
	tests := &journal.Tests{}
	r.Tests = tests
	format, glob, inFiles := strings.Cut(testReport, ":")
	read := func(name string, report io.Reader) {
		tests.Problems = append(tests.Problems, outcomes.Scan(format, name, report, func(c outcomes.Case) {
			c.AddTo(tests)
			if !c.Timed && c.Outcome == journal.TestPassed {
				r.Untimed++
			}
		})...)
	}
	defer mask(tests, a.Command.Launch.Action.Secrets())
	if !inFiles {
		read("the log", a.Stdout())
		return r
	}
	files := writtenFiles(a, glob)
	if len(files) == 0 {
		tests.Problems = append(tests.Problems, fmt.Sprintf("%s: the step wrote no such report", glob))
	}
	for _, report := range files {
		if file, err := os.Open(report.Source); err != nil {
			tests.Problems = append(tests.Problems, fmt.Sprintf("%s: %v", report.Target, err))
		} else {
			read(report.Target, file)
			file.Close()
		}
	}
	return r
}

func mask(tests *journal.Tests, secrets []string) {
	mask := redact.Replacer(secrets)
	for i := range tests.Cases {
		test := &tests.Cases[i]
		test.Suite, test.Name, test.Message = mask.Replace(test.Suite), mask.Replace(test.Name), mask.Replace(test.Message)
	}
	for i, problem := range tests.Problems {
		tests.Problems[i] = mask.Replace(problem)
	}
}

// writtenFiles returns the files that match glob and that the step wrote: an older report must not count.
func writtenFiles(a *runner.Attempt, glob string) []access.Mount {
	var found []access.Mount
	since := a.Result.Started.Add(-20 * time.Millisecond) // files are stamped by a clock that lags
	changed := map[string]bool{}
	for _, change := range a.Result.Changes {
		changed[change.Path] = true
	}
	wrote := func(file access.Mount, info fs.FileInfo) bool {
		if t := a.Result.Trace; !t.Isolated && t.Observed && t.Incomplete == "" {
			return changed[file.Target]
		}
		return a.Result.Isolated && file.Source == hostpath.Join(a.Result.Writes, file.Target) || info.ModTime().After(since)
	}
	for _, place := range append([]access.Mount{{Source: a.Result.Writes, Target: "."}}, a.Command.Launch.Caches...) {
		inside, under := strings.CutPrefix(glob, place.Target+"/")
		if place.Source == "" || !under && place.Target != "." && !strings.HasPrefix(glob, "**/") {
			continue
		}
		matches, _ := doublestar.Glob(os.DirFS(place.Source), inside, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		for _, match := range matches {
			file := access.Mount{Source: hostpath.Join(place.Source, match), Target: hostpath.Join(place.Target, match)}
			info, err := os.Lstat(file.Source)
			if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file.Target, ".tq/") && wrote(file, info) {
				found = append(found, file)
			}
		}
	}
	return found
}

// maxSkipsKept bounds what a hit can say of skipped tests, since it travels inside the result.
const maxSkipsKept = 20

// Summary keeps the counts, and the first skips with their reasons.
func Summary(tests *journal.Tests) *journal.Tests {
	short := *tests
	short.Cases, short.Problems = nil, tests.Problems[:min(len(tests.Problems), maxSkipsKept)]
	for _, test := range tests.Cases {
		if test.Outcome == journal.TestSkipped && len(short.Cases) < maxSkipsKept {
			test.Message = fmt.Sprintf("%.200s", test.Message)
			short.Cases = append(short.Cases, test)
		}
	}
	return &short
}
