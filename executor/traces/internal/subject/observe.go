package subject

import (
	"cmp"
	"maps"
	"slices"
	"unicode/utf8"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/readset"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/executor/traces/recording"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
	"github.com/tq/tq/internal/paths"
)

// A Use is what a run learned of one workspace path.
type Use struct {
	*access.Access
	// These have no Path where that is in no key.
	File, Listing recording.File
}

// Uses returns what a run read of the sources, and keeps all else that it read for Outside.
func (s *Subject) Uses(r *Run) (uses []Use) {
	isSource := func(read readset.Read) bool {
		return (read.Kind == readset.File || read.Kind == readset.Skimmed) && !actions.InGitFolder(read.Path) && utf8.ValidString(read.Path+read.Value)
	}
	claimed := map[readset.Read]bool{}
	find := func(path string, aspects ...string) recording.File {
		for _, aspect := range aspects {
			f := recording.File{Path: path, Aspect: aspect}
			if read, found := r.Reads.Keyed.Find(f.Read()); found && isSource(read) {
				f.Value, claimed[read] = read.Value, true
				return f
			}
		}
		return recording.File{}
	}
	for i := range r.Trace.Accesses {
		a := &r.Trace.Accesses[i]
		if path, inside := paths.Rel(s.Files.Root, a.Path); inside {
			use := Use{a, find(path, recording.Content, recording.Skimmed), find(path, recording.Listing)}
			if a.Did(access.Write) && !a.Exists {
				use.File.Aspect = recording.Created
			}
			uses = append(uses, use)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.outside == nil {
		s.outside, s.stamps = map[readset.Read]bool{}, map[readset.Read]bool{}
	}
	for _, read := range r.Reads.Keyed {
		if !claimed[read] {
			s.outside[read] = true
		}
	}
	for _, read := range r.Reads.Stamps {
		s.stamps[read] = true
	}
	return uses
}

// Outside returns what the observed runs read beyond the sources, and the stamps of the tools' and the platform's files.
func (s *Subject) Outside() (reads []readset.Read, stamps readset.Set) {
	s.mu.Lock()
	defer s.mu.Unlock()
	// A read that two runs found different stays twice, and so never holds.
	reads = slices.SortedFunc(maps.Keys(s.outside), func(a, b readset.Read) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Path, b.Path), cmp.Compare(a.Value, b.Value))
	})
	return reads, readset.New(slices.Collect(maps.Keys(s.stamps)))
}

// Judge adds a run's verdict to an observation.
func (s *Subject) Judge(o *recording.Observation, r *Run) {
	s.Doubt(o, r)
	switch tests := r.Tests; {
	case r.Status != journal.Pass:
		o.Outcome = recording.Failed
		o.Doubt(map[bool]string{true: recording.Killed, false: recording.DidNotPass}[r.Killed], "%s", r.Failure)
	case tests != nil && tests.Passed == 0 && tests.Skipped > 0:
		o.Outcome = recording.Skipped
	case tests != nil:
		o.Outcome, o.Cases = recording.Passed, tests.Passed
	default:
		o.Outcome = recording.Passed
	}
}

// Doubt adds to an observation why a run's reads may lack something, if they may.
func (s *Subject) Doubt(o *recording.Observation, r *Run) {
	switch why := r.Doubt; {
	case why.None():
	case why.InputsChanged():
		o.Doubt(recording.Moved, "%s", cmp.Or(why.Subject, "an input"))
	case why.Kind == cause.TraceIncomplete:
		o.Doubt(recording.Unfollowed, "%s", why.Subject)
	default:
		o.Doubt(recording.Unrecorded, "%s", s.Explain(why))
	}
}

// Observe adds a run's verdict and files to an observation. narrow, unless nil, says how much of each counts.
func (s *Subject) Observe(o *recording.Observation, r *Run, narrow func(Use) Use) {
	s.Judge(o, r)
	for _, use := range s.Uses(r) {
		if narrow != nil {
			use = narrow(use)
		}
		use.AddTo(o)
	}
}

// AddTo adds the use to an observation.
func (u Use) AddTo(o *recording.Observation) {
	for _, f := range []recording.File{u.File, u.Listing} {
		if f.Path != "" {
			o.Files = append(o.Files, f)
		}
	}
}

// AsSearch narrows a use by a program that only sought tests. A file that it did not open counts by its name alone.
func (u Use) AsSearch(opened bool) Use {
	if u.Listing.Aspect = recording.Search; !opened && u.Exists && u.Mode.IsRegular() {
		u.File = recording.File{}
	}
	return u
}
