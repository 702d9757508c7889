package queue

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/util/sets"
)

// lowestEvery keeps lower priorities from starving: every so many turns is theirs.
const lowestEvery = 16

// smallChange is how many of the fresh changes that wait in a namespace count as a small change, unless they came in a burst.
const smallChange = 4

// order is the workqueue's storage.
type order struct {
	mu    sync.Mutex
	asked map[key]Priority
	// lane says where each queued object counts; an entry left in a lower lane is skipped.
	lane  map[key]Priority
	lanes [Fresh + 1]lane
	turns int
	// small has the queued objects that are part of a small change.
	small sets.Set[key]
	// preferring keeps the next Pop from going to a lower priority.
	preferring bool
	// woken tells the worker that waits for an object to look again.
	woken chan struct{}
}

func (o *order) wake() {
	select {
	case o.woken <- struct{}{}:
	default:
	}
}

// preferSmallChange has the next Pop serve the namespace of a small change, and reports whether there is one.
func (o *order) preferSmallChange() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	for ref := range o.small {
		o.lanes[Fresh].bringForward(ref.Value().Namespace)
		o.preferring = true
		break
	}
	return o.preferring
}

func (o *order) ask(ref key, p Priority) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.asked[ref] = max(o.asked[ref], p)
}

func (o *order) Push(ref key) {
	o.mu.Lock()
	defer o.mu.Unlock()
	asked := o.asked[ref]
	p := min(asked, Fresh)
	delete(o.asked, ref)
	if current, queued := o.lane[ref]; !queued || p > current {
		o.lane[ref] = p
		if waiting := o.lanes[p].push(ref); asked == Fresh && waiting <= smallChange {
			o.small.Insert(ref)
			o.wake()
		} else if len(o.lane) == 1 {
			o.wake()
		}
	}
}

func (o *order) Touch(ref key) { o.Push(ref) }

func (o *order) Len() int { return len(o.lane) }

func (o *order) Pop() key {
	o.mu.Lock()
	defer o.mu.Unlock()
	priorities := [...]Priority{Fresh, Bulk, Background}
	if o.preferring {
		o.preferring = false
	} else if o.turns++; o.turns%lowestEvery == 0 {
		priorities = [...]Priority{Background, Bulk, Fresh}
	}
	for _, p := range priorities {
		for len(o.lanes[p].turn) > 0 {
			ref := o.lanes[p].pop()
			if current, queued := o.lane[ref]; queued && current == p {
				delete(o.lane, ref)
				delete(o.small, ref)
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

// push returns how many wait in the object's namespace.
func (l *lane) push(ref key) int {
	if l.waiting == nil {
		l.waiting = map[string][]key{}
	}
	namespace := ref.Value().Namespace
	if len(l.waiting[namespace]) == 0 {
		l.turn = append(l.turn, namespace)
	}
	l.waiting[namespace] = append(l.waiting[namespace], ref)
	return len(l.waiting[namespace])
}

func (l *lane) rotate() {
	if l.served && len(l.turn) > 1 {
		l.turn = append(l.turn[1:], l.turn[0])
	}
	l.served = false
}

func (l *lane) bringForward(namespace string) {
	l.rotate()
	copy(l.turn[1:], l.turn[:slices.Index(l.turn, namespace)])
	l.turn[0] = namespace
}

func (l *lane) pop() key {
	l.rotate()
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
