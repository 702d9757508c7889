// Package queue is a work queue of objects with priorities, and turns between namespaces.
//
// As in client-go's workqueue, which it builds on, an object is queued at most
// once and worked on by one worker at a time, so a backlog never exceeds the
// number of objects. A burst in one namespace delays another by one object.
package queue

import (
	"math/rand/v2"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Priority says which work goes first.
type Priority int

// The priorities, rising.
const (
	// Background is for status, retries and timers.
	Background Priority = iota
	// Bulk is for sweeps over many objects: a start, a policy edit, a member's return.
	Bulk
	// Fresh is for what a user has just changed.
	Fresh
	// Burst is Fresh for one of many changes made together. It may wait a moment, to be served in a group.
	Burst
)

// burstSize is how many of a namespace's fresh changes must be waiting, or have just come, to count as a burst.
const burstSize = 32

// gatherPeriod is how often a burst's objects are let through. Servers handle writes that arrive together
// at a lower cost each: they share commits to disk and packets, and find the processor's caches warm.
const gatherPeriod = 500 * time.Millisecond

// key is an eighth the size of what it stands for. Each member has a queue, with several maps that never shrink.
type key = unique.Handle[v1alpha1.ObjectRef]

// Fair is the real Queue.
type Fair struct {
	inner workqueue.TypedDelayingInterface[key]
	order *order
	// phase keeps queues from letting their groups through at the same time.
	phase time.Time
}

// New returns an empty queue. Call Run, which releases it.
func New() *Fair {
	o := &order{asked: map[key]Priority{}, lane: map[key]Priority{}, small: sets.Set[key]{}, woken: make(chan struct{}, 1)}
	plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Queue: o})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Queue: plain})
	return &Fair{inner: delaying, order: o, phase: time.Now().Add(-rand.N(gatherPeriod))}
}

// Add implements Queue.
func (q *Fair) Add(object v1alpha1.ObjectRef, p Priority) {
	ref := unique.Make(object)
	if p > Background {
		q.order.ask(ref, p)
	}
	if p == Burst {
		q.inner.AddAfter(ref, gatherPeriod-time.Since(q.phase)%gatherPeriod)
	} else {
		q.inner.Add(ref)
	}
}

// InBurst implements Queue.
func (q *Fair) InBurst(namespace string) bool {
	q.order.mu.Lock()
	defer q.order.mu.Unlock()
	return len(q.order.lanes[Fresh].waiting[namespace]) >= burstSize
}

// AddAfter implements Queue.
func (q *Fair) AddAfter(ref v1alpha1.ObjectRef, delay time.Duration) {
	q.inner.AddAfter(unique.Make(ref), delay)
}

// Len implements Queue.
func (q *Fair) Len() int { return q.inner.Len() }
