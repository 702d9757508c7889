package syncer

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/flotilla-k8s/flotilla/internal/kube/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// A copy that drifts this many times, each within the interval, is being fought over, and is repaired ever more slowly.
const (
	fightRepairs  = 5
	fightInterval = 10 * time.Second
)

// apply makes the member hold the copy.
func (t *task) apply(ctx context.Context) plan.Result {
	resource := t.desired.Type.Resource
	w := t.watch(resource, t.desired.Type)
	switch err := w.Err(); {
	case errors.Is(err, kube.ErrNotSynced):
		if !t.goesAhead(w) {
			return plan.Result{}
		}
	case apierrors.IsNotFound(err):
		t.conflict = false // the member's own object has gone with its kind
		if blocked, ok := t.awaitPrerequisites(); ok {
			return blocked
		}
		return plan.Result{State: v1alpha1.CopyFailed, Message: NotServed(resource)}
	case err != nil:
		return plan.Result{State: v1alpha1.CopyFailed, Message: "listing the member's " + resource.Resource + ": " + err.Error()}
	}

	if t.doubtful && !t.waiting() {
		if _, err := t.refresh(ctx, w); err != nil {
			t.backOff(lastRetry)
			return plan.Result{State: v1alpha1.CopyFailed, Message: "reading the copy: " + err.Error()}
		}
	}
	observed, run := t.copyOf(t.ref), t.noteRun()
	switch {
	case observed == nil && run != "":
		return endedRun(run)
	case t.desired.Action == plan.Observe:
		return describe(plan.Result{State: v1alpha1.CopyWaiting}, observed)
	case observed != nil && (t.settled.holds(observed, t.desired.Copy) || run != "" && observed.Terminating):
		return t.health(ctx, observed)
	case observed != nil && observed.Terminating:
		return describe(plan.Result{State: v1alpha1.CopyPending, Message: terminating(t.ref).Message}, observed)
	case observed != nil && observed.Hash == t.desired.Newer && t.desired.Newer != "":
		return describe(plan.Result{State: v1alpha1.CopyWaiting, Ahead: true}, observed)
	case t.paused:
		return t.whilePaused(ctx, observed)
	}
	if blocked, ok := t.awaitPrerequisites(); ok {
		return describe(blocked, observed)
	}
	if t.waiting() && !t.before.Written {
		return describe(t.before, observed)
	}
	if t.before.Written && t.fighting() {
		return describe(plan.Result{State: v1alpha1.CopyFailed, Message: t.describeFight(ctx)}, observed)
	}

	reply, err := t.write(ctx, observed)
	if observed != nil && err != nil && t.repairManagers(ctx, t.toWrite(), err) {
		reply, err = t.write(ctx, observed)
	}
	if t.trusted = false; observed != nil && immutable(err) && t.desired.Replace && t.writtenFor != t.desired.Owner {
		t.doubtful = true
		const cause = "its object was deleted on the hub, and it cannot be changed into the new one of that name"
		if err = t.removeCopy(ctx, resource, t.ref, observed.UID, plan.Delete, cause, t.desired.Tenants); err == nil {
			err = terminating(t.ref)
		}
	}
	if err != nil {
		return describe(t.refused(err), observed)
	}
	t.failures, t.notBefore = 0, time.Time{}
	if observed, err = t.accept(w, reply); err != nil {
		return t.refused(err)
	}
	t.noteRun()
	return t.health(ctx, observed)
}

// listWait is how long a user's change waits for the list of a member's copies, which can take many seconds after a restart.
const listWait = 500 * time.Millisecond

// goesAhead reports whether the copy is to be read by itself, since the watch of its kind is not open.
func (t *task) goesAhead(w *watch) bool {
	left := w.started.Add(listWait).Sub(t.now)
	if t.fresh && left > 0 {
		t.syncer.queue.AddAfter(t.ref, left)
	} else if t.fresh && !t.waiting() {
		t.doubtful = true
		return true
	}
	return false
}

// whilePaused tells a copy that needs a write from one that only looks so, which takes a read.
func (t *task) whilePaused(ctx context.Context, observed *Observed) plan.Result {
	if observed == nil && (t.conflict || t.kind.Shareable) || observed != nil && observed.contested && observed.Hash == t.desired.Copy.Hash {
		order := t.toWrite()
		if live, _ := t.Client.Get(ctx, order.Copy.Resource, t.ref.Namespace, t.ref.Name); live != nil {
			_, err := t.Prepare(ctx, order, live)
			var obstacle *Obstacle
			if errors.Is(err, ErrUnchanged) && observed != nil {
				return t.health(ctx, observed)
			} else if errors.As(err, &obstacle) {
				return plan.Result{State: obstacle.State, Message: obstacle.Message}
			}
		}
	}
	return describe(plan.Result{State: v1alpha1.CopyPaused, Message: "to be written when writes resume"}, observed)
}

// noteRun returns how far a run has come, counting the copy that is there now.
func (t *task) noteRun() v1alpha1.RunState {
	if !t.kind.RunOnce {
		return ""
	}
	observed := t.copyOf(t.ref)
	t.syncer.mu.Lock()
	defer t.syncer.mu.Unlock()
	if observed != nil && t.entry.desired.Goal == t.desired.Goal {
		t.entry.advanceRun(v1alpha1.RunStarted)
		t.entry.advanceRun(observed.observation.Run)
	}
	return t.entry.run
}

// endedRun reports on a Job or Pod whose copy is gone. It is never created again.
func endedRun(run v1alpha1.RunState) plan.Result {
	if run == v1alpha1.RunSucceeded {
		return plan.Result{State: v1alpha1.CopyReady, Written: true, Observed: succeeded}
	}
	result := plan.Result{State: v1alpha1.CopyUnhealthy, Written: true, Terminal: true, Observed: failed, Message: failed.Message}
	if run == v1alpha1.RunStarted {
		result.Observed, result.Message = lost, lost.Message
	}
	return result
}

var (
	succeeded = &kinds.Observation{Health: kinds.Healthy, Run: v1alpha1.RunSucceeded}
	failed    = &kinds.Observation{Health: kinds.Failed, Run: v1alpha1.RunFailed, Message: "it failed, and was then removed from the member"}
	lost      = &kinds.Observation{Health: kinds.Failed, Run: v1alpha1.RunFailed, Message: "it was removed from the member before its result was observed, and is not run again"}
)

// fighting counts a repair, and puts it off if there have been too many.
func (t *task) fighting() bool {
	if t.repairs++; t.now.Sub(t.wrote) > fightInterval {
		t.repairs = 0
	}
	if t.repairs < fightRepairs {
		return false
	}
	t.wait(kube.Backoff(t.repairs-1, recheck))
	return true
}

// describeFight says who keeps changing what, and how to let them.
func (t *task) describeFight(ctx context.Context) string {
	const fight = "something in the member keeps changing fields that the hub's object sets"
	live, _ := t.Client.Get(ctx, t.desired.Copy.Resource, t.ref.Namespace, t.ref.Name)
	if live == nil {
		return fight
	}
	path, manager := ownership.Contested(t.toWrite().enforced(), live.ManagedFields)
	if path == nil {
		return fight
	}
	return fmt.Sprintf("%s: %s changes %s; to leave that to the member, annotate the hub's object with %s=%[3]s",
		fight, manager, policy.Pointer(path), v1alpha1.AnnotationCede)
}

func (t *task) toWrite() Write {
	if t.order == nil {
		t.order = new(NewWrite(t.ref, t.desired))
	}
	return *t.order
}

// write takes one request where the watch has shown what is there, and reads first where it has not.
func (t *task) write(ctx context.Context, observed *Observed) (*kube.Object, error) {
	order := t.toWrite()
	t.wrote = t.now
	switch {
	case observed != nil && observed.revision != 0 && !observed.contested && len(order.Copy.Ceded) == 0:
		// The member may have taken a field over since that version.
		object := plan.WithMetadata(order.Object, "resourceVersion", strconv.FormatUint(observed.revision, 10))
		if reply, err := t.update(ctx, order, object, observed.UID); !apierrors.IsConflict(err) {
			return reply, err
		}
	case observed == nil && !t.conflict && !order.Adopt && !t.kind.Shareable:
		if reply, err := t.Create(ctx, order); !apierrors.IsConflict(err) {
			return reply, err
		}
	}
	live, err := t.Client.Get(ctx, order.Copy.Resource, t.ref.Namespace, t.ref.Name)
	if err != nil {
		return nil, err
	}
	if t.conflict = false; live == nil {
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
func (t *task) accept(w *watch, reply *kube.Object) (*Observed, error) {
	whole, err := reply.Without(t.desired.Copy.Resource, t.kind.Unread("managedFields")...)
	if err != nil {
		return nil, err
	}
	observed := Observe(reply, t.kind, t.Federation)
	if !observed.Ours || observed.Hash != t.desired.Copy.Hash {
		return nil, errors.New("the member removed Flotilla's label or annotation from the copy; exempt them in its admission policies")
	}
	if t.kind.HasHealth() {
		// The watch may have a later rule than this task.
		observed.setObservation(w.served.Kind().Observe(whole))
	}
	t.syncer.mu.Lock()
	t.settled = settled{observed.UID, observed.fields, observed.version}
	t.syncer.mu.Unlock()
	t.noteDropped(observed, whole)
	w.NoteAs(reply, observed)
	return observed, nil
}

func (t *task) refused(err error) plan.Result {
	var obstacle *Obstacle
	switch {
	case errors.As(err, &obstacle):
		switch obstacle.State {
		case v1alpha1.CopyPending:
			t.wait(time.Second)
		case v1alpha1.CopyConflict:
			t.wait(conflictRecheck)
		}
		return plan.Result{State: obstacle.State, Message: obstacle.Message, Terminal: obstacle.State == v1alpha1.CopyConflict}
	case MissingNamespace(err):
		// A shared Namespace is not watched, so this is how its deletion comes to light.
		t.syncer.queue.Add(kube.Namespaces.Ref("", t.ref.Namespace), queue.Bulk)
		t.wait(time.Second)
		return plan.Result{State: v1alpha1.CopyPending, Message: "waiting for its Namespace, which is absent or terminating in the member"}
	case apierrors.IsConflict(err) && t.failures < 3:
		t.backOff(lastRetry)
		return plan.Result{}
	}
	message, terminal := Refusal(err, t.desired.Copy)
	// Admission may refuse for a moment, as while a new namespace lacks its ServiceAccount.
	terminal = terminal || denied(err) && t.failures >= 4
	if terminal {
		// A few quick tries first: what it depends on, such as a free port, may be about to change.
		t.failures = max(t.failures+1, 3)
		t.backOff(recheck)
	} else {
		t.doubtful = t.doubtful || !apierrors.IsForbidden(err) && !apierrors.IsTooManyRequests(err)
		t.backOff(lastRetry)
	}
	return plan.Result{State: v1alpha1.CopyFailed, Message: message, Terminal: terminal}
}
