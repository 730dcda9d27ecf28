package fsutil

import (
	"fmt"
	"iter"
	"path/filepath"
	"slices"
	"strings"
)

// CheckNames fails if this system cannot have files of these names in one folder.
func CheckNames(names iter.Seq[string]) error {
	seen := map[string]string{}
	for name := range names {
		folded := strings.ToUpper(name)
		switch other, repeated := seen[folded]; {
		case repeated:
			return fmt.Errorf("%q and %q differ only in case, and are one file on Windows; rename one", other, name)
		case strings.ContainsFunc(name, isForbidden), strings.TrimRight(name, ". ") != name, !filepath.IsLocal(name):
			return fmt.Errorf("Windows forbids the name %q; rename it", name) //nolint:staticcheck // a proper name
		case name != ".git" && name != ".tq" && slices.Contains([]string{".GIT", ".TQ", "GIT~1", "TQ~1"}, folded):
			return fmt.Errorf("on Windows %q is another name of git's or tq's own folder; rename it", name)
		}
		seen[folded] = name
	}
	return nil
}

func isForbidden(r rune) bool { return r < ' ' || strings.ContainsRune(`<>:"\|?*`, r) }
