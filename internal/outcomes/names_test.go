package outcomes

import (
	"testing"

	"github.com/tq/tq/executor/journal"
)

func TestFileOf(t *testing.T) {
	files := []string{"a/x.js", "b/x.js", "web/tests/test_a.py", "web/tests/test_b.py", "web/tests/deep/test_a.py"}
	for test, want := range map[journal.Test]string{
		{File: "/home/p/b/x.js"}: "b/x.js",
		{Name: "/home/p/a/x.js"}: "a/x.js",
		{File: "x.js"}:           "",
		{File: "/p/helper.js"}:   "",
		{Name: "works"}:          "",
		{Suite: "tests.test_a.TestCart", File: "tests/test_b.py"}: "web/tests/test_a.py",
		{Suite: "tests.deep.test_a"}:                              "web/tests/deep/test_a.py",
	} {
		if got := FileOf(test, files); got != want {
			t.Errorf("%+v: got %q, want %q", test, got, want)
		}
	}
}
