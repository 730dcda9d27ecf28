package outcomes

import (
	"path"
	"strings"

	"github.com/tq/tq/executor/journal"
)

// FullName is a test's name as tq prints it, and as an expectations file lists it.
func FullName(t journal.Test) string { return strings.TrimSpace(t.Suite + " " + t.Name) }

// FailedItself reports whether a test failed, and not just for a subtest that is listed too.
func FailedItself(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && t.Message != subtestFailed
}

// CutShort reports whether a test was still running when its report ended.
func CutShort(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && strings.HasPrefix(t.Message, neverEnded)
}

// Broke reports whether a failure is that of a whole file or package, whose other tests may not have run.
func Broke(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && (CutShort(t) || t.Name == buildCase || t.Name == packageCase || t.Name == suiteCase ||
		t.Suite == "" && path.IsAbs(t.Name) && scriptFile().MatchString(t.Name) || strings.HasPrefix(t.Message, "collection failure"))
}

// FileOf returns the one of files that holds a test, or "" if its report does not tell.
// Runners give paths from any folder, and pytest gives a dotted module.
func FileOf(t journal.Test, files []string) string {
	var found string
	best, tied := 0, false
	module := strings.ReplaceAll(t.Suite, ".", "/") + "/"
	for _, file := range files {
		n := max(sharedEnd(file, t.File), sharedEnd(file, t.Name))
		if stem, ok := strings.CutSuffix(file, ".py"); ok && strings.Contains(module, path.Base(stem)+"/") {
			base := path.Base(stem)
			// The module names the test; the place of its failure may be a helper's.
			if m := sharedEnd(stem, module[:strings.LastIndex(module, base+"/")+len(base)]); m > 0 {
				n = m + maxIdentifier
			}
		}
		if n > best {
			found, best, tied = file, n, false
		} else if n == best {
			tied = true
		}
	}
	if tied {
		return ""
	}
	return found
}

// sharedEnd returns the length of the shorter path if the longer ends in it, else 0.
func sharedEnd(a, b string) int {
	if len(a) < len(b) {
		a, b = b, a
	}
	if strings.HasSuffix("/"+a, "/"+b) {
		return len(b)
	}
	return 0
}
