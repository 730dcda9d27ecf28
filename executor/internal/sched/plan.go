// Package sched decides which step goes next. It is a pure state machine, with
// no I/O, clock or goroutine: the same calls give the same answers. No limit is
// exceeded, no task starts before its needs have passed, and a task costs O(log n).
package sched

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"
)

// A Task is a step as the scheduler sees it. Tasks are known by their index.
type Task struct {
	Needs  []int // must not form a cycle
	After  []int // these must have ended, however; nor may they form a cycle
	Cost   time.Duration
	Light  bool   // counts against LightJobs, and takes no job slot
	Remote bool   // counts against RemoteJobs alone, and takes no job slot
	Pool   string // a name that is not in Limits.Pools sets no limit
}

// RunAlone makes some of the tasks wait for all those before them, and all later ones wait for them. Needs must come first.
func RunAlone(tasks []Task, alone func(int) bool) {
	last := -1
	for i := range tasks {
		if last >= 0 {
			tasks[i].After = []int{last}
		}
		if alone(i) {
			for last++; last < i; last++ {
				tasks[i].After = append(tasks[i].After, last)
			}
		}
	}
}

// DefaultJobs gives three job slots for every four processors, from 2 to 12.
func DefaultJobs(processors int) int { return min(max(processors*3/4, 2), 12) }

// A Plan is the state of one run. It is not for concurrent use.
type Plan struct {
	nodes     []node
	unblocked []int
	left      int // the tasks that have not ended
	queue     *queue
	freeSlots heap // slots that were in use, and are free again
	lookups   heap // the awaited tasks, longest path first; one that has ended is dropped when it reaches the top
	awaited   int
}

// New plans the tasks.
func New(tasks []Task, limits Limits) *Plan {
	p := &Plan{nodes: make([]node, len(tasks)), left: len(tasks), freeSlots: heap{before: cmp.Less[int]}}
	p.lookups.before = func(a, b int) bool { return p.compare(a, b) < 0 }
	p.queue = newQueue(p.nodes, limits, p.lookups.before)
	for i, task := range tasks {
		n := &p.nodes[i]
		n.pool, n.unmet = p.queue.pool(task.Pool), len(task.Needs)+len(task.After)
		if task.Light {
			n.class = light
		}
		n.localClass = n.class
		if task.Remote {
			n.class = remote
		}
		for _, need := range task.Needs {
			p.nodes[need].dependents = append(p.nodes[need].dependents, i)
		}
		for _, earlier := range task.After {
			p.nodes[earlier].followers = append(p.nodes[earlier].followers, i)
		}
		if n.unmet == 0 {
			n.state = unblocked
			p.unblocked = append(p.unblocked, i)
		}
	}
	p.measurePaths(tasks)
	return p
}

// measurePaths finds the longest chain from each task. It visits a task after all those that need it.
func (p *Plan) measurePaths(tasks []Task) {
	unvisited := make([]int, len(tasks))
	order := make([]int, 0, len(tasks))
	for i := range tasks {
		unvisited[i] = len(p.nodes[i].dependents)
		if unvisited[i] == 0 {
			order = append(order, i)
		}
	}
	for next := 0; next < len(order); next++ {
		task, n := tasks[order[next]], &p.nodes[order[next]]
		// Every task costs at least 1, so that the longer chain goes first even where costs are unknown.
		n.path += min(max(task.Cost, 1), math.MaxInt64-n.path)
		for _, need := range task.Needs {
			p.nodes[need].path = max(p.nodes[need].path, n.path)
			unvisited[need]--
			if unvisited[need] == 0 {
				order = append(order, need)
			}
		}
	}
}

// compare orders tasks by longest path, then as they were given.
func (p *Plan) compare(a, b int) int {
	return cmp.Or(cmp.Compare(p.nodes[b].path, p.nodes[a].path), a-b)
}

// Unblocked returns, once each and longest path first, the tasks whose needs have
// all passed. The caller looks each up, and answers with Want or Finish.
func (p *Plan) Unblocked() []int {
	tasks := p.unblocked
	p.unblocked = nil
	for _, task := range tasks {
		p.nodes[task].state = lookup
	}
	slices.SortFunc(tasks, p.compare)
	return tasks
}

// Want queues a task whose lookup missed.
func (p *Plan) Want(task int) {
	if p.nodes[task].state != lookup {
		panic(fmt.Sprintf("sched: Want of task %d, which is not being looked up", task))
	}
	p.lookedUp(task)
	p.nodes[task].state = queued
	p.queue.add(task)
}

// Start returns the queued task with the longest path among those that the limits
// allow, and the lowest free slot, from 1. A light or remote task has slot 0.
func (p *Plan) Start() (task, slot int, ok bool) {
	if task, ok = p.queue.take(); !ok {
		return 0, 0, false
	}
	n := &p.nodes[task]
	n.state = running
	switch {
	case n.class != regular:
	case len(p.freeSlots.items) > 0:
		n.slot = p.freeSlots.pop()
	default:
		n.slot = p.queue.running[regular]
	}
	return task, n.slot, true
}

// TakeBack turns a running remote task into a local one. The caller then answers with Want or Finish.
func (p *Plan) TakeBack(task int) {
	n := &p.nodes[task]
	if n.state != running || n.class != remote {
		panic(fmt.Sprintf("sched: TakeBack of task %d, which is not running remotely", task))
	}
	p.queue.release(task)
	n.state, n.class = lookup, n.localClass
}

// Finish ends a task that was being looked up or was running. After a failure it
// also ends the tasks that now can never run, and returns them in order.
func (p *Plan) Finish(task int, passed bool) (skipped []int) {
	n := &p.nodes[task]
	switch n.state {
	case lookup:
		p.lookedUp(task)
	case running:
		p.queue.release(task)
		if n.class == regular {
			p.freeSlots.push(n.slot)
		}
	default:
		panic(fmt.Sprintf("sched: Finish of task %d, which is neither being looked up nor running", task))
	}
	p.end(task)
	if !passed {
		return p.skipDependents(task)
	}
	p.meet(n.dependents)
	return nil
}

// meet takes one from what each of the tasks waits for.
func (p *Plan) meet(tasks []int) {
	for _, task := range tasks {
		n := &p.nodes[task]
		n.unmet--
		if n.unmet == 0 && n.state == blocked {
			n.state = unblocked
			p.unblocked = append(p.unblocked, task)
		}
	}
}

func (p *Plan) skipDependents(failed int) []int {
	ended := []int{failed}
	for next := 0; next < len(ended); next++ {
		for _, dependent := range p.nodes[ended[next]].dependents {
			if p.nodes[dependent].state == blocked {
				p.end(dependent)
				ended = append(ended, dependent)
			}
		}
	}
	slices.Sort(ended[1:])
	return ended[1:]
}

func (p *Plan) end(task int) {
	p.nodes[task].state = done
	p.left--
	p.meet(p.nodes[task].followers)
}

// SetJobs changes the number of job slots. Tasks that already run are not affected.
func (p *Plan) SetJobs(n int) { p.queue.limit[regular] = max(n, 1) }

// Queued counts the tasks that more job slots would let start: neither light
// ones, nor those whose pool is full.
func (p *Plan) Queued() int { return p.queue.demand }

// Abandon ends every task that is waiting, and returns them in order.
// Those being looked up or running still need their Finish.
func (p *Plan) Abandon() []int {
	var ended []int
	for task := range p.nodes {
		if s := p.nodes[task].state; s == blocked || s == unblocked || s == queued {
			p.end(task)
			ended = append(ended, task)
		}
	}
	p.unblocked = nil
	p.queue.clear()
	return ended
}

// Done reports whether every task has ended.
func (p *Plan) Done() bool { return p.left == 0 }

// Awaits says that a task is being looked up in the background, so Overtakes must consider it.
func (p *Plan) Awaits(task int) {
	p.lookups.push(task)
	p.nodes[task].awaited = true
	p.awaited++
}

func (p *Plan) lookedUp(task int) {
	if n := &p.nodes[task]; n.awaited {
		n.awaited = false
		p.awaited--
	}
}

// Overtakes reports whether, with this many job slots, Start would now take a slot that a task
// with a longer path may need once its lookup ends. The caller should then wait for that lookup.
func (p *Plan) Overtakes(jobs int) bool {
	for len(p.lookups.items) > 0 && !p.nodes[p.lookups.items[0]].awaited {
		p.lookups.pop()
	}
	looking, waiting := p.lookups.items, p.queue.waiting[regular].items
	free := jobs - p.queue.running[regular]
	return len(looking) > 0 && len(waiting) > 0 && free > 0 && len(waiting)+p.awaited > free &&
		p.nodes[looking[0]].path > p.nodes[waiting[0]].path
}
