// Package state is what a checkout remembers between runs, in .tq/state: the stamps and hashes
// of its files, and a record for each step. If it is lost, work is done again, and old outputs count as the user's files.
package state

import (
	"slices"
	"sync"
	"time"

	"github.com/tq/tq/actions/internal/files"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/cause"
)

// History is how a step's last run went.
type History struct {
	Duration time.Duration // here, or wherever its result was made
	Failed   bool          // the last time that it had a verdict
	Blocked  bool          // what failed was one of its needs
}

// A Record is all that is remembered of a step.
type Record struct {
	History
	NotStored cause.Cause // why its last pass here left no result

	// Conflict says why the command whose digest is ConflictCommand cannot be observed.
	Conflict        string
	ConflictCommand [32]byte

	// The last result that the step made or took.
	Scope scope.Scope
	Key   cas.Key
	Reads cas.Digest
	Memo  *Memo

	used int64 // Unix time
}

// A Memo is the answer of a lookup that found a result whose outputs were in place, with all
// that the answer depended on. While none of that changes, no lookup is needed.
type Memo struct {
	Definition [32]byte          // the step's, with the run's settings
	Files      []*files.Snapshot // the step's own first, and then those that it shares with others
	Entries    []EntryStamp
	Taken      int64 // when the lookup was made, in Unix seconds

	Made     int64 // when the result was, in Unix nanoseconds
	Duration time.Duration
	Tests    string

	check        sync.Once
	entriesValid bool
}

// An EntryStamp identifies the version of an entry of the disk store. It is 0 for a missing one.
type EntryStamp struct {
	Instance string
	Key      cas.Key
	Stamp    uint64
}

// EntriesValid reports whether the store's entries were unchanged when this run first asked.
func (m *Memo) EntriesValid(stamp func(instance string, key cas.Key) uint64) bool {
	m.check.Do(func() {
		m.entriesValid = !slices.ContainsFunc(m.Entries, func(e EntryStamp) bool { return stamp(e.Instance, e.Key) != e.Stamp })
	})
	return m.entriesValid
}

// State is the content of the file. It is safe for concurrent use, but for Encode.
type State struct {
	Tree *files.Tree

	mu      sync.Mutex
	changed bool
	size    int // of the file that it came from
	records map[string]*Record
	notes   map[string]string
}

// New returns a state that remembers nothing.
func New() *State {
	return &State{Tree: files.NewTree(), records: map[string]*Record{}, notes: map[string]string{}}
}

// Changed reports whether the state is worth saving.
func (s *State) Changed() bool { return s.changed || s.Tree.Changed() }

// Record returns a copy of a step's record.
func (s *State) Record(step string) Record {
	s.mu.Lock()
	defer s.mu.Unlock()
	if r := s.records[step]; r != nil {
		return *r
	}
	return Record{}
}

// Update changes a step's record.
func (s *State) Update(step string, change func(*Record)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.records[step] == nil {
		s.records[step] = &Record{}
	}
	s.changed, s.records[step].used = true, time.Now().Unix()
	change(s.records[step])
}

// Note returns what SetNote kept under a name, or "".
func (s *State) Note(name string) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.notes[name]
}

// SetNote keeps a little text for a later run.
func (s *State) SetNote(name, text string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.notes[name] != text {
		s.changed, s.notes[name] = true, text
	}
}
