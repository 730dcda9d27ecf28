package pattern

import "slices"

// A Set is patterns less their exclusions.
type Set struct{ Include, Exclude []Pattern }

// ParseSet parses a list in which those that start with "!" exclude from the others.
func ParseSet(texts []string) (Set, error) {
	var set Set
	for _, text := range texts {
		p, err := Parse(text)
		if err != nil {
			return set, err
		}
		if p.Exclude {
			set.Exclude = append(set.Exclude, p)
		} else {
			set.Include = append(set.Include, p)
		}
	}
	return set, nil
}

// Covers reports whether the set takes a path.
func (s Set) Covers(path string) bool { return anyCovers(s.Include, path) && !s.Excludes(path) }

// Excludes reports whether an exclusion takes a path.
func (s Set) Excludes(path string) bool { return anyCovers(s.Exclude, path) }

// Reaches reports whether the set could cover something below dir.
func (s Set) Reaches(dir string) bool { return anyReaches(s.Include, dir) && !s.Excludes(dir) }

// CoversAll reports whether the set covers dir and all below it.
func (s Set) CoversAll(dir string) bool { return s.Covers(dir) && !anyReaches(s.Exclude, dir) }

func anyCovers(patterns []Pattern, path string) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Covers(path) })
}

func anyReaches(patterns []Pattern, dir string) bool {
	return slices.ContainsFunc(patterns, func(p Pattern) bool { return p.Reaches(dir) })
}
