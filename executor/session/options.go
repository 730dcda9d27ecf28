package session

import (
	"context"
	"strings"

	"github.com/tq/tq/actions"
	"github.com/tq/tq/actions/workspace"
	"github.com/tq/tq/executor/journal"
	"github.com/tq/tq/internal/access"
	"github.com/tq/tq/internal/cause"
)

// Options say where to work and with which caches.
type Options struct {
	Dir     string // where the search for a WORKSPACE starts
	Environ []string
	Remote  string   // beats TQ_REMOTE and the WORKSPACE; "off" is none
	From    []string // more scopes to take from
	NoCache bool
	Mode    string

	Shuffle            string // the seed of the order of each suite's files, or ""
	UpdateExpectations bool

	RemoteExec string // the address of an engine whose workers run the steps that they can, or ""

	Words Words
	Emit  func(journal.Event) // may be nil
	// OnLoad, if set, is called before the WORKSPACE is read, and may wrap the functions that read it.
	OnLoad   func(*actions.Checkout, *workspace.Options)
	Listener Listener // may be nil
}

// Words turns causes into the sentences of a run's record.
type Words interface {
	Cause(cause.Cause) string
	// Miss says in a few words why a step has no result.
	Miss(actions.Explanation) string
}

// A Listener hears what the steps of a run depend on. It is called from many goroutines.
type Listener interface {
	// Took follows a hit. rewritten says whether the run has changed files that are not declared outputs.
	Took(ctx context.Context, a *actions.Action, rewritten bool)
	// Starting precedes an attempt, and its result follows it. l and trace are nil if the command did not run.
	Starting(ctx context.Context, a *actions.Action) func(l *actions.Launch, trace *access.Trace, stored bool)
}

// Getenv returns a variable of Environ.
func (o Options) Getenv(name string) string {
	for i := len(o.Environ) - 1; i >= 0; i-- {
		if rest, ok := strings.CutPrefix(o.Environ[i], name); ok && strings.HasPrefix(rest, "=") {
			return rest[1:]
		}
	}
	return ""
}
