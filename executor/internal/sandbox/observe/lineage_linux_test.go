package observe

import (
	"fmt"
	"testing"

	"github.com/tq/tq/internal/access"
)

func TestLineageWhateverTheOrderOfEvents(t *testing.T) {
	const shell, child = 10, 11
	for when, want := range map[string]string{
		"first": "[{0 4} {1 2}] 0", "second": "[{0 4} {1 2}] 0", "last": "[{0 4} {1 2}] 0", "never": "[{-1 4} {1 2}] -1",
	} {
		l, file := newLineage(), &access.Access{}
		creatorReports := func(now string) {
			if now == when {
				l.created(shell, child)
			}
		}
		l.executed(shell, shell)
		creatorReports("first")
		l.appeared(child)
		creatorReports("second")
		l.actorOf(child).uses[file] |= access.Read
		l.executed(child, child)
		l.actorOf(child).uses[file] |= access.Stat
		l.ended(child)
		creatorReports("last")
		calls := l.finish()
		if got := fmt.Sprint(file.Uses, calls[1].Parent); got != want {
			t.Errorf("the creator reports %s: got %s, want %s", when, got, want)
		}
		if l.actorOf(child).call != -1 {
			t.Errorf("the creator reports %s: a new thread with the same id is taken for the old one", when)
		}
	}
}
