package syncer

import (
	"context"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

const (
	// lastRetry is the longest wait after a failure, and recheck after one that is terminal.
	lastRetry = time.Minute
	recheck   = 5 * time.Minute
	// conflictRecheck is shorter, since the member's own objects are not watched.
	conflictRecheck = 15 * time.Second
)

// attempt is what a worker remembers while it pursues one goal over one connection.
type attempt struct {
	goal       int
	connection *session

	// settled is a state of the copy that needs no write although it does not cover every field. It is set under the Syncer's lock.
	settled settled
	repairs int
	wrote   time.Time
	// waits is nil between looks while it is empty, as it is for nearly every copy.
	*waits
}

// waits is what an attempt remembers of a copy that is not yet as it should be.
type waits struct {
	// removed is the copy whose deletion or release the member has accepted.
	removed                types.UID
	failures, classLookups int
	notBefore, podsChecked time.Time
	diagnosis              diagnosis
	// waitingSince is when a bounded wait for other objects began.
	waitingSince time.Time
	// silentSince is when the copy was first seen without a status.
	silentSince time.Time
}

type settled struct {
	uid     types.UID
	fields  unique.Handle[string]
	version string
}

func (s settled) holds(observed *Observed, c *plan.Copy) bool {
	return observed.Hash == c.Hash && s == settled{observed.UID, observed.fields, observed.version} || observed.Holds(c)
}

// history is what a worker remembers of the member's copy, whatever the goal.
type history struct {
	// doubtful says that a write may have had an effect that the watch has yet to show.
	doubtful bool
	// dropped names the fields that the member did not store of the copy that was last checked.
	checked checked
	dropped string
	// trusted says that the hub's record vouches for the copy as it was found.
	trusted bool
	// writtenFor is the hub object that the copy was last seen to be current for.
	writtenFor types.UID
	// undated is nil but for a custom resource whose status names no generation.
	undated *undatedStatus
}

type checked struct {
	uid  types.UID
	hash string
}

// task is one look at one object.
type task struct {
	*session
	*attempt
	*history
	ref      objectRef
	desired  *plan.Desired
	kind     kinds.Kind
	entry    *entry
	now      time.Time
	paused   bool
	conflict bool
	// fresh says that a user has just changed the object.
	fresh  bool
	before plan.Result
	// order is made when it is first needed.
	order *Write
}

func (s *Syncer) work(_ context.Context, ref objectRef) {
	t := s.begin(ref)
	if t == nil {
		return
	}
	var result plan.Result
	if err := s.Recover(ref, func() { result = t.run(t.ctx) }); err != nil {
		t.backOff(lastRetry)
		result = plan.Result{State: v1alpha1.CopyFailed, Message: err.Error()}
	}
	if result.Written {
		t.writtenFor = t.desired.Owner
	}
	if *t.waits == (waits{}) {
		t.waits = nil
	}
	if s.end(t, result) {
		s.Changed(ref, s.queue.InBurst(ref.Namespace))
	}
}

func (s *Syncer) begin(ref objectRef) *task {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := s.entries[ref]
	if e == nil || s.session == nil {
		return nil
	}
	if e.attempt.goal != e.goals || e.attempt.connection != s.session {
		e.history.trusted = e.history.trusted && e.result().First
		e.attempt = attempt{goal: e.goals, connection: s.session}
	}
	if e.attempt.waits == nil {
		e.attempt.waits = &waits{}
	}
	if e.retryNow {
		e.attempt.notBefore, e.attempt.failures, e.attempt.settled, e.retryNow = time.Time{}, 0, settled{}, false
	}
	return &task{session: s.session, attempt: &e.attempt, history: &e.history, ref: ref, desired: e.desired, kind: e.desired.Type.Kind(),
		entry: e, now: s.Runner.Now(), paused: s.paused, conflict: e.conflict, fresh: e.priority == queue.Fresh, before: e.result()}
}

// run returns an empty Result if there is no news, and another look will follow.
func (t *task) run(ctx context.Context) plan.Result {
	switch {
	case t.desired.Action.Removes():
		return t.remove(ctx)
	case t.desired.Type == nil:
		return plan.Result{State: v1alpha1.CopyWaiting}
	}
	return t.withCause(ctx, t.apply(ctx))
}

// end stores a result that is still to the point, and reports whether it is news.
func (s *Syncer) end(t *task, result plan.Result) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	e := t.entry
	result.Goal, result.First = t.desired.Goal, e.result().First
	if s.entries[t.ref] != e || e.desired.Goal != result.Goal || s.session != t.session || t.ctx.Err() != nil || result.State == "" || e.has(result) {
		return false
	}
	e.setResult(result)
	// Only the member's word ends a conflict. A wait or a failed request says nothing about it.
	e.conflict = result.State == v1alpha1.CopyConflict || result.State == v1alpha1.CopyShared || t.conflict && result.Hash == ""
	if result.State != v1alpha1.CopyPending {
		e.priority = queue.Bulk
	}
	s.wake(t.ref)
	return true
}

// retry ends the wait of the copies in an API group that are not written.
func (s *Syncer) retry(group string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ref, e := range s.entries {
		if ref.Group == group && !e.result().Written {
			e.retryNow = true
			// A server takes a moment to use a changed definition.
			s.queue.AddAfter(ref, 250*time.Millisecond)
		}
	}
}

// wait puts the object's next write off.
func (t *task) wait(delay time.Duration) {
	t.notBefore = t.syncer.Runner.Now().Add(delay)
	t.syncer.queue.AddAfter(t.ref, delay)
}

func (t *task) backOff(longest time.Duration) {
	t.failures++
	t.wait(kube.Backoff(t.failures, longest))
}

// waiting reports whether the next write has been put off.
func (t *task) waiting() bool {
	delay := t.notBefore.Sub(t.now)
	if delay > 0 {
		t.syncer.queue.AddAfter(t.ref, delay)
	}
	return delay > 0
}
