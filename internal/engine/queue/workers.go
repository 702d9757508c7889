package queue

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// workers serve one queue. They are started as they are needed, and go on while there is work, since their stacks have grown to fit it.
type workers struct {
	queue *Fair
	work  func(context.Context, v1alpha1.ObjectRef)
	limit Limit
	turn  turn
	all   sync.WaitGroup
	// busy is changed under the lock, and read without it by whoever ends a turn.
	busy atomic.Int64

	mu sync.Mutex
	// waiting says that one of them waits for an object. outOfTurn says that one works on a small change, beyond the limit and without a slot.
	waiting, outOfTurn bool
}

// Run calls work, within a limit, until ctx ends. It returns when the calls have.
func (q *Fair) Run(ctx context.Context, limit Limit, work func(context.Context, v1alpha1.ObjectRef)) {
	defer q.inner.ShutDown()
	w := &workers{queue: q, work: work, limit: limit, waiting: true}
	if limit.Slots != nil {
		limit.Slots.queues.Add(1)
		defer limit.Slots.queues.Add(-1)
	}
	w.turn = turn{slots: limit.Slots, needs: func() int { return min(q.Len(), w.idle()) }, wake: q.order.wake}
	defer w.turn.end()
	w.serve(ctx)
	w.all.Wait()
}

// idle returns how many more objects may be worked on now.
func (w *workers) idle() int { return max(w.limit.workers()-int(w.busy.Load()), 0) }

// serve begins as the worker that waits, and returns when it has nothing to do and another is that worker.
func (w *workers) serve(ctx context.Context) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for w.waiting = false; ctx.Err() == nil; {
		switch {
		case w.idle() > 0 && w.queue.Len() > 0 && w.turn.ask():
			w.busy.Add(1)
			w.serveOne(ctx)
			w.busy.Add(-1)
		case !w.outOfTurn && w.queue.order.preferSmallChange():
			w.outOfTurn = true
			w.serveOne(ctx)
			w.outOfTurn = false
		case w.waiting:
			return
		default:
			w.wait(ctx)
		}
	}
}

// serveOne takes an object only now that it can be served, so that until now a more urgent one could get ahead of it.
// It and wait let go of the lock meanwhile.
func (w *workers) serveOne(ctx context.Context) {
	ref, _ := w.queue.inner.Get()
	if !w.waiting {
		w.waiting = true
		w.all.Go(func() { w.serve(ctx) })
	}
	w.mu.Unlock()
	defer w.mu.Lock()
	w.work(ctx, ref.Value())
	if w.queue.inner.Done(ref); w.queue.Len() == 0 {
		w.turn.end()
	}
}

func (w *workers) wait(ctx context.Context) {
	w.waiting = true
	w.mu.Unlock()
	select {
	case <-ctx.Done():
	case <-w.queue.order.woken:
	}
	w.mu.Lock()
	w.waiting = false
}
