package sched

import (
	stdheap "container/heap"
	"math"
)

// A lane is a kind of task with a limit of its own.
type lane uint8

const (
	heavy lane = iota
	light
	remote
	lanes
)

type pool struct {
	room   int
	heavy  int         // queued tasks that need a job slot, parked or not
	parked [lanes]heap // tasks that came first in their lane while the pool was full
}

func (p *pool) demand() int { return min(p.heavy, p.room) }

// A queue holds the tasks that wait to run, and counts those that do. A task whose
// pool is full is parked there, and each place that comes free sends the best of
// each lane back. So a full pool is neither scanned nor in the way.
type queue struct {
	nodes   []node
	pools   map[string]*pool
	noPool  *pool
	waiting [lanes]heap
	running [lanes]int
	limit   [lanes]int
	demand  int // the sum of the pools'
}

func newQueue(nodes []node, limits Limits, before func(a, b int) bool) *queue {
	empty := [lanes]heap{{before: before}, {before: before}, {before: before}}
	q := &queue{
		nodes:   nodes,
		pools:   make(map[string]*pool, len(limits.Pools)),
		noPool:  &pool{room: math.MaxInt},
		waiting: empty,
		limit:   [lanes]int{heavy: max(limits.Jobs, 1), light: max(limits.LightJobs, 1), remote: max(limits.RemoteJobs, 1)},
	}
	for name, size := range limits.Pools {
		q.pools[name] = &pool{room: max(size, 1), parked: empty}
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
	if n.lane == heavy {
		n.pool.heavy += waiting
	}
	n.pool.room -= running
	q.running[n.lane] += running
	q.demand += n.pool.demand()
}

func (q *queue) add(task int) {
	n := &q.nodes[task]
	q.count(n, +1, 0)
	q.waiting[n.lane].push(task)
}

// take removes the best task that may start, and counts it as running.
func (q *queue) take() (task int, ok bool) {
	for l := range lanes {
		if first, found := q.first(l); found && (!ok || q.waiting[l].before(first, task)) {
			task, ok = first, true
		}
	}
	if ok {
		n := &q.nodes[task]
		q.waiting[n.lane].pop()
		q.count(n, -1, +1)
	}
	return task, ok
}

// first leaves at the head of a lane the best task that may start, if there is one.
func (q *queue) first(l lane) (task int, ok bool) {
	waiting := &q.waiting[l]
	for q.running[l] < q.limit[l] && len(waiting.items) > 0 {
		p := q.nodes[waiting.items[0]].pool
		if p.room > 0 {
			return waiting.items[0], true
		}
		p.parked[l].push(waiting.pop())
	}
	return 0, false
}

func (q *queue) release(task int) {
	n := &q.nodes[task]
	q.count(n, 0, -1)
	for l := range lanes {
		if parked := &n.pool.parked[l]; len(parked.items) > 0 {
			q.waiting[l].push(parked.pop())
		}
	}
}

// clear drops all that wait.
func (q *queue) clear() {
	q.demand, q.noPool.heavy = 0, 0
	for l := range lanes {
		q.waiting[l].items = nil
		for _, p := range q.pools {
			p.heavy, p.parked[l].items = 0, nil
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
