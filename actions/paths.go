package actions

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/tq/tq/actions/internal/pattern"
)

// A patternSet is patterns less their exclusions.
type patternSet struct{ include, exclude []pattern.Pattern }

func parsePatterns(texts []string) (patternSet, error) {
	var set patternSet
	for _, text := range texts {
		p, err := pattern.Parse(text)
		if err != nil {
			return set, err
		}
		if p.Exclude {
			set.exclude = append(set.exclude, p)
		} else {
			set.include = append(set.include, p)
		}
	}
	return set, nil
}

func (s patternSet) covers(path string) bool { return anyCovers(s.include, path) && !s.excludes(path) }

func (s patternSet) excludes(path string) bool { return anyCovers(s.exclude, path) }

// reaches reports whether the set could cover something below dir.
func (s patternSet) reaches(dir string) bool { return anyReaches(s.include, dir) && !s.excludes(dir) }

// coversAll reports whether the set covers dir and all below it.
func (s patternSet) coversAll(dir string) bool { return s.covers(dir) && !anyReaches(s.exclude, dir) }

func anyCovers(patterns []pattern.Pattern, path string) bool {
	return slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Covers(path) })
}

func anyReaches(patterns []pattern.Pattern, dir string) bool {
	return slices.ContainsFunc(patterns, func(p pattern.Pattern) bool { return p.Reaches(dir) })
}

// within reports whether a clean path is dir or lies below it.
func within(path, dir string) bool {
	return dir == "." || dir == "/" || strings.HasPrefix(path, dir) && (len(path) == len(dir) || path[len(dir)] == '/')
}

func withinAny(path string, dirs []string) bool {
	return slices.ContainsFunc(dirs, func(dir string) bool { return within(path, dir) })
}

// leadsToAny reports whether one of paths is dir or lies below it.
func leadsToAny(dir string, paths []string) bool {
	return slices.ContainsFunc(paths, func(path string) bool { return within(path, dir) })
}

func join(dir, name string) string {
	switch dir {
	case ".":
		return name
	case "/":
		return "/" + name
	}
	return dir + "/" + name
}

// split is path.Split for a clean path, with "." or "/" for the top.
func split(p string) (dir, name string) {
	switch i := strings.LastIndexByte(p, '/'); i {
	case -1:
		return ".", p
	case 0:
		return "/", p[1:]
	default:
		return p[:i], p[i+1:]
	}
}

// upwards yields a clean path and each folder above it.
func upwards(p string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for yield(p) && p != "." && p != "/" {
			p, _ = split(p)
		}
	}
}

// matchesName reports whether a name is one of globs, or matches one.
func matchesName(globs []string, name string) bool {
	return slices.ContainsFunc(globs, func(glob string) bool {
		if glob != "" && name != "" && glob[0] != name[0] && !strings.Contains(`*?[\`, glob[:1]) {
			return false
		}
		matched, _ := path.Match(glob, name) // the WORKSPACE's loader has checked them
		return matched
	})
}
