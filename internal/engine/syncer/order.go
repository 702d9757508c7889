package syncer

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// The bounds of the waits for objects that a copy does not name: to arrive before it, and to be finalized before it goes.
const (
	arrivalWait  = 20 * time.Second
	finalizeWait = 5 * time.Minute
)

// awaitPrerequisites returns a result if something else must be written first, and has this object woken when it is.
func (t *task) awaitPrerequisites() (plan.Result, bool) {
	s := t.syncer
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, p := range t.desired.After {
		e := s.entries[p.ObjectRef]
		if e.satisfies(p) || p.Bounded && !t.patient(arrivalWait) {
			continue
		}
		t.waitFor(p.ObjectRef)
		result := plan.Result{State: v1alpha1.CopyPending, Message: "waiting for " + p.String()}
		if e == nil {
			return result, true
		}
		if result.Message = strings.TrimSuffix(result.Message+": "+e.result().Message, ": "); e.result().Terminal {
			result.State, result.Terminal = v1alpha1.CopyFailed, true
		}
		return result, true
	}
	return plan.Result{}, false
}

// satisfies reports whether the member has what p asks for. e may be nil.
func (e *entry) satisfies(p plan.Prerequisite) bool {
	if e == nil || e.desired.Action.Removes() {
		return p.Optional
	}
	result := e.result()
	if p.Limit && (result.State == v1alpha1.CopyProgressing || !p.Bounded) {
		// A member that waits for its stage has an earlier version in force.
		return result.State == v1alpha1.CopyReady || result.State == v1alpha1.CopyWaiting && result.Hash != ""
	}
	if p.Bounded {
		return !slices.Contains([]v1alpha1.CopyState{"", v1alpha1.CopyPending, v1alpha1.CopyPaused, v1alpha1.CopyProgressing}, result.State) ||
			result.Written && !kinds.Of(p.ObjectRef).HasPods()
	}
	if e.desired.Version < p.Version || p.User != "" && !slices.Contains(e.desired.Users, p.User) {
		return false
	}
	switch result.State {
	case "", v1alpha1.CopyPending, v1alpha1.CopyPaused:
		return false
	case v1alpha1.CopyProgressing:
		// A container takes nothing until it is established. A claim may be waiting for the very pod.
		return !kinds.Of(p.ObjectRef).Container
	case v1alpha1.CopyWaiting:
		if kinds.Of(p.ObjectRef).Shareable {
			return true
		}
	}
	return p.Optional || result.Hash != "" || e.conflict
}

// awaitUsers returns a result if another copy must go first, and has this object woken when it has.
func (t *task) awaitUsers() (plan.Result, bool) {
	s := t.syncer
	s.mu.Lock()
	defer s.mu.Unlock()
	// Copies go roughly in order, so waiting for the last one spares most wake-ups.
	for _, user := range slices.Backward(t.desired.UsedBy) {
		// One that is terminating may be waiting for the very pods that a Namespace's deletion removes.
		if e := s.entries[user]; e == nil || e.desired.Action != plan.Delete || !e.result().Done && (!e.result().Terminating || kube.CRDs.Has(t.ref)) {
			return t.blockedBy(user, "which needs it"), true
		}
	}
	for _, ref := range slices.Backward(t.desired.Outlives) {
		if e := s.entries[ref]; (e == nil || !e.result().Done) && t.patient(finalizeWait) {
			return t.blockedBy(ref, "which may need it to be finalized"), true
		}
	}
	return plan.Result{}, false
}

func (t *task) blockedBy(ref objectRef, why string) plan.Result {
	t.waitFor(ref)
	result := plan.Result{State: v1alpha1.CopyRemoving, Message: "waiting for " + ref.String() + ", " + why, BlockedBy: ref}
	if t.ref.Namespace != "" && ref.Namespace != "" && ref.Namespace != t.ref.Namespace {
		// The message is shown to this namespace's tenants.
		result.Message = "waiting for a " + ref.Kind + " in another namespace, " + why
	} else if e := t.syncer.entries[ref]; e != nil && e.result().Terminating {
		result.Message += "; that is " + e.result().Message
	}
	return result
}

// patient reports whether a bounded wait may go on, and has the object looked at again when it ends.
func (t *task) patient(bound time.Duration) bool {
	t.waitingSince = cmp.Or(t.waitingSince, t.now)
	left := t.waitingSince.Add(bound).Sub(t.now)
	if left > 0 {
		t.syncer.queue.AddAfter(t.ref, left)
	}
	return left > 0
}

// waitFor has the object queued at the next news of ref. The caller holds the lock.
func (t *task) waitFor(ref objectRef) {
	s := t.syncer
	if s.waiting[ref] == nil {
		s.waiting[ref] = map[objectRef]queue.Priority{}
	}
	s.waiting[ref][t.ref] = t.entry.priority
}

// wake queues what waited for ref. The caller holds the lock.
func (s *Syncer) wake(ref objectRef) {
	for waiter, priority := range s.waiting[ref] {
		s.queue.Add(waiter, priority)
	}
	delete(s.waiting, ref)
}
