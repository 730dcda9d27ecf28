package sched

// Awaits says that the lookup of a task goes on beside the caller's other work.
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

// Overtakes reports whether Start would now give one of so many job slots to a task while
// one with a longer path, which may need that slot, is still being looked up.
func (p *Plan) Overtakes(jobs int) bool {
	for len(p.lookups.items) > 0 && !p.nodes[p.lookups.items[0]].awaited {
		p.lookups.pop()
	}
	looking, waiting := p.lookups.items, p.queue.waiting[heavy].items
	room := jobs - p.queue.running[heavy]
	return len(looking) > 0 && len(waiting) > 0 && room > 0 && len(waiting)+p.awaited > room &&
		p.nodes[looking[0]].path > p.nodes[waiting[0]].path
}
