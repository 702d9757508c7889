package queue

import (
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Rate tells a burst by how fast its edits come. Those that are planned just as fast, as deletions are, never fill a queue.
type Rate struct {
	mu sync.Mutex
	// current has the objects that were edited in the period that ends at end, by namespace, and previous those of the period before.
	current, previous map[string]sets.Set[v1alpha1.ObjectRef]
	end               time.Time
}

// Note takes in an edit.
func (r *Rate) Note(ref v1alpha1.ObjectRef, now time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.advance(now); r.current[ref.Namespace] == nil {
		r.current[ref.Namespace] = sets.New[v1alpha1.ObjectRef]()
	}
	r.current[ref.Namespace].Insert(ref)
	r.previous[ref.Namespace].Delete(ref)
}

// InBurst reports whether many of a namespace's objects have been edited within the last second.
func (r *Rate) InBurst(namespace string, now time.Time) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.advance(now)
	return len(r.current[namespace])+len(r.previous[namespace]) >= burstSize
}

func (r *Rate) advance(now time.Time) {
	switch {
	case now.Before(r.end):
		return
	case now.Before(r.end.Add(gatherPeriod)):
		r.previous, r.end = r.current, r.end.Add(gatherPeriod)
	default:
		r.previous, r.end = nil, now.Add(gatherPeriod)
	}
	r.current = map[string]sets.Set[v1alpha1.ObjectRef]{}
}
