package report

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/tq/tq/executor/journal"
)

// isCommand says whether GitHub's or Azure's runner would look for a command in a line.
func isCommand(line string) bool {
	line = strings.NewReplacer("\u200b", "", "\u00ad", "").Replace(line)
	return strings.HasPrefix(strings.TrimSpace(line), "::") || strings.Contains(line, "##[") || strings.Contains(line, "##vso[")
}

func TestLogsFold(t *testing.T) {
	for env, want := range map[string]string{
		"GITHUB_ACTIONS=true": "::group::PASS 100%25 (0s)\n  hello\n::endgroup::\nPASS silent (0s)\nslowest",
		"TF_BUILD=True":       "##[group]PASS 100% (0s)\n  hello\n##[endgroup]\nPASS silent (0s)\nslowest",
		"BUILDKITE=true":      "--- PASS 100% (0s)\n  hello\n--- PASS silent (0s)\n+++ tq report\nslowest",
		"CIRCLECI=true":       "PASS 100% (0s)\nPASS silent (0s)\nslowest",
		"GITLAB_CI=true": "\x1b[0Ksection_start:T:tq_1[collapsed=true]\r\x1b[0KPASS 100% (0s)\n  hello\n" +
			"\x1b[0Ksection_end:T:tq_1\r\x1b[0K\nPASS silent (0s)\nslowest",
	} {
		l := newLogs(t)
		out := l.play(Options{Getenv: environment(env)}, l.run(
			&journal.Step{Name: "100%", Status: journal.Pass, Log: l.add("100%", "hello\n")},
			&journal.Step{Name: "silent", Status: journal.Pass, Log: l.add("silent", "")},
		))
		holds(t, regexp.MustCompile(`:\d+:`).ReplaceAllString(out, ":T:"), "isolated\n"+want)
	}
}

func TestLongLogsLeaveRoomForFailures(t *testing.T) {
	l := newLogs(t)
	long := l.add("long", strings.Repeat("a line of a long log\n", 10_000))
	var steps []*journal.Step
	for i := range 200 {
		steps = append(steps, &journal.Step{Name: fmt.Sprint(i), Status: journal.Pass, Log: long})
	}
	out := l.play(Options{Getenv: environment("GITLAB_CI=true")}, l.run(append(steps, l.failed("last", "boom"))...))
	holds(t, out, "\nPASS 199 (0s)\n", "FAIL last (exit 1; 1s)\n  boom\n")
	if len(out) > 2*passedBudget {
		t.Errorf("the CI log has %d bytes", len(out))
	}
}

func TestStepsTextIsNeverACommand(t *testing.T) {
	const text = "::notice::planted\n\t \u00a0::notice::planted\nx\r::notice::planted\n:\x1b[0m:notice::planted\n:\u200b:notice::planted\n" +
		"a ##[notice]planted ##vso[task.x]planted #\u00ad#[notice]planted\n--- planted\n+++ planted\n\x1b[0Ksection_end:1:planted\r\x1b[0K"
	own := regexp.MustCompile(`^(::(group::|endgroup::$|error title=)|##\[(group\]|endgroup\]$)|--- (FAIL|CACHED) |\+\+\+ tq report$|\x1b\[0Ksection_(start|end):\d+:tq_)`)
	for _, env := range []string{"GITHUB_ACTIONS=true", "TF_BUILD=True", "BUILDKITE=true", "GITLAB_CI=true", "TQ_CI=master"} {
		for _, verbose := range []bool{false, true} {
			l := newLogs(t)
			tested := l.failed("tested", "")
			tested.Tests = &journal.Tests{Problems: []string{text}, Cases: []journal.Test{
				{Name: text, Outcome: journal.TestFailed, Message: text}, {Name: text, Outcome: journal.TestSkipped, Message: text}}}
			named := l.failed(text, text)
			named.Cause, named.Hints, named.Again = text, []string{text}, []string{text}
			run := l.run(tested, named, &journal.Step{Name: text, Status: journal.Cached, Notes: []string{text}})
			run.Warnings = []string{text}
			out := l.play(Options{Getenv: environment(env), Verbose: verbose}, run)
			holds(t, out, ": :notice::planted")
			for _, line := range strings.FieldsFunc(out, func(r rune) bool { return r == '\n' || r == '\r' }) {
				rest := strings.TrimPrefix(own.ReplaceAllString(line, "own"), "\x1b[0K")
				if isCommand(rest) || strings.HasPrefix(rest, "---") || strings.HasPrefix(rest, "+++") || strings.Contains(rest, "\x1b") {
					t.Errorf("with %s: %q", env, line)
				}
			}
		}
	}
}

func TestGitHubAnnotationsAndSummary(t *testing.T) {
	l := newLogs(t)
	summary := t.TempDir() + "/summary.md"
	must(t, os.WriteFile(summary, []byte("earlier\n"), 0o666))
	must(t, os.WriteFile(l.root+"/a,b_test.go", nil, 0o666))
	unit := l.failed("unit", "")
	test := journal.Test{Name: "T", File: "a,b_test.go", Line: 7, Outcome: journal.TestFailed, Message: "50%\nof it"}
	unit.Tests = &journal.Tests{Failed: 30, Cases: slices.Repeat([]journal.Test{test}, 30)}
	stuck := l.failed("<b>x", "</pre>\n\n# heading")
	stuck.Status, stuck.Failure, stuck.Labels = journal.Stuck, "", []string{"RUNNER-CONTENDED"}
	run := l.run(unit, stuck, &journal.Step{Name: "net", Status: journal.Flaky})

	out := l.play(Options{Getenv: environment("GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+summary, "GITHUB_WORKSPACE="+l.root+"/..")}, run)
	holds(t, out,
		"\n::error title=FAIL unit (exit 1)%3A T,file=001/a%2Cb_test.go,line=7::50%25%0Aof it\n",
		"\n::error title=STUCK <b>x (RUNNER-CONTENDED)::</pre>%0A%0A# heading\n",
		"\n::warning title=FLAKY net::failed\n")
	if n := strings.Count(out, "::error"); n != maxAnnotations {
		t.Errorf("%d errors", n)
	}
	data, err := os.ReadFile(summary)
	must(t, err)
	holds(t, string(data), "earlier\n\n### tq: 1 FAIL, 1 STUCK, 1 FLAKY; 30 tests\n", "<code>&lt;b&gt;x</code></td><td><code>STUCK RUNNER-CONTENDED")
	if strings.Count(string(data), "</pre>") != 1 || strings.Contains(string(data), "<b>") {
		t.Errorf("markup got through:\n%s", data)
	}

	out = l.play(Options{Getenv: environment("GITHUB_ACTIONS=true", "GITHUB_STEP_SUMMARY="+summary+"/x")}, run)
	holds(t, out, "warning: the job summary was not written", "\nsteps: ")
}
