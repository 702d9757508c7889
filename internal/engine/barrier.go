package engine

import (
	"context"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// barrier keeps an object from being placed or removed by policies older than itself.
//
// Each kind has its own watch, so an object can be seen before the policy,
// Namespace or Cluster that was stored ahead of it. One round of lists vouches
// for all objects stored before it, so a burst pays for few rounds.
type barrier struct {
	mu sync.Mutex
	// fresh is the hub revision up to which the inputs are known to be complete.
	fresh   uint64
	waiting sets.Set[objectRef]
	wake    chan struct{}
}

// revision returns the hub revision that the inputs have caught up with. Read it before them.
func (b *barrier) revision() uint64 {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.fresh
}

// passBarrier returns errDeferred unless this turn's inputs are at least as new as its object.
func (t *turn) passBarrier() error {
	needed := wire.Revision(t.source.ResourceVersion)
	if t.fresh >= needed {
		return nil
	}
	t.barrier.mu.Lock()
	defer t.barrier.mu.Unlock()
	if t.barrier.fresh >= needed {
		return t.deferFor(0)
	}
	t.barrier.waiting.Insert(t.ref)
	select {
	case t.barrier.wake <- struct{}{}:
	default:
	}
	return errDeferred
}

func (e *Engine) runBarrier(ctx context.Context) {
	b := &e.barrier
	for {
		select {
		case <-ctx.Done():
			return
		case <-b.wake:
		}
		fresh, err := e.catchUp(ctx)
		if e.problem("reading policies and clusters", err); err != nil {
			select {
			case <-ctx.Done():
			case <-time.After(time.Second):
			}
		}
		b.mu.Lock()
		waiting := b.waiting
		b.waiting, b.fresh = sets.New[objectRef](), max(b.fresh, fresh)
		b.mu.Unlock()
		for ref := range waiting {
			e.resume(ref)
		}
	}
}

func (e *Engine) catchUp(ctx context.Context) (uint64, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	inputs := e.inputs()
	revisions := make([]uint64, len(inputs))
	group, ctx := errgroup.WithContext(ctx)
	for i, in := range inputs {
		group.Go(func() (err error) {
			revisions[i], err = in.CatchUp(ctx, e.hub)
			return err
		})
	}
	err := group.Wait()
	return slices.Min(revisions), err
}
