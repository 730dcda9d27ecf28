package sched

import "testing"

func TestOvertakes(t *testing.T) {
	for _, c := range []struct {
		jobs, missed int
		want         bool
	}{{1, 0, true}, {1, 1, false}, {2, 0, false}} {
		p := New([]Task{{Cost: 1}, {Cost: 9}}, Limits{Jobs: c.jobs})
		for _, task := range p.Unblocked() {
			p.Awaits(task)
		}
		p.Want(c.missed)
		if p.Overtakes(c.jobs) != c.want {
			t.Errorf("%+v: got the opposite", c)
		}
		p.Finish(1-c.missed, true)
		if p.Overtakes(c.jobs) {
			t.Errorf("%+v: a hit still holds the other back", c)
		}
	}
}
