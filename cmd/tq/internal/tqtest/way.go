package tqtest

import (
	"strings"
	"sync"
	"testing"

	"github.com/tq/tq/internal/testenv"
)

// A Way is how tq runs steps.
type Way struct {
	Name               string
	Isolated, Observed bool
}

// The four ways.
var (
	Isolated   = Way{"isolated", true, true}
	InPlace    = Way{"in-place", false, true}
	Unobserved = Way{"unobserved", true, false}
	Bare       = Way{"bare", false, false}

	Ways = []Way{Isolated, InPlace, Unobserved, Bare}
)

var best struct {
	sync.Mutex
	way Way
}

// BestWay returns the way that tq chooses on this machine.
func BestWay(t testing.TB) Way {
	t.Helper()
	best.Lock()
	defer best.Unlock()
	if best.way.Name == "" {
		p := New(t, map[string]string{"WORKSPACE": `step("s", cmd = ":")`})
		p.limitPath()
		said := p.TQ(0, "run", "--json").Record(t).Sandbox
		for _, way := range Ways {
			if way.Isolated == strings.HasPrefix(said, "isolated") && way.Observed == strings.HasSuffix(said, " observed") {
				best.way = way
			}
		}
	}
	return best.way
}

// Require skips a test where the machine cannot run steps this way.
func (w Way) Require(t testing.TB) {
	t.Helper()
	if best := BestWay(t); w.Isolated && !best.Isolated || w.Observed && !best.Observed {
		testenv.Skip(t, "steps cannot run %s here, only %s", w.Name, best.Name)
	}
}

// Use makes tq run steps in a way, or skips the test. It also cuts PATH down to a few plain programs.
func (p *Project) Use(w Way) *Project {
	p.T.Helper()
	w.Require(p.T)
	p.limitPath()
	p.Env["TQ_SANDBOX"], p.Env["TQ_OBSERVE"] = "in-place", "0"
	if w.Isolated {
		p.Env["TQ_SANDBOX"] = "namespaces"
	}
	if w.Observed {
		p.Env["TQ_OBSERVE"] = "1"
	}
	return p
}

func (p *Project) limitPath() {
	p.T.Helper()
	dir, err := fewProgramsDir()
	Check(p.T, err)
	p.Env["PATH"] = dir
}

// EachWay runs a test once in each of the ways, side by side.
func EachWay(t *testing.T, ways []Way, test func(*testing.T, Way)) {
	for _, way := range ways {
		t.Run(way.Name, func(t *testing.T) {
			t.Parallel()
			test(t, way)
		})
	}
}
