package delivery

import (
	"context"
	"errors"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// A copy that drifts this many times, each within the interval, is being fought over, and is repaired ever more slowly.
const (
	fightRepairs  = 5
	fightInterval = 10 * time.Second
)

var pods = wire.NewResource("", "v1", "pods", "Pod", true)

// deliver makes the member hold the copy. An empty Report means that another turn will follow.
func (t *turn) deliver(ctx context.Context) Report {
	resource := t.want.Type.Resource
	w := t.watch(resource, t.want.Type)
	switch err := w.Err(); {
	case errors.Is(err, wire.ErrNotListed):
		return Report{}
	case apierrors.IsNotFound(err):
		if blocked, ok := t.blocked(); ok {
			return blocked
		}
		return Report{State: v1alpha1.CopyFailed, Message: NotServed(resource)}
	case err != nil:
		return Report{State: v1alpha1.CopyFailed, Message: "listing the member's " + resource.Resource + ": " + err.Error()}
	}

	seen, run := t.seen(t.ref), t.noteRun()
	switch {
	case seen == nil && run != "":
		return endedRun(run)
	case t.want.Action == Observe:
		return describe(Report{State: v1alpha1.CopyWaiting}, seen)
	case seen != nil && (t.holds(seen) || run != "" && seen.Terminating):
		return t.health(ctx, seen)
	case seen != nil && seen.Terminating:
		return describe(Report{State: v1alpha1.CopyPending, Message: terminating(t.ref).Message}, seen)
	case t.paused:
		return t.whilePaused(ctx, seen)
	}
	if blocked, ok := t.blocked(); ok {
		return describe(blocked, seen)
	}
	if t.waiting() && !t.before.Written {
		return describe(t.before, seen)
	}
	if t.before.Written && t.fighting() {
		return describe(Report{State: v1alpha1.CopyFailed, Message: "something in the member keeps changing fields that the hub's object sets"}, seen)
	}

	reply, err := t.write(ctx, seen)
	if err != nil {
		return describe(t.refused(err), seen)
	}
	t.memo.failures, t.memo.notBefore = 0, time.Time{}
	if seen, err = t.accept(w, reply); err != nil {
		return t.refused(err)
	}
	t.noteRun()
	return t.health(ctx, seen)
}

func (t *turn) holds(seen *Seen) bool {
	return seen.Holds(t.want.Copy) || seen.Hash == t.want.Copy.Hash && t.memo.settled == settled{seen.UID, seen.fields, seen.version}
}

// whilePaused tells a copy that needs a write from one that only looks so, which takes a read.
func (t *turn) whilePaused(ctx context.Context, seen *Seen) Report {
	if seen == nil && (t.taken || wire.Namespaces.Has(t.ref)) || seen != nil && seen.contested && seen.Hash == t.want.Copy.Hash {
		order := t.order()
		if live, _ := t.Client.Get(ctx, order.Copy.Resource, t.ref.Namespace, t.ref.Name); live != nil {
			_, err := t.Prepare(ctx, order, live)
			var obstacle *Obstacle
			if errors.Is(err, ErrUnchanged) && seen != nil {
				return t.health(ctx, seen)
			} else if errors.As(err, &obstacle) {
				return Report{State: obstacle.State, Message: obstacle.Message}
			}
		}
	}
	return describe(Report{State: v1alpha1.CopyPaused, Message: "to be written when writes resume"}, seen)
}

// noteRun returns how far a run has come, counting the copy that is there now.
func (t *turn) noteRun() v1alpha1.RunState {
	if !t.want.Type.Kind.RunOnce {
		return ""
	}
	seen := t.seen(t.ref)
	t.link.mu.Lock()
	defer t.link.mu.Unlock()
	if seen != nil && t.entry.want.same(t.want) {
		t.entry.advanceRun(v1alpha1.RunStarted)
		t.entry.advanceRun(seen.observation.Run)
	}
	return t.entry.run
}

// endedRun reports on a Job or Pod whose copy is gone. It is never created again.
func endedRun(run v1alpha1.RunState) Report {
	if run == v1alpha1.RunSucceeded {
		return Report{State: v1alpha1.CopyReady, Written: true, Seen: succeeded}
	}
	report := Report{State: v1alpha1.CopyUnhealthy, Written: true, Lasting: true, Seen: failed, Message: failed.Message}
	if run == v1alpha1.RunStarted {
		report.Seen, report.Message = lost, lost.Message
	}
	return report
}

var (
	succeeded = &kinds.Observation{Health: kinds.Healthy, Run: v1alpha1.RunSucceeded}
	failed    = &kinds.Observation{Health: kinds.Failed, Run: v1alpha1.RunFailed, Message: "it failed, and was then removed from the member"}
	lost      = &kinds.Observation{Health: kinds.Failed, Run: v1alpha1.RunFailed, Message: "it was removed from the member before its result was seen, and is not run again"}
)

// blocked returns a report if something else must be written first, and has this object woken when it is.
func (t *turn) blocked() (Report, bool) {
	l := t.link
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, ref := range t.want.After {
		e := l.entries[ref]
		var blocks bool
		switch {
		case wire.Namespaces.Has(ref):
			blocks = e == nil || e.want.Action != Observe && !e.report.Written && e.report.State != v1alpha1.CopyShared &&
				(e.want.Action != Apply || e.report.Hash == "" || e.report.State == v1alpha1.CopyPending)
		case e != nil && e.want.Action == Apply:
			blocks = e.report.State == "" || e.report.State == v1alpha1.CopyPending || wire.CRDs.Has(ref) && e.report.State == v1alpha1.CopyProgressing
		}
		if !blocks {
			continue
		}
		if l.waiting[ref] == nil {
			l.waiting[ref] = map[v1alpha1.ObjectRef]queue.Priority{}
		}
		l.waiting[ref][t.ref] = t.entry.priority
		if e == nil || e.report.State == "" {
			return Report{}, true
		}
		return Report{State: v1alpha1.CopyPending, Message: strings.TrimSuffix("waiting for "+ref.String()+": "+e.report.Message, ": ")}, true
	}
	return Report{}, false
}

// fighting counts a repair, and puts it off if there have been too many.
func (t *turn) fighting() bool {
	if t.memo.repairs++; time.Since(t.memo.wrote) > fightInterval {
		t.memo.repairs = 0
	}
	if t.memo.repairs < fightRepairs {
		return false
	}
	t.wait(min(time.Second<<min(t.memo.repairs-fightRepairs, 10), recheck))
	return true
}

func (t *turn) order() Order {
	return Order{Ref: t.ref, Kind: t.want.Type.Kind, Copy: t.want.Copy, Adopt: t.want.Adopt}
}

// write takes one request where the watch has shown what is there, and reads first where it has not.
func (t *turn) write(ctx context.Context, seen *Seen) (*wire.Object, error) {
	order := t.order()
	t.memo.wrote = time.Now()
	switch {
	case seen != nil && !seen.contested:
		return t.update(ctx, order, order.Copy.Object, seen.UID)
	case seen == nil && !t.taken && !order.Adopt && !wire.Namespaces.Has(t.ref):
		if reply, err := t.Create(ctx, order); !apierrors.IsConflict(err) {
			return reply, err
		}
	}
	live, err := t.Client.Get(ctx, order.Copy.Resource, t.ref.Namespace, t.ref.Name)
	if err != nil {
		return nil, err
	}
	if live == nil {
		if t.noteRun() != "" {
			return nil, terminating(t.ref)
		}
		return t.Create(ctx, order)
	}
	reply, err := t.Replace(ctx, order, live)
	if errors.Is(err, ErrUnchanged) {
		return live, nil
	}
	return reply, err
}

// accept takes in the member's reply to a write.
func (t *turn) accept(w *watch, reply *wire.Object) (*Seen, error) {
	kind := t.want.Type.Kind
	whole, err := reply.Unstructured(t.want.Copy.Resource)
	if err != nil {
		return nil, err
	}
	seen := See(reply, kind, t.Federation)
	if !seen.Ours || seen.Hash != t.want.Copy.Hash {
		return nil, errors.New("the member removed Flotilla's label or annotation from the copy; exempt them in its admission policies")
	}
	if kind.HasStatus {
		seen.observation = kind.Observe(whole)
	}
	t.memo.settled = settled{seen.UID, seen.fields, seen.version}
	t.memo.dropped = strings.Join(ownership.Dropped(t.want.Copy.Object, whole.Object), ", ")
	w.NoteAs(reply, seen)
	return seen, nil
}

func (t *turn) refused(err error) Report {
	var obstacle *Obstacle
	switch {
	case errors.As(err, &obstacle):
		switch obstacle.State {
		case v1alpha1.CopyPending:
			t.wait(time.Second)
		case v1alpha1.CopyConflict:
			t.wait(conflictRecheck)
		}
		return Report{State: obstacle.State, Message: obstacle.Message, Lasting: obstacle.State == v1alpha1.CopyConflict}
	case MissingNamespace(err):
		// A shared Namespace is not watched, so this is how its deletion comes to light.
		t.link.queue.Add(wire.Namespaces.Ref("", t.ref.Namespace), queue.Bulk)
		t.wait(time.Second)
		return Report{State: v1alpha1.CopyPending, Message: "waiting for its Namespace, which is absent or terminating in the member"}
	case apierrors.IsConflict(err) && t.memo.failures < 3:
		t.backOff()
		return Report{}
	}
	message, lasting := Refusal(err, t.want.Copy)
	if lasting {
		// A few quick tries first: what it depends on, such as a free port, may be about to change.
		t.memo.failures = max(t.memo.failures, 3)
		t.wait(min(firstRetry<<min(2*t.memo.failures-3, 12), recheck))
		t.memo.failures++
	} else {
		t.backOff()
	}
	return Report{State: v1alpha1.CopyFailed, Message: message, Lasting: lasting}
}

func describe(report Report, seen *Seen) Report {
	report.Seen, report.Hash = nil, ""
	if seen != nil {
		report.Seen, report.Hash = seen.observation, seen.Hash
	}
	return report
}

// health reports on a copy that is as it should be.
func (t *turn) health(ctx context.Context, seen *Seen) Report {
	report := describe(Report{State: v1alpha1.CopyReady, Written: true, Wrote: !t.memo.wrote.IsZero()}, seen)
	if t.memo.dropped != "" {
		report.State, report.Lasting = v1alpha1.CopyFailed, true
		report.Message = DroppedPrefix + t.memo.dropped
		return report
	}
	if o := seen.observation; o != nil && o.Health != kinds.Healthy {
		report.State, report.Message = v1alpha1.CopyProgressing, o.Message
		if o.Health == kinds.Failed {
			report.State, report.Lasting = v1alpha1.CopyUnhealthy, true
		}
		if t.want.Pods != "" {
			report.Unschedulable = t.unschedulable(ctx)
		}
	}
	return report
}

// DroppedPrefix starts the message about fields that a member accepted and did not store.
const DroppedPrefix = "the member dropped fields that it does not support: "

// unschedulable counts the copy's pods that have found no node for too long. Pods are read now and then, never watched.
func (t *turn) unschedulable(ctx context.Context) int32 {
	interval := max(t.link.UnschedulableAfter/4, time.Second)
	t.link.queue.AddAfter(t.ref, interval)
	if t.memo.podsChecked.IsZero() {
		t.memo.podsChecked = time.Now()
	}
	if time.Since(t.memo.podsChecked) < interval/2 {
		return t.before.Unschedulable
	}
	t.memo.podsChecked = time.Now()
	pending, err := wire.ListAs[corev1.Pod](ctx, t.Client,
		wire.Query{Resource: pods, Namespace: t.ref.Namespace, LabelSelector: t.want.Pods, FieldSelector: "status.phase=Pending"})
	if err != nil {
		return t.before.Unschedulable
	}
	var count int32
	for _, pod := range pending {
		for _, c := range pod.Status.Conditions {
			if c.Type == corev1.PodScheduled && c.Reason == corev1.PodReasonUnschedulable && pod.DeletionTimestamp == nil &&
				time.Since(c.LastTransitionTime.Time) >= t.link.UnschedulableAfter {
				count++
			}
		}
	}
	return count
}
