package report

import (
	"cmp"
	"fmt"
	"html"
	"os"
	"strings"

	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/outcomes"
)

// GitHub Actions' limits for one step of a job.
const (
	maxAnnotations  = 10 // of each level
	maxSummaryBytes = 1 << 20
)

func escapeData(text string) string {
	return strings.NewReplacer("%", "%25", "\r", "%0D", "\n", "%0A").Replace(text)
}

func escapeProperty(text string) string {
	return strings.NewReplacer(":", "%3A", ",", "%2C").Replace(escapeData(escapeCICommands(Label(text))))
}

type annotation struct {
	title, file string
	line        int
	text        []string
}

// annotate marks failures as errors and flakes as warnings. GitHub shows only a few, so every step
// gets one annotation before any gets a second.
func annotate(out *printer, run *journal.Run, o Options) {
	first, later := map[string][]annotation{}, map[string][]annotation{}
	for _, step := range failedAndFlaky(run) {
		level := "error"
		if step.Status == journal.Flaky {
			level = "warning"
		}
		if len(first[level]) < maxAnnotations {
			all := annotationsOf(run, step, o)
			first[level], later[level] = append(first[level], all[0]), append(later[level], all[1:]...)
		}
	}
	for _, level := range []string{"error", "warning"} {
		all := append(first[level], later[level]...)
		for _, a := range all[:min(len(all), maxAnnotations)] {
			fmt.Fprintf(&out.buf, "::%s title=%s", level, escapeProperty(a.title))
			if a.file != "" {
				fmt.Fprintf(&out.buf, ",file=%s", escapeProperty(a.file))
			}
			if a.file != "" && a.line > 0 {
				fmt.Fprintf(&out.buf, ",line=%d", a.line)
			}
			for i, line := range a.text {
				a.text[i] = escapeCICommands(line)
			}
			fmt.Fprintf(&out.buf, "::%s\n", escapeData(cmp.Or(strings.Join(a.text, "\n"), "failed")))
		}
	}
}

// annotationsOf gives one for each failed test, or else one for the step.
func annotationsOf(run *journal.Run, step *journal.Step, o Options) []annotation {
	title := string(step.Status) + " " + step.Name + parenthesize(Verdict(step))
	tests := FailedTests(step)
	if len(tests) == 0 {
		return []annotation{{title: title, text: failureDetails(step, logFile(run, step, o.Root), false)}}
	}
	var all []annotation
	for _, test := range tests[:min(len(tests), maxAnnotations)] {
		all = append(all, annotation{title + ": " + outcomes.FullName(test), inRepository(test.File, o), test.Line, shorten(messageLines(test, false))})
	}
	return all
}

// inRepository gives a file's path from the top of the checkout, or "" if it is not there.
func inRepository(file string, o Options) string {
	if !hostpath.IsAbs(file) {
		file = hostpath.Join(o.Root, file)
	}
	path, err := hostpath.Rel(cmp.Or(o.getenv("GITHUB_WORKSPACE"), o.Root), file)
	if info, statErr := os.Stat(file); err != nil || statErr != nil || info.IsDir() || !hostpath.IsLocal(path) {
		return ""
	}
	return path
}

// writeJobSummary appends the run to the job's summary. Steps' text goes only into HTML blocks,
// escaped, because GitHub does not interpret Markdown there.
func writeJobSummary(run *journal.Run, o Options) error {
	path := o.getenv("GITHUB_STEP_SUMMARY")
	if path == "" {
		return nil
	}
	var b strings.Builder
	fmt.Fprintf(&b, "\n### tq: %s\n\n<pre>\n", Counts(run))
	for line := range strings.Lines(string(Text(run, o.Root))) {
		line = html.EscapeString(line)
		if b.Len()+len(line) > maxSummaryBytes/2 {
			b.WriteString("... the job's log has the rest\n")
			break
		}
		b.WriteString(line)
	}
	b.WriteString("</pre>\n\n")
	if steps := slowest(run); len(steps) > 0 {
		code := func(text string) string { return "<code>" + html.EscapeString(Label(text)) + "</code>" }
		fmt.Fprintf(&b, "<details><summary>%s ran</summary>\n<table>\n", Count(len(steps), "step"))
		b.WriteString("<tr><th>step</th><th>status</th><th>time</th><th>why it ran</th></tr>\n")
		for i, step := range steps {
			row := fmt.Sprintf("<tr><td>%s</td><td>%s</td><td>%s</td><td>%s</td></tr>\n",
				code(step.Name), code(joinNonEmpty(" ", string(step.Status), strings.Join(step.Labels, " "))), Duration(Took(step)), code(step.Cause))
			if b.Len()+len(row) > maxSummaryBytes*3/4 {
				fmt.Fprintf(&b, "<tr><td colspan=\"4\">and %d more</td></tr>\n", len(steps)-i)
				break
			}
			b.WriteString(row)
		}
		b.WriteString("</table>\n</details>\n\n")
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err != nil {
		return err
	}
	_, err = file.WriteString(b.String())
	return cmp.Or(err, file.Close())
}
