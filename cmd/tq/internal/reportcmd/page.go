package reportcmd

import (
	"cmp"
	"crypto/sha256"
	_ "embed"
	"encoding/base64"
	"encoding/json"
	"io"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/cmd/tq/internal/report"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/outcomes"
)

var (
	//go:embed page/page.html
	pageHTML string
	//go:embed page/page.css
	pageCSS string
	//go:embed page/page.js
	pageJS string
)

// How much a page holds.
const (
	pageLogBytes  = 64 << 10 // of one log
	pageLogBudget = 8 << 20  // of all of them
	pageTests     = 50       // of the slowest tests, and of one step's failed tests
)

// A page is what page.js draws. Steps are known by their index, and times are seconds.
type page struct {
	ID        string         `json:"id"`
	Lines     []string       `json:"lines"`
	Counts    string         `json:"counts"`
	Wall      float64        `json:"wall"`
	Steps     []pageStep     `json:"steps"`
	Lanes     []pageLane     `json:"lanes"`
	Critical  []int          `json:"critical"`
	PathLine  string         `json:"pathLine"`
	SlowTests [][]string     `json:"slowTests"`
	Programs  [][]string     `json:"programs"`
	Load      []journal.Load `json:"load"`
}

type pageLane struct {
	Name  string `json:"name"`
	Steps []int  `json:"steps"`
}

type pageStep struct {
	Name    string         `json:"name"`
	Status  journal.Status `json:"status"`
	Verdict string         `json:"verdict,omitempty"`
	Cause   string         `json:"cause,omitempty"`
	Needs   []int          `json:"needs,omitempty"`
	Start   float64        `json:"start"`
	End     float64        `json:"end"`
	Took    string         `json:"took,omitempty"`
	Tests   int            `json:"tests,omitempty"`
	Remarks []string       `json:"remarks,omitempty"`
	Failure *pageFailure   `json:"failure,omitempty"`
}

type pageFailure struct {
	Tests  [][2]string `json:"tests,omitempty"` // name and message
	Log    string      `json:"log,omitempty"`
	Footer []string    `json:"foot"`
}

// writePage writes a self-contained page. Steps' text cannot inject HTML: it is embedded as JSON, in
// which < is escaped, and page.js inserts it only as text nodes.
func writePage(w io.Writer, run *journal.Run, root string) error {
	data, err := json.Marshal(newPage(run, root))
	if err != nil {
		return err
	}
	// A browser hashes the text after it has made all line ends LF.
	style, script := strings.ReplaceAll(pageCSS, "\r\n", "\n"), strings.ReplaceAll(pageJS, "\r\n", "\n")
	policy := "default-src 'none'; style-src " + hashSource(style) + "; script-src " + hashSource(script)
	_, err = strings.NewReplacer("{{policy}}", policy, "{{style}}", style, "{{script}}", script, "{{data}}", string(data)).WriteString(w, pageHTML)
	return err
}

func hashSource(text string) string {
	sum := sha256.Sum256([]byte(text))
	return "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}

func newPage(run *journal.Run, root string) page {
	index := make(map[string]int, len(run.Steps))
	for i, step := range run.Steps {
		index[step.Name] = i
	}
	indexes := func(names []string) []int {
		found := []int{}
		for _, name := range names {
			if i, ok := index[name]; ok {
				found = append(found, i)
			}
		}
		return found
	}
	path := criticalPath(run)
	p := page{
		ID: run.ID, Lines: headLines(run), Counts: report.Counts(run), Wall: run.Wall.Seconds(), Load: run.Load,
		Critical: indexes(path.names()), PathLine: path.lines(run)[0], SlowTests: slowTests(run),
	}
	budget := pageLogBudget
	for _, step := range run.Steps {
		s := pageStep{
			Name: report.Label(step.Name), Status: step.Status, Verdict: report.Label(report.Verdict(step)), Cause: report.Label(step.Cause),
			Needs: indexes(step.Needs), Start: step.Start.Seconds(), End: step.End.Seconds(),
			Tests: testsOf(step).Total(), Remarks: report.Remarks(step),
		}
		if report.Ran(step) {
			s.Took = report.Duration(report.Took(step))
		}
		if report.Ran(step) && !passed(step) {
			s.Failure = newPageFailure(run, step, root, &budget)
		}
		p.Steps = append(p.Steps, s)
	}
	lanes, hits := lanesOf(run)
	if len(hits) > 0 {
		lanes = append(lanes, lane{"cached", hits})
	}
	for _, l := range lanes {
		p.Lanes = append(p.Lanes, pageLane{l.name, indexes(chain(l.steps).names())})
	}
	for _, program := range report.Programs(run) {
		p.Programs = append(p.Programs, []string{report.Label(program.Name), strconv.Itoa(program.Processes),
			report.Duration(program.CPU), report.Duration(program.Wall), program.Memory()})
	}
	return p
}

func headLines(run *journal.Run) []string {
	lines := []string{
		report.Times(run),
		"started " + run.Started.UTC().Format(time.DateTime) + " UTC; " + describe(run),
		run.Policy + "; " + run.Sandbox,
	}
	if run.Interrupted {
		lines = append(lines, "interrupted")
	}
	for _, warning := range run.Warnings {
		lines = append(lines, "warning: "+warning)
	}
	return lines
}

func newPageFailure(run *journal.Run, step *journal.Step, root string, budget *int) *pageFailure {
	f := &pageFailure{Footer: []string{}}
	if step.Log != "" {
		f.Footer = append(f.Footer, "log: "+step.Log)
	}
	for _, command := range report.RerunCommands(step) {
		f.Footer = append(f.Footer, "again: "+report.Label(command))
	}
	if *budget <= 0 {
		f.Log = "(left out, as the page holds too many logs already)"
		return f
	}
	f.Log = strings.Join(report.Excerpt(run, step, root, pageLogBytes), "\n")
	*budget -= len(f.Log)
	failed := report.FailedTests(step)
	for _, test := range failed[:min(len(failed), pageTests)] {
		message := report.Plain(test.Message[:min(len(test.Message), pageLogBytes)])
		f.Tests = append(f.Tests, [2]string{report.Label(outcomes.FullName(test)), message})
		*budget -= len(message)
	}
	if more := len(failed) - pageTests; more > 0 {
		f.Tests = append(f.Tests, [2]string{"and " + report.Count(more, "more failed test")})
	}
	return f
}

func slowTests(run *journal.Run) (rows [][]string) {
	type timed struct {
		step *journal.Step
		test *journal.Test
	}
	var all []timed
	for _, step := range run.Steps {
		cases := testsOf(step).Cases
		for i := range cases {
			if cases[i].Duration > 0 && report.Ran(step) {
				all = append(all, timed{step, &cases[i]})
			}
		}
	}
	slices.SortStableFunc(all, func(a, b timed) int { return cmp.Compare(b.test.Duration, a.test.Duration) })
	for _, t := range all[:min(len(all), pageTests)] {
		rows = append(rows, []string{report.Label(outcomes.FullName(*t.test)), report.Duration(t.test.Duration), string(t.test.Outcome), report.Label(t.step.Name)})
	}
	return rows
}
