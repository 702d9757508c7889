package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/brief"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// errDeferred ends a turn that could not decide yet. Another has been arranged, and the object stays dirty.
var errDeferred = errors.New("deferred")

// turn is one look at one object.
type turn struct {
	*Engine
	ref      objectRef
	object   *object
	priority queue.Priority
	fresh    uint64
	epoch    uint64
	planner  plan.Planner

	// Each of these is nil if there is none.
	kind   *kind
	source *plan.Source
	record *v1alpha1.Distribution
	tomb   *v1alpha1.Distribution
}

func (e *Engine) reconcile(ctx context.Context, ref objectRef) {
	e.mu.Lock()
	t := &turn{Engine: e, ref: ref, object: e.objectLocked(ref), kind: e.kinds[wire.KindOf(ref)]}
	touches := e.dirty[ref]
	t.priority = t.object.priority
	e.mu.Unlock()

	t.fresh, t.epoch = e.barrier.revision(), e.epoch.Load()
	t.planner = plan.Planner{World: e.currentWorld(), Hub: e, Now: time.Now()}
	t.source, t.record, t.tomb = e.Source(ref), t.undropped(e.Record(ref)), t.undropped(e.tombstone(ref))
	turns.Inc()

	err := t.run(ctx)
	e.wakeAutoscalers(ref)
	switch o := t.object; {
	case errors.Is(err, errDeferred) || ctx.Err() != nil:
		return
	case err == nil:
		o.failures = 0
	case o.failures < 5 && (apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) || apierrors.IsNotFound(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)):
		// A watch is about to bring the news that this turn lacked.
		o.failures++
		_ = t.deferFor(20 * time.Millisecond << o.failures)
		return
	default:
		o.failures++
		klog.Warningf("%s: %v", ref, err)
		t.recheck(min(100*time.Millisecond<<min(o.failures, 10), 30*time.Second))
	}

	e.mu.Lock()
	defer e.mu.Unlock()
	if e.dirty[ref] != touches {
		return
	}
	delete(e.dirty, ref)
	t.object.priority = queue.Background
	if err == nil && t.source == nil && len(t.object.wanted)+len(t.object.matched) == 0 && e.Record(ref) == nil && e.tombstone(ref) == nil {
		if delete(e.objects[ref.Namespace], ref); len(e.objects[ref.Namespace]) == 0 {
			delete(e.objects, ref.Namespace)
		}
	}
}

func (t *turn) run(ctx context.Context) error {
	switch {
	case t.kind != nil && t.kind.Err() != nil:
		// Nothing can be concluded from a failed list. The kind's objects are touched when one succeeds.
		return nil
	case t.kind != nil && !t.kind.Enabled(t.settings):
		return t.turnedOff(ctx)
	case t.source == nil:
		return t.absent(ctx)
	case t.source.Deleting():
		return t.deleted(ctx)
	}
	return t.live(ctx)
}

func (t *turn) undropped(r *v1alpha1.Distribution) *v1alpha1.Distribution {
	if r == nil || slices.Contains(t.object.dropped, r.UID) {
		return nil
	}
	return r
}

// resume queues a deferred object with the priority that it had.
func (e *Engine) resume(ref objectRef) {
	e.mu.Lock()
	priority := e.objectLocked(ref).priority
	e.mu.Unlock()
	e.queue.Add(ref, priority)
}

func (t *turn) deferFor(delay time.Duration) error {
	e, ref := t.Engine, t.ref
	time.AfterFunc(delay, func() { e.resume(ref) })
	return errDeferred
}

func (t *turn) recheck(delay time.Duration) { t.queue.AddAfter(t.ref, delay) }

func (t *turn) recheckAt(at time.Time) {
	if !at.IsZero() {
		t.recheck(max(time.Until(at), time.Millisecond))
	}
}

// event records an event on the hub object.
func (t *turn) event(kind, reason, message string) {
	about := &corev1.ObjectReference{Kind: t.ref.Kind, Namespace: t.ref.Namespace, Name: t.ref.Name}
	if t.kind != nil {
		about.APIVersion = t.kind.Resource.GroupVersion().String()
	}
	if t.source != nil {
		about.UID = t.source.UID
	}
	t.events.Event(about, kind, reason, brief.Cut(message, maxMessage))
}
