package journal

// An Event is something that happened in a run. Events arrive one at a time, and
// what they point to does not change while one is handled.
type Event interface{ event() }

// RunStarted comes first, but for Waiting and Warning. Run has no steps yet.
type RunStarted struct{ Run *Run }

// Waiting says that the run waits for something outside it, such as another run.
type Waiting struct{ Reason string }

// StepStarted says that a step's command is about to run, and writes to Log, an absolute path.
type StepStarted struct {
	Name    string
	Cause   string
	Log     string
	Attempt int
}

// StepDone comes once for each selected step.
type StepDone struct{ Step *Step }

// Warning is said once.
type Warning struct{ Text string }

// Transfer gives the bytes moved to and from the remote, of all that were begun.
type Transfer struct{ Done, Total int64 }

// RunDone comes last.
type RunDone struct{ Run *Run }

func (RunStarted) event()  {}
func (Waiting) event()     {}
func (StepStarted) event() {}
func (StepDone) event()    {}
func (Warning) event()     {}
func (Transfer) event()    {}
func (RunDone) event()     {}
