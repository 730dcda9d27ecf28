package recording

import (
	"fmt"
	"slices"
	"sync"
)

// An Observation is a trace before it joins a group.
type Observation struct {
	Outcome   string
	Cases     int
	Reasons   []Reason
	Parts     []int
	Files     []File
	Functions []Function
}

// Doubt adds a reason, unless the observation has one of that kind.
func (o *Observation) Doubt(kind, format string, args ...any) {
	if !slices.ContainsFunc(o.Reasons, func(r Reason) bool { return r.Kind == kind }) {
		o.Reasons = append(o.Reasons, Reason{kind, fmt.Sprintf(format, args...)})
	}
}

// A Builder fills the tables of a group. It is safe for concurrent use.
type Builder struct {
	Group *Group

	mu        sync.Mutex
	files     map[File]int
	functions map[Function]int
}

// NewBuilder returns a builder for a group that has no traces yet.
func NewBuilder(g *Group) *Builder {
	return &Builder{Group: g, files: map[File]int{}, functions: map[Function]int{}}
}

// Trace puts an observation in the group's terms. It leaves out what the group's Setup has.
func (b *Builder) Trace(name string, o *Observation) Trace {
	b.mu.Lock()
	defer b.mu.Unlock()
	g := b.Group
	return Trace{
		Name: name, Outcome: o.Outcome, Cases: o.Cases, Reasons: o.Reasons, Parts: o.Parts,
		Files:     enter(&g.Files, b.files, o.Files, g.Setup.Files),
		Functions: enter(&g.Functions, b.functions, o.Functions, g.Setup.Functions),
	}
}

// enter returns the sorted places of items in a table, but for those in the sorted list less.
func enter[T comparable](table *[]T, known map[T]int, items []T, less []int) (places []int) {
	for _, item := range items {
		place, found := known[item]
		if !found {
			place = len(*table)
			known[item], *table = place, append(*table, item)
		}
		if _, shared := slices.BinarySearch(less, place); !shared {
			places = append(places, place)
		}
	}
	slices.Sort(places)
	return slices.Compact(places)
}
