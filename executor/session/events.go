package session

import (
	"slices"
	"sync"

	"github.com/tq/tq/executor/journal"
)

// Events passes on what happens, one event at a time.
type Events struct {
	handle func(journal.Event)

	mu       sync.Mutex
	warnings []string
}

// Emit passes on an event. A warning is passed on only once.
func (e *Events) Emit(event journal.Event) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if warning, ok := event.(journal.Warning); ok {
		if slices.Contains(e.warnings, warning.Text) {
			return
		}
		e.warnings = append(e.warnings, warning.Text)
	}
	if e.handle != nil {
		e.handle(event)
	}
}

// Warn emits a warning.
func (e *Events) Warn(text string) { e.Emit(journal.Warning{Text: text}) }

// Warnings returns those emitted so far.
func (e *Events) Warnings() []string {
	e.mu.Lock()
	defer e.mu.Unlock()
	return slices.Clone(e.warnings)
}
