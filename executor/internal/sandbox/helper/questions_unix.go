//go:build unix

package helper

import (
	"sync"

	"github.com/tq/tq/executor/internal/sandbox/process"
	"github.com/tq/tq/internal/replay"
)

// questions is what a helper has asked tq, and is waiting to hear.
type questions struct {
	conn *conn

	mu      sync.Mutex
	count   int
	waiting map[int]chan replay.Answer
}

// ask returns tq's answer, or an empty one once the job is being stopped.
func (q *questions) ask(job *process.Job, question replay.Question) (answer replay.Answer) {
	q.mu.Lock()
	q.count++
	id, answered := q.count, make(chan replay.Answer, 1)
	q.waiting[id] = answered
	q.mu.Unlock()
	defer q.answer(id, answer) // to forget it
	if q.conn.send(&reply{Question: &question, ID: id}) == nil {
		select {
		case answer = <-answered:
		case <-job.Stopping():
		}
	}
	return answer
}

func (q *questions) answer(id int, answer replay.Answer) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if answered := q.waiting[id]; answered != nil {
		answered <- answer
		delete(q.waiting, id)
	}
}
