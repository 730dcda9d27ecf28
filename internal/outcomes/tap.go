package outcomes

import (
	"cmp"
	"errors"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/tq/tq/executor/journal"
)

const (
	tapIndent   = 4 // for each level of subtests
	maxNesting  = 32
	suiteJoiner = " > "
)

var (
	tapPoint     = lazyRegexp(`^(not )?ok(?: +\d+)?(?: +-)?(?: +(.*))?$`)
	tapTime      = lazyRegexp(`(?:^|\s)#\s*time=([\d.]+)ms$`)
	tapSkip      = lazyRegexp(`(?i)(?:^|\s)#(?:\s+skip\S*|skip)(?:\s+(.*))?$`)
	tapDirective = lazyRegexp(`(?:^|\s)#\s+(.*)$`)
	// A todo excuses a failure, so only its exact form counts: many producers do not escape a # in a name.
	tapTodo     = lazyRegexp(`(?i)^todo:?(?:\s+(.*))?$`)
	tapPlan     = lazyRegexp(`^1\.\.(\d+)\s*(?:#\s*(?i:skip\S*)?\s*(.*))?$`)
	tapLocation = lazyRegexp(`^(?:file://)?(.+):(\d+):\d+$`)
)

// A tapLevel is the test points at one indentation. Subtests come before their parent's point, or after
// it in braces, as Vitest writes them.
type tapLevel struct {
	cases     []Case // held until their parent's point gives its name
	points    int
	plan      int
	planned   bool
	planLast  bool
	announced string   // the name from a "# Subtest:" line whose point has not come yet
	open      *tapTest // the point whose closing brace has not come yet
}

// A tapTest is a test point whose diagnostics may still follow.
type tapTest struct {
	Case
	depth    int
	text     string // all that follows its number
	ok, todo bool
	braces   bool // its subtests follow it
	children []Case
	yaml     tapYAML
	before   string  // the comments that led up to it
	after    excerpt // those that follow
}

type tapReader struct {
	rep      *report
	levels   []*tapLevel
	last     *tapTest
	comments excerpt
	seen     bool // any TAP at all
	bailed   bool
}

func readTAP(r io.Reader, rep *report) error {
	t := &tapReader{rep: rep, levels: []*tapLevel{{}}}
	if err := eachLine(r, func(_ int, line []byte) { t.line(string(line)) }); err != nil {
		return err
	}
	if !t.seen {
		return errors.New("holds no TAP; ask the runner for it, as with node --test --test-reporter=tap")
	}
	t.endStream()
	return nil
}

func (t *tapReader) line(line string) {
	text := strings.TrimLeft(line, " ")
	indent := len(line) - len(text)
	text = strings.TrimRight(text, " \t")
	if t.last != nil && t.last.yaml.consume(indent, text, t.last.depth*tapIndent) {
		return
	}
	if strings.Contains(text, "\x1b") {
		text = stripControls(text)
	}
	depth := indent / tapIndent
	if text == "" || indent%tapIndent != 0 || depth > maxNesting {
		return
	}
	switch {
	case strings.HasPrefix(text, "TAP version ") && depth == 0:
		t.endStream()
		t.seen = true
	case t.bailed:
	case text == "}":
		t.closeBrace(depth)
	case strings.HasPrefix(text, "# Subtest:"):
		t.advance(depth)
		t.level(depth).announced = unescapeTAP(strings.TrimPrefix(text, "# Subtest:"))
	case text[0] == '#':
		comment := strings.TrimPrefix(text[1:], " ") + "\n"
		t.comments.add(comment)
		if t.last != nil {
			t.last.after.add(comment)
		}
	case strings.HasPrefix(strings.ToLower(text), "bail out!"):
		t.rep.problem("the run bailed out: %s", cmp.Or(strings.TrimSpace(text[len("bail out!"):]), "no reason given"))
		t.seen, t.bailed = true, true
	case strings.HasPrefix(text, "1.."):
		if m := tapPlan().FindStringSubmatch(text); m != nil {
			t.plan(depth, m[1], m[2])
		}
	case strings.HasPrefix(text, "ok") || strings.HasPrefix(text, "not ok"):
		if m := tapPoint().FindStringSubmatch(text); m != nil {
			t.point(depth, m[1] == "", m[2])
		}
	}
}

func (t *tapReader) level(depth int) *tapLevel {
	for len(t.levels) <= depth {
		t.levels = append(t.levels, &tapLevel{})
	}
	return t.levels[depth]
}

func (t *tapReader) plan(depth int, count, reason string) {
	t.advance(depth)
	if depth == 0 && t.levels[0].planned { // a log may hold several runs
		t.endStream()
	}
	l := t.level(depth)
	l.plan, _ = strconv.Atoi(count)
	l.planned, l.planLast, t.seen = true, l.points > 0, true
	if depth == 0 && l.plan == 0 && reason != "" {
		t.rep.add(Case{Test: journal.Test{Name: suiteCase, Outcome: journal.TestSkipped, Message: reason}})
	}
}

func (t *tapReader) point(depth int, ok bool, description string) {
	t.advance(depth)
	if t.level(depth).open != nil {
		t.emit(depth, t.unfinished(depth))
	}
	if top := t.levels[0]; depth == 0 && top.planLast {
		t.checkPlan(top, "")
		*top = tapLevel{}
	}
	l := t.level(depth)
	l.points++
	l.announced, l.open, t.seen = "", nil, true

	test := &tapTest{depth: depth, text: description, ok: ok, before: t.comments.String()}
	t.comments = excerpt{}
	test.describe(description, l.points)
	test.children = t.closeBelow(depth, test.Name)
	t.last = test
	if text, found := strings.CutSuffix(description, " {"); found && tapTime().MatchString(text) {
		t.openBrace()
	}
}

// describe sets the name and the outcome from what follows the point's number.
func (test *tapTest) describe(text string, number int) {
	test.Case = Case{Test: journal.Test{Outcome: journal.TestFailed}}
	if test.ok {
		test.Outcome = journal.TestPassed
	}
	if m := tapTime().FindStringSubmatch(text); m != nil {
		text = strings.TrimSuffix(text, m[0])
		test.setDuration(m[1], time.Millisecond)
	}
	var todo []string
	directive := tapDirective().FindStringSubmatch(text)
	if directive != nil {
		todo = tapTodo().FindStringSubmatch(directive[1])
	}
	test.todo = todo != nil
	if test.todo {
		text = strings.TrimSuffix(text, directive[0])
		test.Outcome, test.Message = journal.TestSkipped, strings.TrimSuffix("todo: "+unescapeTAP(todo[1]), ": ")
	} else if m := tapSkip().FindStringSubmatch(text); m != nil {
		text = strings.TrimSuffix(text, m[0])
		if test.ok { // node fails a skipped test whose hook failed
			test.Outcome, test.Message = journal.TestSkipped, unescapeTAP(m[1])
		}
	}
	test.Name = cmp.Or(unescapeTAP(text), "test "+strconv.Itoa(number))
}

// advance ends the last test point, as a line at depth has come. A name may end in a brace too, so the
// brace opens subtests only if that line is one.
func (t *tapReader) advance(depth int) {
	if t.last != nil && depth > t.last.depth && strings.HasSuffix(" "+t.last.text, " {") {
		t.openBrace()
	}
	t.endTest()
}

func (t *tapReader) openBrace() {
	test, l := t.last, t.levels[t.last.depth]
	test.describe(strings.TrimSpace(strings.TrimSuffix(test.text, "{")), l.points)
	test.braces, l.open, t.last = true, test, nil
}

func (t *tapReader) closeBrace(depth int) {
	if depth >= len(t.levels) || t.levels[depth].open == nil {
		return
	}
	t.endTest()
	l := t.levels[depth]
	t.last, l.open = l.open, nil
	t.last.children = append(t.last.children, t.closeBelow(depth, t.last.Name)...)
	t.endTest()
}

// closeBelow ends the levels deeper than depth, and returns their cases under the parent's name.
func (t *tapReader) closeBelow(depth int, parent string) []Case {
	if len(t.levels) <= depth+1 {
		return nil
	}
	l := t.levels[depth+1]
	cases := append(l.cases, t.unfinished(depth+1)...)
	if l.planned {
		t.checkPlan(l, parent)
	}
	t.levels = t.levels[:depth+1]
	var from, to string // consecutive cases of one suite share one string, to save memory
	for i := range cases {
		if i == 0 || cases[i].Suite != from {
			from, to = cases[i].Suite, joinSuites(parent, cases[i].Suite)
		}
		cases[i].Suite = to
	}
	return cases
}

// unfinished returns what began at depth and has no test point, or no closing brace.
func (t *tapReader) unfinished(depth int) []Case {
	l := t.levels[depth]
	name := l.announced
	var cases []Case
	if l.open != nil {
		name, cases = l.open.Name, l.open.children
	}
	cases = append(cases, t.closeBelow(depth, name)...)
	// Some producers indent the announcement with the subtests that it heads.
	if l.open != nil || name != "" && (!l.planned || l.points < l.plan) {
		cases = append(cases, Case{Test: journal.Test{Name: name, Outcome: journal.TestFailed, Message: neverEnded}})
	}
	return cases
}

func joinSuites(outer, inner string) string {
	if outer == "" || inner == "" {
		return shortLine(outer + inner)
	}
	return shortLine(outer + suiteJoiner + inner)
}

// endTest completes the last test point, now that all its diagnostics have been read.
func (t *tapReader) endTest() {
	test := t.last
	if test == nil {
		return
	}
	t.last = nil
	y := &test.yaml
	test.setDuration(y.get("duration_ms"), time.Millisecond)
	test.setLocation(tapLocation(), cmp.Or(y.get("location"), y.get("at")))
	childFailed := false
	for i := range test.children {
		if child := &test.children[i]; child.Outcome == journal.TestFailed {
			childFailed = true
			if test.todo { // a todo covers its subtests
				child.Outcome, child.Message = journal.TestSkipped, test.Message
			}
		}
	}
	onlyChildren := childFailed && (test.braces || y.get("failureType") == "subtestsFailed")
	if test.Outcome == journal.TestFailed {
		switch {
		case onlyChildren:
			test.Message = subtestFailed
		case y.get("exitCode") != "": // node prints a dying file's output ahead of its test point
			test.Message = cmp.Or(test.before, y.message())
		default:
			test.Message = cmp.Or(y.message(), test.after.String())
		}
	}
	cases := test.children
	// A suite is not listed as a test, unless it failed by itself or was skipped as a whole.
	suite := test.braces || y.get("type") == "suite"
	if !suite || test.Outcome == journal.TestFailed && !onlyChildren ||
		test.Outcome == journal.TestSkipped && len(cases) == 0 {
		cases = append(cases, test.Case)
	}
	t.emit(test.depth, cases)
}

// emit reports cases, or holds them for their parent.
func (t *tapReader) emit(depth int, cases []Case) {
	if depth > 0 {
		t.levels[depth].cases = append(t.levels[depth].cases, cases...)
		return
	}
	for _, c := range cases {
		t.rep.add(c)
	}
}

func (t *tapReader) endStream() {
	if !t.seen {
		return
	}
	t.endTest()
	t.emit(0, t.unfinished(0))
	t.checkPlan(t.levels[0], "")
	t.levels, t.bailed = []*tapLevel{{}}, false
}

func (t *tapReader) checkPlan(l *tapLevel, parent string) {
	switch {
	case t.bailed:
	case !l.planned:
		t.rep.problem("is cut off: it has no plan (1..N)")
	case l.plan != l.points && parent != "":
		t.rep.problem("%q planned %d tests and reported %d", parent, l.plan, l.points)
	case l.plan != l.points:
		t.rep.problem("planned %d tests and reported %d", l.plan, l.points)
	}
}

func unescapeTAP(s string) string {
	if strings.Contains(s, `\`) {
		s = strings.NewReplacer(`\\`, `\`, `\#`, `#`).Replace(s)
	}
	return strings.TrimSpace(s)
}
