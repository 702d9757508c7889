// Package queue is a work queue of objects with priorities, and turns between namespaces.
//
// As in client-go's workqueue, which it builds on, an object is queued at most
// once and worked on by one worker at a time, so a backlog never exceeds the
// number of objects. A burst in one namespace delays another by one object.
package queue

import (
	"context"
	"math/rand/v2"
	"sync"
	"time"
	"unique"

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

// burstSize is how many of a namespace's fresh changes must be waiting to count as a burst.
const burstSize = 32

// gatherPeriod is how often a burst's objects are let through. Servers handle writes that arrive together
// at a lower cost each: they share commits to disk and packets, and find the processor's caches warm.
const gatherPeriod = 500 * time.Millisecond

// lowestEvery keeps lower priorities from starving: every so many turns is theirs.
const lowestEvery = 16

const maxWorkers = 32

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
	o := &order{asked: map[key]Priority{}, lane: map[key]Priority{}}
	plain := workqueue.NewTypedWithConfig(workqueue.TypedQueueConfig[key]{Queue: o})
	delaying := workqueue.NewTypedDelayingQueueWithConfig(workqueue.TypedDelayingQueueConfig[key]{Queue: plain})
	return &Fair{inner: delaying, order: o, phase: time.Now().Add(-rand.N(gatherPeriod))}
}

// Add implements Queue.
func (q *Fair) Add(object v1alpha1.ObjectRef, p Priority) {
	ref := unique.Make(object)
	if p > Background {
		q.order.ask(ref, min(p, Fresh))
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

// Run calls work, within a limit, until ctx ends. It returns when the calls have.
func (q *Fair) Run(ctx context.Context, limit Limit, work func(context.Context, v1alpha1.ObjectRef)) {
	context.AfterFunc(ctx, q.inner.ShutDown)
	var mu sync.Mutex
	var all sync.WaitGroup
	// At most one worker waits for an object. A busy queue keeps its workers, whose stacks have grown to fit the work.
	running, waiting := 1, true
	var serve func()
	serve = func() {
		for goOn := true; goOn; {
			ref, release, closed := q.next(limit.Slots)
			if closed || ctx.Err() != nil {
				release()
				return
			}
			mu.Lock()
			if waiting = running < min(limit.Workers(), maxWorkers); waiting {
				running++
				all.Go(serve)
			}
			mu.Unlock()

			work(ctx, ref.Value())
			release()
			q.inner.Done(ref)

			mu.Lock()
			if goOn = !waiting && running <= limit.Workers(); goOn {
				waiting = true
			} else {
				running--
			}
			mu.Unlock()
		}
	}
	serve()
	all.Wait()
}

// next takes an object only when it can be served, so that a more urgent one can still get ahead of it. An empty queue holds no slot.
func (q *Fair) next(slots Slots) (ref key, release func(), closed bool) {
	if q.Len() == 0 {
		ref, closed = q.inner.Get()
		return ref, slots.take(), closed
	}
	release = slots.take()
	ref, closed = q.inner.Get()
	return ref, release, closed
}

// order is the workqueue's storage.
type order struct {
	mu    sync.Mutex
	asked map[key]Priority

	// lane says where each queued object counts; an entry left in a lower lane is skipped.
	lane  map[key]Priority
	lanes [Fresh + 1]lane
	turns int
}

func (o *order) ask(ref key, p Priority) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.asked[ref] = max(o.asked[ref], p)
}

func (o *order) Push(ref key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	p := o.asked[ref]
	delete(o.asked, ref)
	if current, queued := o.lane[ref]; !queued || p > current {
		o.lane[ref] = p
		o.lanes[p].push(ref)
	}
}

func (o *order) Touch(ref key) { o.Push(ref) }

func (o *order) Len() int { return len(o.lane) }

func (o *order) Pop() key {
	o.mu.Lock()
	defer o.mu.Unlock()
	priorities := [...]Priority{Fresh, Bulk, Background}
	if o.turns++; o.turns%lowestEvery == 0 {
		priorities = [...]Priority{Background, Bulk, Fresh}
	}
	for _, p := range priorities {
		for len(o.lanes[p].turn) > 0 {
			ref := o.lanes[p].pop()
			if current, queued := o.lane[ref]; queued && current == p {
				delete(o.lane, ref)
				return ref
			}
		}
	}
	panic("queue: Pop of an empty queue")
}

// lane is first in, first out within a namespace, and round robin between them.
type lane struct {
	turn    []string
	waiting map[string][]key
	// served says that the first in turn has had its own. It goes to the back only at the next pop, behind those that have come meanwhile.
	served bool
}

func (l *lane) push(ref key) {
	if l.waiting == nil {
		l.waiting = map[string][]key{}
	}
	namespace := ref.Value().Namespace
	if len(l.waiting[namespace]) == 0 {
		l.turn = append(l.turn, namespace)
	}
	l.waiting[namespace] = append(l.waiting[namespace], ref)
}

func (l *lane) pop() key {
	if l.served && len(l.turn) > 1 {
		l.turn = append(l.turn[1:], l.turn[0])
	}
	namespace := l.turn[0]
	refs := l.waiting[namespace]
	if l.served = len(refs) > 1; l.served {
		l.waiting[namespace] = refs[1:]
	} else {
		l.turn = l.turn[1:]
		delete(l.waiting, namespace)
	}
	return refs[0]
}
