package engine

import (
	"context"
	"hash/maphash"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/klog/v2"
)

// Work is a change that the engine has seen and has yet to carry out.
type Work struct {
	Object objectRef
	// WaitsFor is the planner, the guard, or the name of a member.
	WaitsFor string
}

func (w Work) String() string { return w.Object.String() + " waits for " + w.WaitsFor }

// Pending visits the changes that have yet to be decided, or to be tried in a reachable member. A burst has one for each copy.
func (e *Engine) Pending(visit func(Work)) {
	each := func(refs []objectRef, waitsFor string) {
		for _, ref := range refs {
			visit(Work{ref, waitsFor})
		}
	}
	// Work passes from the engine to the guard and back, and on to the syncers, so it is read in that order.
	e.mu.RLock()
	each(slices.Collect(maps.Keys(e.dirty)), "the planner")
	if guard := e.running(); guard != nil {
		each(guard.Pending(), "the guard")
	}
	members := maps.Clone(e.members)
	e.mu.RUnlock()
	for name, m := range members {
		each(m.syncer.Unanswered(), name)
	}
}

// logSlowWork returns a loop that names the work which is pending at two looks in a row.
func (e *Engine) logSlowWork() func(context.Context) time.Duration {
	seed, before := maphash.MakeSeed(), sets.New[uint64]()
	return func(context.Context) time.Duration {
		now, count := sets.New[uint64](), 0
		var examples []Work
		e.Pending(func(work Work) {
			hash := maphash.Comparable(seed, work)
			if now.Insert(hash); !before.Has(hash) {
				return
			}
			if count++; count <= 5 {
				examples = append(examples, work)
			}
		})
		if before = now; count > 0 {
			klog.InfoS("Changes are still pending", "count", count, "examples", examples)
		}
		return 30 * time.Second
	}
}
