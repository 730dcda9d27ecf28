package observe

import (
	"cmp"

	"github.com/tq/tq/internal/access"
)

// An actor is the threads whose uses of paths count for one access.Call.
type actor struct {
	call   int         // its index, or -1 if it is not known
	exec   access.Call // without Parent
	caller *actor      // made the exec
	sameAs *actor      // set once a new thread's creator is known
	uses   map[*access.Access]access.Op

	labels  map[string]*actor
	current *actor // of those, the one that acts in this one's place
}

func (a *actor) root() *actor {
	for a.sameAs != nil {
		a = a.sameAs
	}
	return a
}

// A lineage knows which exec each thread of a command descends from.
//
// A new thread can run before the tracer hears who created it. It then gets an actor of
// its own, which is joined to its creator's later. If the creator is killed first, it stays unknown.
type lineage struct {
	actors    []*actor // the first is for the threads that are not known
	calls     int
	threads   map[int]*actor
	unclaimed map[int]*actor      // by thread, until its creator is known
	attempts  map[int]access.Call // by thread, the last exec that it tried
}

func newLineage() *lineage {
	l := &lineage{threads: map[int]*actor{}, unclaimed: map[int]*actor{}, attempts: map[int]access.Call{}}
	l.newActor()
	return l
}

func (l *lineage) newActor() *actor {
	a := &actor{call: -1, uses: map[*access.Access]access.Op{}}
	l.actors = append(l.actors, a)
	return a
}

func (l *lineage) actorOf(tid int) *actor {
	a := l.ownerOf(tid)
	return cmp.Or(a.root().current, a)
}

// label counts what a thread's whole process does from now on for a call of its own.
func (l *lineage) label(tid int, label string) {
	owner := l.ownerOf(tid).root()
	if owner.call < 0 {
		return
	}
	if owner.labels[label] == nil {
		a := l.newActor()
		a.call, a.caller = l.calls, owner
		a.exec = access.Call{Program: owner.exec.Program, Interpreter: owner.exec.Interpreter, Label: label}
		l.calls++
		if owner.labels == nil {
			owner.labels = map[string]*actor{}
		}
		owner.labels[label] = a
	}
	owner.current = owner.labels[label]
}

func (l *lineage) ownerOf(tid int) *actor {
	if a := l.threads[tid]; a != nil {
		return a
	}
	return l.actors[0]
}

// appeared is the first event of a thread, and created is its creator's. They come in either order.
func (l *lineage) appeared(tid int) {
	if l.threads[tid] == nil {
		a := l.newActor()
		l.threads[tid], l.unclaimed[tid] = a, a
	}
}

func (l *lineage) created(creator, tid int) {
	if a := l.unclaimed[tid]; a != nil {
		a.sameAs = l.ownerOf(creator)
		delete(l.unclaimed, tid)
	} else {
		l.threads[tid] = l.ownerOf(creator)
	}
}

func (l *lineage) ended(tid int) {
	delete(l.threads, tid)
	delete(l.attempts, tid)
}

// executed says that the last exec of the thread tid succeeded. The thread now has its process's id.
func (l *lineage) executed(tid, pid int) {
	a := l.newActor()
	a.call, a.exec, a.caller = l.calls, l.attempts[tid], l.actorOf(tid)
	l.calls++
	l.ended(tid)
	l.threads[pid] = a
}

// finish fills in the Uses of every access, in the order of their calls, and returns the calls.
func (l *lineage) finish() (calls []access.Call) {
	for _, a := range l.actors {
		into := a.root()
		if into.call < 0 {
			into = l.actors[0]
		}
		if into != a {
			for used, ops := range a.uses {
				into.uses[used] |= ops
			}
			clear(a.uses)
		}
	}
	for _, a := range l.actors {
		for used, ops := range a.uses {
			used.Uses = append(used.Uses, access.Use{Call: a.call, Ops: ops})
		}
		if a.call >= 0 {
			a.exec.Parent = a.caller.root().call
			calls = append(calls, a.exec)
		}
	}
	return calls
}
