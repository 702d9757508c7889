package engine

import (
	"slices"
	"sync"
	"time"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// deliveredQueue is the engine's queue, which also knows the objects that are delivered, so that a diff need not plan them.
// Whatever could change an object's plan queues it, so that is what ends the knowledge.
type deliveredQueue struct {
	queue.Queue
	mu sync.Mutex
	// delivered is false while a step runs for which nothing has changed.
	delivered map[objectRef]bool
}

func (q *deliveredQueue) Add(ref objectRef, p queue.Priority) {
	q.forget(ref)
	q.Queue.Add(ref, p)
}

func (q *deliveredQueue) AddAfter(ref objectRef, delay time.Duration) {
	q.forget(ref)
	q.Queue.AddAfter(ref, delay)
}

func (q *deliveredQueue) forget(ref objectRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	delete(q.delivered, ref)
}

// begin comes before a step's snapshot.
func (q *deliveredQueue) begin(ref objectRef) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.delivered[ref] = false
}

// end notes that the object is delivered if the step has found so, and it has not been queued since begin.
func (q *deliveredQueue) end(ref objectRef, delivered bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, undisturbed := q.delivered[ref]; undisturbed && delivered {
		q.delivered[ref] = true
	} else {
		delete(q.delivered, ref)
	}
}

// delivered reports whether a step has left nothing to do, not even after a hold, a stage or a handover.
func delivered(s *plan.Snapshot, p *plan.Plan) bool {
	// A write, or a wait, is followed by another step.
	if len(p.Targets) == 0 || p.Record != nil || p.Status != nil || !p.RecheckAt.IsZero() || slices.ContainsFunc(p.Targets, plan.Target.Lacking) {
		return false
	}
	s.Memo = p.Memo
	targets, stands := plan.Settle(*s)
	return stands && !slices.ContainsFunc(targets, plan.Target.Lacking)
}

// Delivered reports whether the object's record says where it ends, and each member's result that it has its copy.
// If not, it may be so all the same.
func (e *Engine) Delivered(ref objectRef) bool {
	e.queue.mu.Lock()
	defer e.queue.mu.Unlock()
	return e.queue.delivered[ref]
}
