package nodepackages

import (
	"fmt"
	"os"
	"path"
	"slices"

	"github.com/tq/tq/internal/hostpath"
	"github.com/tq/tq/internal/paths"
)

// linkedPackages returns the real folders of the packages that patterns reach through links, which a
// Tree's Glob does not follow. known are the packages that need no link.
func linkedPackages(root string, r *rules, known []string) ([]string, error) {
	s := linkSearch{root: root, rules: r, known: known}
	for _, g := range r.include {
		s.visit(".", g, false)
	}
	for i, folder := range s.found {
		target, err := hostpath.EvalSymlinks(hostpath.Join(root, folder))
		if err != nil {
			return nil, err
		}
		var inside bool
		if s.found[i], inside = paths.Rel(root, target); !inside {
			return nil, fmt.Errorf("a link leads the package %s out of the folder of the WORKSPACE; move it inside, or leave it out of the patterns", folder)
		}
	}
	return s.found, nil
}

type linkSearch struct {
	root         string
	rules        *rules
	known, found []string
}

// visit matches g in folder. linked says whether a link led there.
func (s *linkSearch) visit(folder string, g glob, linked bool) {
	if len(g) == 0 {
		if linked && s.rules.takes(folder) {
			if _, err := os.Stat(hostpath.Join(s.root, folder, manifestName)); err == nil {
				s.found = append(s.found, folder)
			}
		}
		return
	}
	rest, anyDepth := g[1:], g[0].text == "**"
	if anyDepth {
		s.visit(folder, rest, linked)
		if folder != "." && slices.Contains(s.known, folder) { // searching its sources would slow every run
			return
		}
		rest = g
	}
	entries, _ := os.ReadDir(hostpath.Join(s.root, folder))
	for _, entry := range entries {
		isLink := entry.Type() == os.ModeSymlink
		mayLoop := isLink && linked && anyDepth
		if (isLink || entry.IsDir()) && !mayLoop && !s.rules.dialect.skips(entry.Name()) && g[0].match(entry.Name(), matchOptions{hidden: !anyDepth}, true) {
			s.visit(path.Join(folder, entry.Name()), rest, linked || isLink)
		}
	}
}
