package remotetest

import (
	"context"
	"sync"

	repb "github.com/bazelbuild/remote-apis/build/bazel/remote/execution/v2"
)

// Rounds counts round trips without a clock. It holds back all answers until Width results or small
// blobs have been requested, so a client that requests them one after another hangs.
type Rounds struct {
	Width int

	mu     sync.Mutex
	asked  int
	answer chan struct{}
	count  int
}

// Count returns how many rounds were answered.
func (r *Rounds) Count() int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.count
}

func (r *Rounds) wait(ctx context.Context, request any) error {
	var asks int
	switch request := request.(type) {
	case *repb.GetActionResultRequest:
		asks = 1
	case *repb.BatchReadBlobsRequest:
		asks = len(request.GetDigests())
	}
	if r == nil || asks == 0 {
		return nil
	}
	r.mu.Lock()
	if r.asked == 0 {
		r.answer = make(chan struct{})
	}
	answer := r.answer
	r.asked += asks
	if r.asked >= r.Width {
		r.asked, r.count = 0, r.count+1
		close(answer)
	}
	r.mu.Unlock()
	select {
	case <-answer:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
