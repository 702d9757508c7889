package delivery

import (
	"context"
	"errors"
	"time"
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = time.Minute
	// recheck is how often a lasting refusal or a kept object is looked at again.
	recheck = 5 * time.Minute
	// conflictRecheck is shorter, since the member's own objects are not watched.
	conflictRecheck = 15 * time.Second
)

// memo is what a worker remembers of an object between turns. Only the worker that has the object touches it.
type memo struct {
	// want is what the rest applies to.
	want    *Want
	session *session

	// settled is a state of the copy that needs no write although it does not cover every field.
	settled   settled
	dropped   string
	removed   types.UID
	failures  int
	repairs   int
	wrote     time.Time
	notBefore time.Time

	podsChecked time.Time
}

type settled struct {
	uid     types.UID
	fields  unique.Handle[string]
	version string
}

// turn is one look at one object.
type turn struct {
	*session
	ref    v1alpha1.ObjectRef
	want   *Want
	entry  *entry
	memo   *memo
	paused bool
	taken  bool
	before Report
}

func (l *Link) work(_ context.Context, ref v1alpha1.ObjectRef) {
	l.mu.Lock()
	e, s := l.entries[ref], l.session
	if e == nil || s == nil {
		l.mu.Unlock()
		return
	}
	t := &turn{session: s, ref: ref, want: e.want, entry: e, memo: &e.memo, paused: l.paused, taken: e.taken, before: e.report}
	if m := t.memo; m.want == nil || !m.want.same(t.want) || m.session != s {
		*m = memo{session: s}
	}
	if e.retryNow {
		t.memo.notBefore, t.memo.failures, e.retryNow = time.Time{}, 0, false
	}
	t.memo.want = t.want
	l.mu.Unlock()

	var report Report
	if t.want.Action >= Delete {
		report = t.remove(s.ctx)
	} else {
		report = t.deliver(s.ctx)
	}
	report.Tag, report.Revision, report.First = t.want.Tag, t.want.Revision, t.before.First

	l.mu.Lock()
	changed := l.entries[ref] == e && e.want.same(t.want) && l.session == s && s.ctx.Err() == nil && report.State != "" && report != e.report
	if changed {
		e.report, e.taken = report, report.State == v1alpha1.CopyConflict || report.State == v1alpha1.CopyShared
		if report.State != v1alpha1.CopyPending {
			e.priority = queue.Bulk
		}
		l.wake(ref)
	}
	l.mu.Unlock()
	if changed {
		l.Hub.Reported(ref)
	}
}

// retryFailed ends the wait of the failed copies in an API group.
func (l *Link) retryFailed(group string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref, e := range l.entries {
		if ref.Group == group && e.report.State == v1alpha1.CopyFailed {
			e.retryNow = true
			// A server takes a moment to use a changed definition.
			l.queue.AddAfter(ref, firstRetry)
		}
	}
}

// wait puts the object's next write off.
func (t *turn) wait(delay time.Duration) {
	t.memo.notBefore = time.Now().Add(delay)
	t.link.queue.AddAfter(t.ref, delay)
}

func (t *turn) backOff() {
	t.wait(min(firstRetry<<min(t.memo.failures, 10), lastRetry))
	t.memo.failures++
}

// waiting reports whether the next write has been put off.
func (t *turn) waiting() bool {
	delay := time.Until(t.memo.notBefore)
	if delay > 0 {
		t.link.queue.AddAfter(t.ref, delay)
	}
	return delay > 0
}

// remove deletes or releases the copy, and follows it until it is gone.
func (t *turn) remove(ctx context.Context) Report {
	if t.before.Done || t.waiting() {
		return t.before
	}
	report, err := t.tryRemove(ctx)
	var obstacle *Obstacle
	switch {
	case errors.As(err, &obstacle):
		t.memo.failures++
		t.wait(min(time.Second*time.Duration(1+t.memo.failures/10), lastRetry))
		return Report{State: obstacle.State, Message: obstacle.Message, Done: obstacle.State == v1alpha1.CopyKept}
	case err != nil:
		t.backOff()
		// While one of its aggregated APIs is down, a member cannot show that a Namespace is empty.
		_, partial := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err)
		return Report{State: v1alpha1.CopyFailed, Message: "removing the copy: " + err.Error(), Lasting: partial}
	}
	return report
}

func (t *turn) tryRemove(ctx context.Context) (Report, error) {
	done, removing := Report{State: v1alpha1.CopyRemoving, Done: true}, Report{State: v1alpha1.CopyRemoving}
	resource, served, err := t.resource()
	if err != nil || !served {
		return done, err
	}
	w := t.watch(resource, t.want.Type)
	seen, watched := t.seen(t.ref), w.Err() == nil
	switch {
	case errors.Is(w.Err(), wire.ErrNotListed):
		return Report{}, nil
	case watched && seen == nil && t.memo.removed != "":
		return done, nil
	case !watched || seen == nil:
		// Only the member's own word shows that there is no copy: a write may have outrun the watch.
		live, err := t.Client.Get(ctx, resource, t.ref.Namespace, t.ref.Name)
		if live == nil {
			return done, err
		}
		if seen = See(live, kinds.Kind{}, t.Federation); !seen.Ours {
			return done, nil
		}
		t.link.queue.AddAfter(t.ref, time.Second)
		watched = false
	}

	switch {
	case seen.UID == t.memo.removed:
		return removing, nil
	case seen.Terminating && t.want.Action == Delete:
		removing.Message = "terminating in the member"
		return removing, nil
	case t.paused:
		return Report{State: v1alpha1.CopyPaused, Message: "to be removed when writes resume"}, nil
	case t.want.Action == Release:
		err = t.release(ctx, resource, t.ref, seen.UID)
	default:
		err = t.deleteAlone(ctx, resource, t.ref, seen.UID)
	}
	if err == nil && watched {
		t.memo.removed = seen.UID
	}
	return removing, err
}

// resource returns how the member serves the object's kind.
func (t *turn) resource() (r wire.Resource, served bool, err error) {
	if t.want.Type != nil {
		return t.want.Type.Resource, true, nil
	}
	if w := t.watching(wire.KindOf(t.ref)); w != nil {
		return w.Query.Resource, true, nil
	}
	resources, err := t.Client.Resources()
	for _, r := range resources {
		if r.Has(t.ref) {
			return r, true, nil
		}
	}
	return wire.Resource{}, false, err
}

// deleteAlone deletes a copy, unless that would take anything with it that has not gone first.
func (s *session) deleteAlone(ctx context.Context, r wire.Resource, ref v1alpha1.ObjectRef, uid types.UID) error {
	if r == wire.Namespaces || r == wire.CRDs {
		if inside, ok := s.link.firstInside(ref); ok {
			return &Obstacle{v1alpha1.CopyRemoving, "waiting for " + inside.String() + " to go first"}
		}
		err := s.CheckEmpty(ctx, ref, func(inside v1alpha1.ObjectRef) bool { return s.link.leaving(ref, inside) })
		if err != nil {
			return err
		}
	}
	return s.Client.Delete(ctx, r, ref.Namespace, ref.Name, uid)
}

// leaving reports whether a copy inside a Namespace or CRD that is being removed will be removed too.
// A Namespace takes its contents along, and so does a CRD that is deleted on the hub, though the news of them may
// come later. Where a CRD only leaves a member, a custom resource may still be wanted there, and then keeps it.
func (l *Link) leaving(container, inside v1alpha1.ObjectRef) bool {
	if !l.Hub.Claims(inside, l.Member) {
		return false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	outer, e := l.entries[container], l.entries[inside]
	return wire.Namespaces.Has(container) || outer != nil && outer.want.Deleted || e == nil || e.want.Action != Apply
}

// firstInside returns a copy in a Namespace that has yet to go, which spares listing the member.
func (l *Link) firstInside(container v1alpha1.ObjectRef) (first v1alpha1.ObjectRef, found bool) {
	if !wire.Namespaces.Has(container) {
		return first, false
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref, e := range l.entries {
		// One that is terminating may be waiting for the very pods that the Namespace's deletion removes.
		going := e.report.Done || e.report.State == v1alpha1.CopyRemoving
		if ref.Namespace == container.Name && !going && (!found || ref.String() < first.String()) {
			first, found = ref, true
		}
	}
	return first, found
}
