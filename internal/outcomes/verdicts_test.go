package outcomes

import (
	"reflect"
	"strings"
	"testing"
)

func TestJUnitFailuresOutsideFailureElements(t *testing.T) {
	const passing = "<testsuite><testcase name='a'/></testsuite>"
	for _, tc := range []struct {
		text     string
		want     map[string]string
		problems []string
	}{
		{"<testsuites name='run' errors='1'><error message='crash'/>" + passing + "</testsuites>", map[string]string{"|(suite)": "failed: crash", "|a": "passed"}, nil},
		{"<testsuites failures='1'>" + passing + "</testsuites>", map[string]string{"|a": "passed"}, []string{"counts 1 failures and lists none"}},
		{"<testsuites failures='1'><testsuite name='s' failures='1'/></testsuites>", nil, []string{`suite "s" counts 1`}},
		{"<testsuite status='FAILED'><testcase name='a'/></testsuite>", map[string]string{"|a": "passed"}, []string{"lists none"}},
		{"<testsuite><testcase name='a'><testcase name='b'><failure message='x'/></testcase></testcase></testsuite>", map[string]string{"|a": "failed: x"}, nil},
		{"<testsuite><testcase name='a' status='odd'/></testsuite>", nil, []string{`unknown status "odd"`}},
		{"<testsuite><testcase name='a' status='odd'><skipped/></testcase></testsuite>", map[string]string{"|a": "skipped"}, nil},
	} {
		t.Run("", func(t *testing.T) { expect(t, read("junit", tc.text), tc.want, tc.problems...) })
	}
	for status, want := range map[string]string{
		"FAILED": "failed", "error": "failed", "panicked": "failed", "TIMED_OUT": "failed", "Not Run": "skipped", "run": "passed", "PASSED": "passed",
	} {
		t.Run(status, func(t *testing.T) {
			expect(t, read("junit", "<testsuite><testcase name='a' status='"+status+"'/></testsuite>"), map[string]string{"|a": want})
		})
	}
}

func TestRetriesInsideTheRunner(t *testing.T) {
	const flake = "<testcase name='a'><flakyFailure message='first'><stackTrace>at a</stackTrace></flakyFailure><flakyError message='second'/></testcase>"
	flaked := map[string]string{"|a": "passed: first"}
	for name, tc := range map[string]struct {
		format, text string
		flaky        int
		want         map[string]string
		problems     []string
	}{
		"Surefire 3.5.4":         {"junit", "<testsuite failures='1' errors='1'>" + flake + "</testsuite>", 1, flaked, nil},
		"Surefire 3.5.5":         {"junit", "<testsuite failures='0' flakes='1'>" + flake + "</testsuite>", 1, flaked, nil},
		"a failure beside it":    {"junit", "<testsuite failures='3'>" + flake + "</testsuite>", 1, flaked, []string{"lists none"}},
		"another suite's count":  {"junit", "<testsuites><testsuite>" + flake + "</testsuite><testsuite failures='1'/></testsuites>", 1, flaked, []string{"lists none"}},
		"every attempt failed":   {"junit", "<testsuite failures='2'><testcase name='a'><failure message='x'/><rerunFailure/></testcase></testsuite>", 0, map[string]string{"|a": "failed: x"}, nil},
		"CTRF flaky":             {"ctrf", `{"results":{"tests":[{"name":"a","status":"passed","flaky":true,"message":"first"}]}}`, 1, flaked, nil},
		"CTRF retries":           {"ctrf", `{"results":{"tests":[{"name":"a","status":"passed","retries":1,"message":"first"}]}}`, 1, flaked, nil},
		"CTRF retries that fail": {"ctrf", `{"results":{"tests":[{"name":"a","status":"failed","retries":1}]}}`, 0, map[string]string{"|a": "failed"}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			tests := read(tc.format, tc.text)
			expect(t, tests, tc.want, tc.problems...)
			if tests.Flaky != tc.flaky || tests.Cases[0].Flaky != (tc.flaky > 0) {
				t.Errorf("got %+v, want %d flaky", tests, tc.flaky)
			}
		})
	}
}

func TestTAPDirectives(t *testing.T) {
	for point, want := range map[string][2]string{
		"not ok 1 - lists #todos":         {"lists #todos", "failed"},
		"not ok 1 - lists # todos":        {"lists # todos", "failed"},
		"not ok 1 - shows #todo":          {"shows #todo", "failed"},
		"not ok 1 - # todo-list is empty": {"# todo-list is empty", "failed"},
		`not ok 1 - a \# TODO`:            {"a # TODO", "failed"},
		"not ok 1 - a # b # todo":         {"a # b # todo", "failed"},
		"not ok 1 - bug #7 # TODO soon":   {"bug #7", "skipped: todo: soon"},
		"not ok 1 # todo: soon":           {"test 1", "skipped: todo: soon"},
		"ok 1 - focuses #skip-link":       {"focuses #skip-link", "passed"},
		"ok 1 - a #skip why":              {"a", "skipped: why"},
		"ok 1 - a # Skipped: why":         {"a", "skipped: why"},
		"ok 1 - parses {":                 {"parses {", "passed"},
	} {
		t.Run(point, func(t *testing.T) {
			expect(t, read("tap", point+"\n1..1\n"), map[string]string{"|" + want[0]: want[1]})
		})
	}
}

// The sample is what Vitest 3 prints with --reporter=tap.
func TestTAPWithTheParentFirst(t *testing.T) {
	text := sample(t, "vitest.tap")
	tests := read("tap", text)
	const file, cart = "t/a.test.js", "t/a.test.js > cart|"
	expect(t, tests, map[string]string{
		file + "|adds":          "passed",
		cart + "total #todos {": "failed: to deeply equal { a: 4, b: 'x' }\nexpected: Object {\n  \"a\": 4,",
		cart + "later":          "skipped",
		cart + "some day":       "skipped: todo",
		cart + "dyn":            "skipped",
		cart + "multi":          "failed: expected 1 to be 2",
		cart + "wobbly":         "passed",
		file + " > off|x":       "skipped",
		file + " > hook|y":      "passed",
		file + "|hook":          "failed",
		file + " > before|z":    "skipped",
		file + "|before":        "failed",
		"|t/b.test.js":          "failed: Cannot find module",
	})
	if got := find(t, tests, "multi"); got.File != "/shop/t/a.test.js" || got.Line != 8 || got.Duration == 0 {
		t.Errorf("got %+v", got)
	}
	if got := read("tap", "\ufeff"+strings.ReplaceAll(text, "\n", "\r\n")); !reflect.DeepEqual(got, tests) {
		t.Errorf("with CRLF and a byte-order mark: %+v", got)
	}
}

func TestTAPCutInsideBracesDoesNotPass(t *testing.T) {
	const whole = "TAP version 13\n1..1\nok 1 - f # time=2ms {\n    1..1\n    ok 1 - s {\n        1..1\n        ok 1 - a\n    }\n}\n"
	expect(t, read("tap", whole), map[string]string{"f > s|a": "passed"})
	var text string
	for line := range strings.Lines(whole) {
		if got := read("tap", text); got.Failed == 0 && len(got.Problems) == 0 {
			t.Errorf("%q passes: %+v", text, got)
		}
		text += line
	}
}
