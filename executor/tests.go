package executor

import (
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"al.essio.dev/pkg/shellescape"
	"github.com/bmatcuk/doublestar/v4"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

// readTests returns what the step's test reports say, or nil if it has none.
func (j *job) readTests(o *outcome) *journal.Tests {
	if j.step.TestReport == "" {
		return nil
	}
	tests := &journal.Tests{}
	j.untimed = 0
	read := func(format, name string, report io.Reader) {
		tests.Problems = append(tests.Problems, outcomes.Scan(format, name, report, func(c outcomes.Case) {
			if c.AddTo(tests); !c.Timed && c.Outcome == journal.TestPassed {
				j.untimed++
			}
		})...)
	}
	format, glob, inFiles := strings.Cut(j.step.TestReport, ":")
	if !inFiles {
		start := o.logStart
		if j.stdout != j.stderr {
			start = 0
		}
		end, _ := j.stdout.Seek(0, io.SeekEnd)
		read(format, "the log", io.NewSectionReader(j.stdout, start, end-start))
		return tests
	}
	reports := writtenFiles(o, glob)
	if len(reports) == 0 {
		tests.Problems = append(tests.Problems, fmt.Sprintf("%s: the step wrote no such report", glob))
	}
	for _, report := range reports {
		if file, err := os.Open(report.Source); err != nil {
			tests.Problems = append(tests.Problems, fmt.Sprintf("%s: %v", report.Target, err))
		} else {
			read(format, report.Target, file)
			file.Close()
		}
	}
	mask := masker(j.action.Secrets())
	for i := range tests.Cases {
		test := &tests.Cases[i]
		test.Suite, test.Name, test.Message = mask.Replace(test.Suite), mask.Replace(test.Name), mask.Replace(test.Message)
	}
	return tests
}

// writtenFiles returns the files that match glob and that the step wrote: an older report must not count.
func writtenFiles(o *outcome, glob string) []actions.Mount {
	var found []actions.Mount
	since := o.Started.Add(-20 * time.Millisecond) // files are stamped by a clock that lags
	for _, place := range append([]actions.Mount{{Source: o.Writes, Target: "."}}, o.launch.Caches...) {
		inside, under := strings.CutPrefix(glob, place.Target+"/")
		if place.Source == "" || !under && place.Target != "." && !strings.HasPrefix(glob, "**/") {
			continue
		}
		matches, _ := doublestar.Glob(os.DirFS(place.Source), inside, doublestar.WithFilesOnly(), doublestar.WithNoFollow())
		for _, match := range matches {
			file := actions.Mount{Source: filepath.Join(place.Source, match), Target: filepath.Join(place.Target, match)}
			info, err := os.Lstat(file.Source)
			if err == nil && info.Mode().IsRegular() && !strings.HasPrefix(file.Target, ".tq/") && (o.Isolated && place.Target == "." || info.ModTime().After(since)) {
				found = append(found, file)
			}
		}
	}
	return found
}

// maxSkipsKept bounds what a hit can say of skipped tests, since it travels inside the result.
const maxSkipsKept = 20

// summary keeps the counts, and the first skips with their reasons.
func summary(tests *journal.Tests) *journal.Tests {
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

// suggestRerun gives the command that reruns only the failed tests, as from the root.
func (j *job) suggestRerun() {
	format, _, _ := strings.Cut(j.step.TestReport, ":")
	if j.record.Tests == nil || slices.ContainsFunc(j.action.Secrets(), func(secret string) bool { return strings.Contains(strings.Join(j.step.Cmd, " "), secret) }) {
		return
	}
	again := outcomes.Rerun(format, j.args(), j.record.Tests)
	if again != nil && j.step.Dir != "." {
		again = []string{"sh", "-c", "cd " + shellescape.Quote(j.step.Dir) + " && " + shellescape.QuoteCommand(again)}
	}
	j.record.Again = again
}
