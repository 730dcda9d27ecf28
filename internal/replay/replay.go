// Package replay describes calls of programs, such as compilers, whose effects can be stored and
// repeated. The sandbox records and replays them, and a Store keeps them. Both use only these values.
package replay

import "context"

// Rules say which calls of one tool may be replayed. The patterns are regular expressions.
type Rules struct {
	Programs   []string // globs of base names
	Unless     []string // patterns: a call with an argument that matches one is never replayed
	Native     []string // patterns: a call with an argument that matches one depends on the processor
	Volatile   []string // texts that make a call depend on the clock, if a source holds one
	UnkeyedEnv []string // globs of the names of variables that do not change what a call does
	Random     []string // patterns for names that are made up anew in each build
	Texts      []string // globs of the names of outputs in which paths may be rewritten
	// Searches is set if the program lists folders that the step has made only to find files that it then opens.
	Searches bool
	// WaitsBy is set for a program whose caller has a cache of its own. Its calls are not recorded. It names
	// the option whose value is the same in calls that do the same, which then wait for each other.
	WaitsBy string

	// Unrelated is the variables, as NAME=value, that the step was given for other tools. They differ between machines.
	Unrelated []string
}

// A Key stands for all that is known of a call before it runs.
type Key [32]byte

// An Entry is one recorded call. Only the sandbox knows what its Record means.
type Entry struct {
	ID     int // among the entries that Find gave
	Record []byte
}

// A Question is one message from the sandbox to a Store. Each Find is followed by one Done for the same key.
type Question struct {
	Find    *Key   // the entries, newest first. While the same call runs elsewhere, the answer waits
	Load    *Load  // the contents of one of those
	Done    *Done  // how the call ended
	Begin   *Key   // a call that only waits; the answer comes when it may run
	End     bool   // of such a call
	HashBig string // the digest of a large file outside the workspace, which a store may remember
}

// A Load names an entry.
type Load struct {
	Key Key
	ID  int
}

// A Done says what came of a call.
type Done struct {
	Key    Key
	Label  string // for people: the program, and what it made
	Reused bool
	Made   bool   // it made a file, or would have
	Why    string // it was not reused
	// Record is set for a call that may be kept. Contents is its two streams, and then its files.
	Record   []byte
	Contents [][]byte
}

// An Answer has the field that its question asks for, or none if the store cannot tell.
type Answer struct {
	Entries  []Entry
	Contents [][]byte
	Digest   [32]byte
}

// A Store answers for one run of one step. It is safe for concurrent use.
type Store interface {
	Answer(context.Context, Question) Answer
}
