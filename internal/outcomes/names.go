package outcomes

import (
	"path"
	"strings"

	"github.com/tq/tq/executor/journal"
)

// FullName is a test's name as tq prints it, and as an expectations file lists it.
func FullName(t journal.Test) string { return strings.TrimSpace(t.Suite + " " + t.Name) }

// FailedItself reports whether a test failed, other than because a subtest did.
func FailedItself(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && t.Message != subtestFailed
}

// IsUnfinished reports whether a test was still running when its report ended.
func IsUnfinished(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && strings.HasPrefix(t.Message, neverEnded)
}

// IsFileFailure reports whether a failure is that of a whole file or package, whose other tests may not have run.
func IsFileFailure(t journal.Test) bool {
	return t.Outcome == journal.TestFailed && (IsUnfinished(t) || t.Name == buildCase || t.Name == packageCase || t.Name == suiteCase ||
		t.Suite == "" && path.IsAbs(t.Name) && scriptFile().MatchString(t.Name) || strings.HasPrefix(t.Message, "collection failure"))
}

// FileOf returns which of files holds a test, or "" if the report does not say. It matches path
// suffixes, because runners give paths relative to any folder, and pytest gives a dotted module.
func FileOf(t journal.Test, files []string) string {
	var found string
	best, tied := 0, false
	module := strings.ReplaceAll(t.Suite, ".", "/") + "/"
	for _, file := range files {
		n := max(commonSuffix(file, t.File), commonSuffix(file, t.Name))
		if stem, ok := strings.CutSuffix(file, ".py"); ok && strings.Contains(module, path.Base(stem)+"/") {
			base := path.Base(stem)
			// Prefer the module: the location of a failure may be in a helper's file.
			if m := commonSuffix(stem, module[:strings.LastIndex(module, base+"/")+len(base)]); m > 0 {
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

// commonSuffix returns the length of the shorter path if the longer ends in it, else 0.
func commonSuffix(a, b string) int {
	if len(a) < len(b) {
		a, b = b, a
	}
	if strings.HasSuffix("/"+a, "/"+b) {
		return len(b)
	}
	return 0
}
