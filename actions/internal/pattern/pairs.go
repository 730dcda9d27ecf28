package pattern

import (
	"iter"
	"slices"
	"strings"
)

// Overlapping yields the indices of each pair of patterns that overlap, the
// lower first. It does not compare patterns that differ in how they start or
// end, or in a literal part, so its time is near linear where few overlap.
func Overlapping(patterns []Pattern) iter.Seq2[int, int] {
	return func(yield func(int, int) bool) {
		s := sieve{patterns: patterns, yield: yield}
		all := make([]keyed, len(patterns))
		for i, p := range patterns {
			all[i].index = i
			s.axes = max(s.axes, 2+len(p.Parts))
		}
		s.within(all, 0)
	}
}

// A sieve sorts patterns along one axis after another. Two can overlap only if,
// on every axis, the key of one starts with the key of the other.
type sieve struct {
	patterns []Pattern
	axes     int
	yield    func(int, int) bool
}

type keyed struct {
	key   string
	index int
}

// key returns what every path that p covers has on an axis: its start, its end
// reversed, or one of its names.
func (p Pattern) key(axis int) string {
	switch part := axis - 2; {
	case len(p.Parts) == 0:
	case axis == 0:
		body := strings.TrimPrefix(p.Text, "!")
		if i := strings.IndexAny(body, special); i >= 0 {
			return body[:i]
		}
		return body + "/"
	case axis == 1:
		if p.namesFiles() {
			last := p.Parts[len(p.Parts)-1].Text
			end := []byte(last[strings.LastIndexAny(last, special)+1:])
			slices.Reverse(end)
			return string(end)
		}
	case part < len(p.Parts) && p.Parts[part].Kind == Literal && !slices.ContainsFunc(p.Parts[:part], isDoubleStar):
		return p.Parts[part].Text + "/"
	}
	return ""
}

func (s *sieve) within(group []keyed, axis int) bool {
	if len(group) < 2 {
		return true
	}
	if axis == s.axes {
		for i := range group {
			if !s.across(group[i:i+1], group[i+1:]) {
				return false
			}
		}
		return true
	}
	for i := range group {
		group[i].key = s.patterns[group[i].index].key(axis)
	}
	slices.SortFunc(group, func(a, b keyed) int { return strings.Compare(a.key, b.key) })
	for len(group) > 0 {
		key, same := group[0].key, 1
		for same < len(group) && group[same].key == key {
			same++
		}
		longer := same
		for longer < len(group) && strings.HasPrefix(group[longer].key, key) {
			longer++
		}
		if !s.within(group[:same], axis+1) || !s.across(group[:same], group[same:longer]) {
			return false
		}
		group = group[same:]
	}
	return true
}

func (s *sieve) across(as, bs []keyed) bool {
	for _, a := range as {
		for _, b := range bs {
			if Overlap(s.patterns[a.index], s.patterns[b.index]) && !s.yield(min(a.index, b.index), max(a.index, b.index)) {
				return false
			}
		}
	}
	return true
}
