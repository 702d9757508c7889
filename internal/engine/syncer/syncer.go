// Package syncer makes one member hold what the engine desires.
//
// A Syncer has its own queue, client and watches, so a dead or slow member delays no other.
// It deletes only when told to, and only what is marked as Flotilla's. All that it knows
// of the hub is in each plan.Desired, and all that the hub learns from it is in each plan.Result.
package syncer

import (
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// maxWorkers bounds the requests in flight to one member, apart from one for a small change. An API server buffers
// as few as 20 events for a watch, and closes one that stays further behind, so more would break its controllers' watches.
const maxWorkers = 16

type objectRef = v1alpha1.ObjectRef

// Options configure a Syncer.
type Options struct {
	Member             string
	Federation         string
	UnschedulableAfter time.Duration
	Runner             queue.Runner
	// Slots are shared by all members, and Members counts those.
	Slots   *queue.Slots
	Members func() int
	// Hub is asked only whether it would admit a copy.
	Hub kube.API
	// Changed says that an object's Result has, and whether many changes in its namespace wait. It is called without the Syncer's lock.
	Changed func(ref objectRef, inBurst bool)
	// Recover runs the handling of one object, and returns a panic in it as an error.
	Recover func(objectRef, func()) error
}

// Syncer is the engine's side of one member. It outlives connections.
type Syncer struct {
	Options
	ctx   context.Context
	queue queue.Queue

	mu      sync.Mutex
	session *session // nil while the member cannot be reached
	paused  bool
	writing int // requests in flight
	// allDesired says that each copy had an entry at the last look for strays, and that none can have lost it since.
	allDesired bool
	// allAnswered says that each entry had a result at the last look, and that none has lost it since.
	allAnswered bool
	entries     map[objectRef]*entry
	// waiting maps an object to those that wait for it.
	waiting map[objectRef]map[objectRef]queue.Priority
}

// New returns a Syncer that works until ctx ends. It starts out paused, and not connected.
func New(ctx context.Context, options Options) *Syncer {
	s := &Syncer{Options: options, ctx: ctx, paused: true, entries: map[objectRef]*entry{}, waiting: map[objectRef]map[objectRef]queue.Priority{}}
	s.queue = s.Runner.Queue(ctx, "sync "+s.Member, queue.Limit{Workers: maxWorkers, Slots: s.Slots}, s.work)
	return s
}

// Connect makes the Syncer use api. With nil, the member cannot be reached.
func (s *Syncer) Connect(api kube.API) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session != nil {
		s.session.close()
	}
	if s.session = nil; api == nil {
		return
	}
	s.session, s.allAnswered = newSession(s, api), false
	for ref, e := range s.entries {
		// What was known before an outage may no longer be so.
		e.forgetResult(e.result().First)
		s.queue.Add(ref, queue.Bulk)
	}
}

// Set says what the member should do about ref.
func (s *Syncer) Set(ref objectRef, d *plan.Desired, priority queue.Priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[ref]
	if e == nil {
		e = &entry{outcome: noOutcome, history: history{trusted: d.Recorded.Whole}}
		s.entries[ref] = e
	}
	old := e.desired
	e.desired = d
	if old != nil && old.Goal == d.Goal {
		if old.Version != d.Version || !slices.Equal(old.Users, d.Users) {
			s.wake(ref)
		}
		reordered := !e.result().Written && (!slices.Equal(old.After, d.After) || !slices.Equal(old.UsedBy, d.UsedBy) || !slices.Equal(old.Outlives, d.Outlives))
		if reordered || old.Type != d.Type || old.Replace != d.Replace || old.Newer != d.Newer || old.Pods != d.Pods {
			s.queue.Add(ref, max(e.priority, queue.Bulk))
		}
		return
	}
	if old == nil || old.Owner != d.Owner || old.Action.Removes() {
		e.run, e.conflict = d.Recorded.Run, d.Recorded.Conflict
	}
	e.goals++
	priority = max(priority, queue.Bulk)
	e.priority, s.allAnswered = min(priority, queue.Fresh), false
	e.forgetResult(old == nil)
	s.queue.Add(ref, priority)
}

// Forget drops what was desired of ref, and leaves the member as it is.
func (s *Syncer) Forget(ref objectRef) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.entries, ref)
	s.allDesired = false
	s.wake(ref)
}

// Result returns how what is desired of ref has fared, if anything is.
func (s *Syncer) Result(ref objectRef) (plan.Result, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[ref]
	if e == nil {
		return plan.Result{}, false
	}
	result := e.result()
	// The run of a copy that is being removed is not that of a later object of its name.
	if !e.desired.Action.Removes() {
		result.Run = e.run
	}
	return result, true
}

// Holds reports whether an open watch shows the member to have that copy or, with nil, the one that is desired.
func (s *Syncer) Holds(ref objectRef, c *plan.Copy) bool {
	s.mu.Lock()
	session, accepted := s.session, settled{}
	if e := s.entries[ref]; e != nil {
		if c = cmp.Or(c, e.desired.Copy); c != nil && e.result().Holds(c) {
			accepted = e.attempt.settled
		}
	}
	s.mu.Unlock()
	if session == nil || c == nil {
		return false
	}
	w, observed := session.watching(kube.KindOf(ref)), session.copyOf(ref)
	return w != nil && w.Err() == nil && observed != nil && accepted.holds(observed, c)
}

// CaughtUp reports whether the results say all that the watches have shown: those are open, and no object waits or is being written.
func (s *Syncer) CaughtUp() bool {
	s.mu.Lock()
	session := s.session
	s.mu.Unlock()
	if session == nil || !session.following() {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.writing == 0 && s.queue.Len() == 0
}

// Backlog counts the objects that wait to be looked at.
func (s *Syncer) Backlog() int { return s.queue.Len() }

// Unanswered returns the objects that a connected member has no result for yet.
func (s *Syncer) Unanswered() (refs []objectRef) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.session == nil || s.allAnswered {
		return nil
	}
	for ref, e := range s.entries {
		if e.outcome.Value().State == "" {
			refs = append(refs, ref)
		}
	}
	s.allAnswered = len(refs) == 0
	return refs
}

// requeue queues the objects that match.
func (s *Syncer) requeue(match func(objectRef) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, e := range s.entries {
		if match(ref) {
			s.queue.Add(ref, max(e.priority, queue.Bulk))
		}
	}
}

// observed takes in a change that a watch has seen.
func (s *Syncer) observed(ref objectRef, after *Observed) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if after == nil && kinds.Of(ref).Autoscaler {
		// The replicas that it had taken over are the hub's again.
		for other, e := range s.entries {
			if other.Namespace == ref.Namespace && e.desired.Type.Kind().ReplicasPath != nil {
				e.retryNow = true
				s.queue.Add(other, queue.Bulk)
			}
		}
	}
	e := s.entries[ref]
	if e == nil {
		s.allDesired = false
		return
	}
	// Here and not in a worker, since a Job may be removed the moment that it ends.
	if after != nil && after.observation != nil && !e.desired.Action.Removes() {
		e.advanceRun(after.observation.Run)
	}
	s.queue.Add(ref, queue.Bulk)
}
