package engine

import (
	"cmp"
	"sync"
	"time"

	"github.com/flotilla-k8s/flotilla/internal/kinds"
)

// resultTurn is the time that a step for results is given for each of the object's members. It is several times what it takes.
// While a member has a burst in the namespace left to deliver, its results matter less, and have longer turns of their own.
const (
	resultTurn = 40 * time.Microsecond
	burstTurn  = 5 * resultTurn
)

// resultTurns spaces out the steps that members' results cause. A step reads every member, so with one for each result,
// a result would cost as much as the fleet is large. This way they take a bounded share of the processor, and a quiet hub answers at once.
type resultTurns struct {
	mu   sync.Mutex
	last time.Time
	due  map[objectRef]time.Time
}

// wait returns how long an object waits for a turn of that length. All results until then share it.
func (t *resultTurns) wait(ref objectRef, turn time.Duration, now time.Time) time.Duration {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.last.Add(resultDelay).Before(now) {
		t.due = map[objectRef]time.Time{}
	}
	if !t.due[ref].After(now) {
		t.last = now.Add(max(t.last.Sub(now), 0) + turn)
		t.due[ref] = t.last.Add(resultDelay)
	}
	return t.due[ref].Sub(now)
}

// resultChanged queues an object, and the rollouts that wait for it.
func (e *Engine) resultChanged(ref objectRef, inBurst bool) {
	if e.enqueueForResults(ref, inBurst); !kinds.Of(ref).Staged {
		return
	}
	for _, user := range e.users(ref) {
		if e.staged(user) {
			e.enqueueForResults(user, inBurst)
		}
	}
}

func (e *Engine) enqueueForResults(ref objectRef, inBurst bool) {
	members := 0
	if r, tombstone := e.index.Get(ref); r != nil || tombstone != nil {
		spec := &cmp.Or(r, tombstone).Spec
		members = len(spec.Clusters) + len(spec.Removing)
	}
	turns, each := &e.turns, resultTurn
	if inBurst {
		turns, each = &e.burstTurns, burstTurn
	}
	e.queue.AddAfter(ref, turns.wait(ref, time.Duration(members)*each, e.Runner.Now()))
}
