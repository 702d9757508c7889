package queue

import (
	"context"
	"sync"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Runner is the clock and all the concurrency of the engine and the syncers, which start no goroutine or timer
// of their own. Goroutines is the real one. The simulation has its own, which runs one call at a time.
type Runner interface {
	Now() time.Time
	// Queue returns a queue whose objects are given to work, within a limit, until ctx ends.
	Queue(ctx context.Context, name string, limit Limit, work func(context.Context, v1alpha1.ObjectRef)) Queue
	// Loop calls task soon, and again after the delay that it returns or a call of wake, until ctx ends.
	// After a delay of 0, only wake calls it again. Calls do not overlap.
	Loop(ctx context.Context, name string, task func(context.Context) time.Duration) (wake func())
}

// Queue holds the objects that need work. An object is in it once, and with one worker at a time.
type Queue interface {
	// Add queues ref, or raises its priority.
	Add(ref v1alpha1.ObjectRef, p Priority)
	// AddAfter queues ref in the background after a delay. Of several delays the earliest counts.
	AddAfter(ref v1alpha1.ObjectRef, delay time.Duration)
	// Len counts the objects that wait for a worker.
	Len() int
	// InBurst reports whether many fresh changes wait in a namespace.
	InBurst(namespace string) bool
}

// Goroutines is the real Runner.
type Goroutines struct{ running sync.WaitGroup }

// Wait returns once all queues and loops have ended.
func (g *Goroutines) Wait() { g.running.Wait() }

// Now implements Runner.
func (*Goroutines) Now() time.Time { return time.Now() }

// Queue implements Runner.
func (g *Goroutines) Queue(ctx context.Context, _ string, limit Limit, work func(context.Context, v1alpha1.ObjectRef)) Queue {
	q := New()
	g.running.Go(func() { q.Run(ctx, limit, work) })
	return q
}

// Loop implements Runner.
func (g *Goroutines) Loop(ctx context.Context, _ string, task func(context.Context) time.Duration) (wake func()) {
	woken := make(chan struct{}, 1)
	g.running.Go(func() {
		for ctx.Err() == nil {
			var due <-chan time.Time
			if delay := task(ctx); delay > 0 {
				due = time.After(delay)
			}
			select {
			case <-ctx.Done():
			case <-due:
			case <-woken:
			}
		}
	})
	return func() {
		select {
		case woken <- struct{}{}:
		default:
		}
	}
}
