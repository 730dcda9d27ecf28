package toolchain

import (
	"context"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/tq/tq/actions/internal/checkout"
	"github.com/tq/tq/actions/scope"
	"github.com/tq/tq/cas"
	"github.com/tq/tq/internal/paths"
)

// answerLife bounds how long tq can miss a switch by a version manager whose files it does not know.
const answerLife = 24 * time.Hour

// A Runner runs a tool's own command in a folder, with the user's environment and the given PATH, and returns what it printed.
type Runner func(ctx context.Context, dir, path string, args []string) (string, error)

// user is what it takes to ask tools about themselves as the user would.
type user struct {
	checkout *checkout.Checkout
	store    cas.Results
	run      Runner
}

// remembered returns what ask gave for the same question within the last day, or else calls it.
func (u user) remembered(ctx context.Context, question []byte, ask func() (string, error)) (string, error) {
	key := cas.Key(cas.Sum(question))
	if kept, err := u.store.GetResult(ctx, scope.Machine, key); err == nil {
		if age := time.Since(kept.GetExecutionMetadata().GetWorkerCompletedTimestamp().AsTime()); age >= 0 && age < answerLife {
			return string(kept.GetStdoutRaw()), nil
		}
	}
	text, err := ask()
	if err == nil {
		_ = u.store.PutResult(ctx, scope.Machine, key, &repb.ActionResult{ // it can be asked again
			StdoutRaw:         []byte(text),
			ExecutionMetadata: &repb.ExecutedActionMetadata{WorkerCompletedTimestamp: timestamppb.Now()},
		})
	}
	return text, err
}

// An answer is what one command printed. It is asked for once in a run.
type answer struct {
	once  sync.Once
	known atomic.Bool
	text  string
	err   error
}

func (a *answer) get(ask func() (string, error)) (string, error) {
	a.once.Do(func() {
		a.text, a.err = ask()
		a.known.Store(true)
	})
	return a.text, a.err
}

// withheld replaces, in what is stored of an answer, a setting for the network, which may hold a password.
const withheld = "(withheld)"

func withhold(text string, names []string) string {
	var kept strings.Builder
	for line := range strings.Lines(text) {
		if name, value, _ := strings.Cut(line, "="); paths.MatchesName(names, name) && strings.TrimSpace(value) != "" {
			line = name + "=" + withheld + "\n"
		}
		kept.WriteString(line)
	}
	return kept.String()
}

// valueIn finds a value among NAME=value lines.
func valueIn(text, name string) string {
	for line := range strings.Lines(text) {
		if value, ok := strings.CutPrefix(line, name+"="); ok {
			return strings.TrimSpace(value)
		}
	}
	return ""
}
