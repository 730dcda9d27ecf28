package sched

import (
	stdheap "container/heap"
	"math"
	"time"
)

// Limits says how many tasks may run at once. Each limit is at least 1.
type Limits struct {
	Jobs, LightJobs, RemoteJobs int
	Pools                       map[string]int
}

type state uint8

const (
	blocked   state = iota
	unblocked       // not yet returned by Unblocked
	lookup          // the caller is looking it up; it holds no slot
	queued
	running
	done
)

type node struct {
	state      state
	class      class
	localClass class // its class if it is taken back from a remote
	awaited    bool  // its lookup is under way
	pool       *pool
	unmet      int // needs that have not passed yet
	slot       int
	path       time.Duration // cost of the longest chain that starts here
	dependents []int
	followers  []int
}

// A class is a kind of task with a limit of its own.
type class uint8

const (
	regular class = iota
	light
	remote
	classes
)

type pool struct {
	free    int
	regular int           // queued tasks that need a job slot, parked or not
	parked  [classes]heap // tasks that came first in their class while the pool was full
}

// demand counts the pool's tasks that could start if there were enough job slots.
func (p *pool) demand() int { return min(p.regular, p.free) }

// A queue holds the tasks that wait to run, and counts those that run. A task whose pool is
// full moves to that pool's parked heap, so that it neither blocks others nor is scanned
// again. Whenever a task of the pool ends, the best parked task of each class moves back.
type queue struct {
	nodes   []node
	pools   map[string]*pool
	noPool  *pool
	waiting [classes]heap
	running [classes]int
	limit   [classes]int
	demand  int // the sum of the pools' demands
}

func newQueue(nodes []node, limits Limits, before func(a, b int) bool) *queue {
	empty := [classes]heap{{before: before}, {before: before}, {before: before}}
	q := &queue{
		nodes:   nodes,
		pools:   make(map[string]*pool, len(limits.Pools)),
		noPool:  &pool{free: math.MaxInt},
		waiting: empty,
		limit:   [classes]int{regular: max(limits.Jobs, 1), light: max(limits.LightJobs, 1), remote: max(limits.RemoteJobs, 1)},
	}
	for name, size := range limits.Pools {
		q.pools[name] = &pool{free: max(size, 1), parked: empty}
	}
	return q
}

func (q *queue) pool(name string) *pool {
	if p, ok := q.pools[name]; ok {
		return p
	}
	return q.noPool
}

// count records a change in the numbers of tasks like n that wait and that run.
func (q *queue) count(n *node, waiting, running int) {
	q.demand -= n.pool.demand()
	if n.class == regular {
		n.pool.regular += waiting
	}
	n.pool.free -= running
	q.running[n.class] += running
	q.demand += n.pool.demand()
}

func (q *queue) add(task int) {
	n := &q.nodes[task]
	q.count(n, +1, 0)
	q.waiting[n.class].push(task)
}

// take removes the best task that may start, and counts it as running.
func (q *queue) take() (task int, ok bool) {
	for c := range classes {
		if first, found := q.first(c); found && (!ok || q.waiting[c].before(first, task)) {
			task, ok = first, true
		}
	}
	if ok {
		n := &q.nodes[task]
		q.waiting[n.class].pop()
		q.count(n, -1, +1)
	}
	return task, ok
}

// first returns the best task of a class that may start, and leaves it at the top of the heap.
func (q *queue) first(c class) (task int, ok bool) {
	waiting := &q.waiting[c]
	for q.running[c] < q.limit[c] && len(waiting.items) > 0 {
		p := q.nodes[waiting.items[0]].pool
		if p.free > 0 {
			return waiting.items[0], true
		}
		p.parked[c].push(waiting.pop())
	}
	return 0, false
}

func (q *queue) release(task int) {
	n := &q.nodes[task]
	q.count(n, 0, -1)
	for c := range classes {
		if parked := &n.pool.parked[c]; len(parked.items) > 0 {
			q.waiting[c].push(parked.pop())
		}
	}
}

// clear drops all the waiting tasks.
func (q *queue) clear() {
	q.demand, q.noPool.regular = 0, 0
	for c := range classes {
		q.waiting[c].items = nil
		for _, p := range q.pools {
			p.regular, p.parked[c].items = 0, nil
		}
	}
}

// A heap gives back its items in the order of before.
type heap struct {
	items  []int
	before func(a, b int) bool
}

func (h *heap) push(item int) { stdheap.Push(h, item) }
func (h *heap) pop() int      { return stdheap.Pop(h).(int) }

func (h *heap) Len() int           { return len(h.items) }
func (h *heap) Less(i, j int) bool { return h.before(h.items[i], h.items[j]) }
func (h *heap) Swap(i, j int)      { h.items[i], h.items[j] = h.items[j], h.items[i] }
func (h *heap) Push(item any)      { h.items = append(h.items, item.(int)) }

func (h *heap) Pop() any {
	last := h.items[len(h.items)-1]
	h.items = h.items[:len(h.items)-1]
	return last
}
