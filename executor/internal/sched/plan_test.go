package sched

import (
	"flag"
	"os"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestMain(m *testing.M) {
	// A seed on the command line still wins, as flags are parsed later.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A model is the slow and obvious scheduler that a Plan must agree with.
type model struct {
	tasks  []Task
	limits Limits
	states []state
	passed []bool
	slots  map[int]int // of running tasks
}

func (m *model) where(keep func(task int) bool) (tasks []int) {
	for task := range m.tasks {
		if keep(task) {
			tasks = append(tasks, task)
		}
	}
	return tasks
}

func (m *model) in(states ...state) []int {
	return m.where(func(task int) bool { return slices.Contains(states, m.states[task]) })
}

func (m *model) move(tasks []int, to state) []int {
	for _, task := range tasks {
		m.states[task] = to
	}
	return tasks
}

func (m *model) path(task int) (longest time.Duration) {
	for _, next := range m.where(func(t int) bool { return slices.Contains(m.tasks[t].Needs, task) }) {
		longest = max(longest, m.path(next))
	}
	return longest + max(m.tasks[task].Cost, 1)
}

func (m *model) room(pool string) int {
	size, ok := m.limits.Pools[pool]
	if !ok {
		return len(m.tasks)
	}
	return size - len(m.where(func(t int) bool { return m.states[t] == running && m.tasks[t].Pool == pool }))
}

func (m *model) next() (best int, ok bool) {
	for _, task := range m.in(queued) {
		limit := m.limits.Jobs
		if m.tasks[task].Light {
			limit = m.limits.LightJobs
		}
		rivals := m.where(func(t int) bool { return m.states[t] == running && m.tasks[t].Light == m.tasks[task].Light })
		if len(rivals) < limit && m.room(m.tasks[task].Pool) > 0 && (!ok || m.path(task) > m.path(best)) {
			best, ok = task, true
		}
	}
	return best, ok
}

func (m *model) doomed(task int) bool {
	return slices.ContainsFunc(m.tasks[task].Needs, func(need int) bool {
		return m.states[need] == done && !m.passed[need] || m.doomed(need)
	})
}

func (m *model) demand() (n int) {
	seen := map[string]int{}
	for _, task := range m.in(queued) {
		if pool := m.tasks[task].Pool; !m.tasks[task].Light && seen[pool] < m.room(pool) {
			seen[pool]++
			n++
		}
	}
	return n
}

func drawModel(t *rapid.T) *model {
	size, limit := rapid.IntRange(0, 25).Draw(t, "size"), rapid.IntRange(1, 3)
	m := &model{
		tasks:  make([]Task, size),
		states: make([]state, size),
		passed: make([]bool, size),
		slots:  map[int]int{},
		limits: Limits{Jobs: limit.Draw(t, "jobs"), LightJobs: limit.Draw(t, "light"), Pools: map[string]int{"a": 1, "b": limit.Draw(t, "b")}},
	}
	order := rapid.Permutation(m.in(blocked)).Draw(t, "order")
	for i, task := range order {
		m.tasks[task] = Task{
			Cost:  time.Duration(rapid.IntRange(0, 5).Draw(t, "cost")) * time.Second,
			Light: rapid.Bool().Draw(t, "light"),
			Pool:  rapid.SampledFrom([]string{"a", "b", "", "unknown"}).Draw(t, "pool"),
		}
		if i > 0 && rapid.Bool().Draw(t, "has needs") {
			m.tasks[task].Needs = rapid.SliceOfN(rapid.SampledFrom(order[:i]), 0, 2).Draw(t, "needs")
		}
	}
	return m
}

func (m *model) start(t *rapid.T, p *Plan) bool {
	want, wantOK := m.next()
	task, slot, ok := p.Start()
	if ok != wantOK || task != want {
		t.Fatalf("Start = %d, %v; want %d, %v", task, ok, want, wantOK)
	}
	if !ok {
		return false
	}
	wantSlot := 0
	if !m.tasks[task].Light {
		for wantSlot = 1; len(m.where(func(t int) bool { return m.slots[t] == wantSlot })) > 0; {
			wantSlot++
		}
	}
	if slot != wantSlot {
		t.Fatalf("task %d has slot %d, want %d", task, slot, wantSlot)
	}
	m.states[task], m.slots[task] = running, slot
	return true
}

func TestPlanAgreesWithModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		m := drawModel(t)
		p := New(m.tasks, m.limits)
		same := func(what string, got, want []int) {
			if !slices.Equal(got, want) {
				t.Fatalf("%s = %v, want %v", what, got, want)
			}
		}
		oneIn := func(n int) bool { return rapid.Uint64().Draw(t, "chance")%uint64(n) == uint64(n-1) }
		finish := func(task int, passed bool) {
			m.states[task], m.passed[task] = done, passed
			delete(m.slots, task)
			doomed := m.where(func(t int) bool { return m.states[t] == blocked && m.doomed(t) })
			same("Finish", p.Finish(task, passed), m.move(doomed, done))
		}
		for !p.Done() {
			free := m.where(func(t int) bool {
				return m.states[t] == blocked && !slices.ContainsFunc(m.tasks[t].Needs, func(n int) bool { return !m.passed[n] })
			})
			same("Unblocked", slices.Sorted(slices.Values(p.Unblocked())), m.move(free, lookup))
			for _, task := range m.in(lookup) {
				if oneIn(7) {
					finish(task, true)
				} else if !oneIn(5) {
					p.Want(task)
					m.states[task] = queued
				}
			}
			for m.start(t, p) {
			}
			if p.Queued() != m.demand() {
				t.Fatalf("Queued = %d, want %d", p.Queued(), m.demand())
			}
			if len(m.in(queued)) > 0 && len(m.in(running)) == 0 {
				t.Fatal("tasks are queued, and none runs")
			}
			for _, task := range m.in(running) {
				if !oneIn(2) {
					finish(task, !oneIn(7))
				}
			}
			if oneIn(5) {
				m.limits.Jobs = rapid.IntRange(1, 4).Draw(t, "jobs")
				p.SetJobs(m.limits.Jobs)
			}
			if oneIn(37) {
				same("Abandon", p.Abandon(), m.move(m.in(blocked, queued), done))
			}
		}
		same("tasks left when done", m.in(blocked, lookup, queued, running), nil)
	})
}

func TestFullPoolIsNotScanned(t *testing.T) {
	tasks := make([]Task, 10_000)
	for i := range tasks {
		tasks[i] = Task{Pool: "one", Cost: time.Duration(i + 1)}
	}
	p := New(tasks, Limits{Jobs: 8, Pools: map[string]int{"one": 1}})
	comparisons, before := 0, p.queue.waiting[regular].before
	counted := func(a, b int) bool { comparisons++; return before(a, b) }
	p.queue.waiting[regular].before, p.queue.pools["one"].parked[regular].before = counted, counted
	for _, task := range p.Unblocked() {
		p.Want(task)
	}
	for want := len(tasks) - 1; !p.Done(); want-- {
		task, _, _ := p.Start()
		if _, _, second := p.Start(); second || task != want {
			t.Fatalf("started %d, want %d; a second one: %v", task, want, second)
		}
		p.Finish(task, true)
	}
	if perTask := comparisons / len(tasks); perTask > 100 {
		t.Errorf("%d comparisons a task", perTask)
	}
}

func TestFailureSkipsALongChain(t *testing.T) {
	tasks := make([]Task, 100_000)
	for i := 1; i < len(tasks); i++ {
		tasks[i].Needs = []int{i - 1}
	}
	p := New(tasks, Limits{})
	if skipped := p.Finish(p.Unblocked()[0], false); len(skipped) != len(tasks)-1 || !p.Done() {
		t.Errorf("skipped %d, done %v", len(skipped), p.Done())
	}
}

func TestDefaultJobs(t *testing.T) {
	for processors, want := range map[int]int{1: 2, 2: 2, 4: 3, 8: 6, 16: 12, 96: 12} {
		if got := DefaultJobs(processors); got != want {
			t.Errorf("DefaultJobs(%d) = %d, want %d", processors, got, want)
		}
	}
}

func TestATaskThatRunsAloneHoldsBackTheRestThoughItFails(t *testing.T) {
	tasks := make([]Task, 5)
	RunAlone(tasks, func(i int) bool { return i == 2 })
	p := New(tasks, Limits{Jobs: 5})
	for _, want := range [][]int{{0, 1}, {2}, {3, 4}} {
		if got := p.Unblocked(); !slices.Equal(got, want) {
			t.Fatalf("got %v, want %v", got, want)
		}
		for _, task := range want {
			p.Finish(task, false)
		}
	}
}
