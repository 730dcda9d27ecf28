package reuse

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/tq/tq/internal/replay"
)

func TestTheYoungerStepWaitsForTheOlder(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var table Table
		var older, younger worker
		table.beginTurn(t.Context(), &older, replay.Key{1})
		table.beginTurn(t.Context(), &younger, replay.Key{2})
		table.beginTurn(t.Context(), &older, replay.Key{2}) // this would never return if the older waited
		start := time.Now()
		time.AfterFunc(time.Minute, func() {
			table.endTurn(&older, false)
			table.endTurn(&older, false)
		})
		table.beginTurn(t.Context(), &younger, replay.Key{1})
		if waited := time.Since(start); waited < time.Minute+pause || waited > time.Minute+2*pause {
			t.Errorf("it waited %v", waited)
		}
	})
}
