package access

// LabelFolder does not exist. By asking for a name in it, a test runner tells the observer which test comes next.
const LabelFolder = "/proc/tq-label/"

// A Call is one start of a program. It covers the process's threads, and the
// children that it forks, until they start a program themselves.
type Call struct {
	Parent      int    // the index of the Call that made the exec; -1 for the first, or if that is not known
	Program     string // absolute, with links resolved; for a script, the script; empty if it has no path
	Interpreter string // for a script, the resolved program of its #! line
	// Label is set for a stretch of its Parent's work, which began when that process asked for LabelFolder + Label.
	Label string

	// These are set only for the programs that the sandbox was asked to inspect.
	Args, Env []string // as given to exec, so they may hold secrets
	Dir       string   // absolute, with links resolved
}

// A Use is what one Call did with a path. The search for a program and its loading count for the caller.
type Use struct {
	Call int // an index of Trace.Calls; -1 before the first exec, or if the process is not known
	Ops  Op
}
