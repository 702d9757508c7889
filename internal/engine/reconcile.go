package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// patience is how often an object fails in a row before that is logged, and the guard stops waiting for it.
const patience = 3

// object is what the engine remembers of one object. None of it is needed after a restart.
type object struct {
	// The engine's lock guards these two. Only the worker that has the object changes memo.
	priority queue.Priority
	memo     plan.Memo

	// The rest is that worker's.
	members  []string // those whose syncer has a Desired, sorted
	failures int
	checks   map[string]*check // by ID
}

// reconcile takes one object a step further.
func (e *Engine) reconcile(ctx context.Context, ref objectRef) {
	fresh, ok := e.admit(ref)
	if !ok {
		return
	}
	e.mu.Lock()
	o, changes := e.objectLocked(ref), e.dirty[ref]
	e.mu.Unlock()
	reconciles.Inc()

	var p *plan.Plan
	var err error
	if panicked := e.recovering("planning", ref, func() { p, err = e.step(ctx, ref, o, fresh) }); panicked != nil {
		err = panicked
	}
	if ctx.Err() != nil {
		return
	}
	for _, autoscaler := range e.Autoscalers(ref) {
		// Its shares rest on the workload's placement, record and results.
		e.queue.AddAfter(autoscaler, resultDelay)
	}
	for _, placement := range e.releasesOf(ref) {
		e.enqueueRelease(placement)
	}

	if errors.Is(err, errSuperseded) {
		e.requeue(ref)
		return
	} else if err != nil {
		outdated := apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
			apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
		if o.failures++; !outdated || o.failures > 2*patience {
			klog.ErrorS(err, "Cannot reconcile an object; will try again", "object", ref)
		}
		e.queue.AddAfter(ref, kube.Backoff(o.failures-1, 30*time.Second))
		if o.failures > patience {
			e.settle(ref, o, changes)
		}
		return
	}
	if o.failures = 0; !p.RecheckAt.IsZero() {
		e.queue.AddAfter(ref, max(p.RecheckAt.Sub(e.Runner.Now()), time.Millisecond))
	}
	if !p.Unfinished {
		e.settle(ref, o, changes)
	}
}

// step decides about an object, and carries that out.
func (e *Engine) step(ctx context.Context, ref objectRef, o *object, fresh uint64) (*plan.Plan, error) {
	if e.unlisted(ref) {
		// Nothing can be concluded from a failed list. The kind's objects are queued when one succeeds.
		return &plan.Plan{}, nil
	}
	// A write that failed may have been stored all the same, or have met one that the watch has yet to show.
	if o.failures > 0 {
		err := errors.Join(e.refresh(ctx, ref), e.recordsIn(ref.Namespace).Refresh(ctx, e.Hub, ref.Namespace, record.Name(ref)),
			e.clusterRecords.Refresh(ctx, e.Hub, "", record.TombstoneName(ref)))
		if err != nil {
			return nil, err
		}
	}
	done := false
	e.queue.begin(ref)
	defer func() { e.queue.end(ref, done) }()
	s := e.snapshot(ref, o, fresh)
	p := plan.Step(s)
	if p.Refresh != nil {
		if err := e.refresh(ctx, p.Refresh...); err != nil {
			return nil, err
		}
		s = e.snapshot(ref, o, fresh)
		s.Refreshed = true
		p = plan.Step(s)
	}
	for _, r := range slices.Backward(p.Revisions) {
		if s.StoreErr = e.revisions.Put(ctx, r, s.Now); s.StoreErr != nil {
			p = plan.Step(s)
			break
		}
	}

	switch guard := e.running(); {
	case p.Refresh != nil:
		return nil, fmt.Errorf("storing a revision: %w", s.StoreErr)
	case p.Fresh != 0:
		e.awaitFreshness(ref, p.Fresh)
	case p.Proposal != nil:
		guard.Propose(*p.Proposal, s.Now)
		e.wakeFleet()
	default:
		if err := e.carryOut(ctx, s, p, o); err != nil {
			return nil, err
		}
		if p.Decided && !p.Held {
			guard.Withdraw(ref)
		}
		done = delivered(s, p)
	}
	e.remember(o, p.Memo)
	return p, nil
}

func (e *Engine) snapshot(ref objectRef, o *object, fresh uint64) *plan.Snapshot {
	s := e.Snapshot(ref)
	s.Fresh, s.Verdict, s.Checked = fresh, e.running().Verdict(ref), checked(o)
	// The shortest backlog counts, so that one slow member does not.
	least := -1
	for _, name := range o.members {
		if least == 0 {
			break
		}
		if m := e.member(name); m != nil && !s.Members[name].Unreachable {
			if backlog := m.syncer.Backlog(); least < 0 || backlog < least {
				least = backlog
			}
		}
	}
	s.Backlog = max(least, 0)
	return s
}

// refresh reads objects from the hub itself.
func (e *Engine) refresh(ctx context.Context, refs ...objectRef) error {
	for _, ref := range refs {
		if k := e.kind(kube.KindOf(ref)); k != nil {
			if err := k.Refresh(ctx, e.Hub, ref.Namespace, ref.Name); err != nil {
				return fmt.Errorf("reading %s: %w", ref, err)
			}
		}
	}
	return nil
}

// remember keeps a step's memo, and counts the policies that it says match.
func (e *Engine) remember(o *object, memo plan.Memo) {
	e.mu.Lock()
	defer e.mu.Unlock()
	for _, key := range o.memo.Matched {
		if e.matches[key]--; e.matches[key] == 0 {
			delete(e.matches, key)
		}
	}
	for _, key := range memo.Matched {
		e.matches[key]++
	}
	o.memo = memo
}

// settle notes that so many changes to an object have been dealt with, and forgets one of which nothing is left.
func (e *Engine) settle(ref objectRef, o *object, changes int) {
	r, tombstone := e.index.Get(ref)
	gone := r == nil && tombstone == nil && e.Object(ref) == nil && len(o.members) == 0
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dirty[ref] != changes {
		return
	}
	if delete(e.dirty, ref); len(e.dirty) == 0 {
		e.running().Idle()
	}
	if o.priority = queue.Background; gone && len(o.memo.Matched) == 0 {
		if delete(e.objects[ref.Namespace], ref); len(e.objects[ref.Namespace]) == 0 {
			delete(e.objects, ref.Namespace)
		}
	}
}
