package journal

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/tq/tq/internal/hostpath"
)

// maxStem leaves room for a suffix within the shortest common limit on a file's
// name, eCryptfs's 143 bytes.
const maxStem = 120

// stems gives each step a file name that no other has, even on a file system that
// ignores case and the composition of accents.
type stems struct {
	mu     sync.Mutex
	byStep map[string]string
	taken  map[string]bool
}

func (s *stems) of(step string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if stem, ok := s.byStep[step]; ok {
		return stem
	}
	if s.byStep == nil {
		s.byStep, s.taken = map[string]string{}, map[string]bool{}
	}
	plain := plainName(step)
	stem := plain
	for try := 0; s.taken[fold(stem)]; try++ {
		sum := sha256.Sum256(fmt.Append(nil, step, try))
		stem = fmt.Sprintf("%s-%x", plain, sum[:4])
	}
	s.byStep[step], s.taken[fold(stem)] = stem, true
	return stem
}

// plainName keeps of a step's name what needs no quoting and hides no file.
func plainName(step string) string {
	name := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Letter, unicode.Digit, unicode.Mark) || r == '-' || r == '.' {
			return r
		}
		return '_'
	}, step)
	if name == "" || name[0] == '.' || name[0] == '-' || isDevice(name) {
		name = "_" + name
	}
	return strings.ToValidUTF8(name[:min(len(name), maxStem)], "")
}

// isDevice holds on Windows for names such as "nul" and "aux.js".
func isDevice(name string) bool {
	first, _, _ := strings.Cut(name, ".")
	return !hostpath.IsLocal(first)
}

func fold(name string) string { return norm.NFD.String(cases.Fold().String(norm.NFD.String(name))) }
