package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

// carryOut makes a plan's writes, in an order that leaves all as it should be if it stops at any point.
func (e *Engine) carryOut(ctx context.Context, s *plan.Snapshot, p *plan.Plan, o *object) error {
	before := s.Entries[s.Ref]
	if p.Decided {
		e.retractRemovals(s.Ref, before.Results, p.Targets)
	}
	if err := e.storeRecord(ctx, before.Record, p.Record); err != nil {
		return err
	}
	if err := e.storeRecord(ctx, before.Tombstone, p.Tombstone); err != nil {
		return err
	}
	if p.DropTombstone {
		if err := e.deleteRecord(ctx, before.Tombstone); err != nil {
			return err
		}
	}
	for _, event := range p.Events {
		e.Events.Event(e.reference(s), event.Type, event.Reason, event.Message)
	}
	if p.Decided {
		priority := e.priorityOf(s.Ref, before)
		if priority == queue.Fresh && (e.queue.InBurst(s.Ref.Namespace) || e.edits.InBurst(s.Ref.Namespace, e.Runner.Now())) {
			priority = queue.Burst
		}
		e.send(s.Ref, priority, o, p.Targets)
		e.runChecks(s.Ref, o, p.Checks)
	}
	for _, ref := range p.Wake {
		e.enqueue(ref, queue.Fresh)
	}
	if p.Shadow != nil {
		if err := e.whileCurrent(before.Object, func() error { return e.writeShadow(ctx, before.Object, p.Shadow) }); err != nil {
			return fmt.Errorf("writing the ReplicaSet that Helm waits on: %w", err)
		}
	}
	if p.Status != nil {
		if err := e.whileCurrent(before.Object, func() error { return e.writeStatus(ctx, before.Object, p.Status) }); err != nil {
			return fmt.Errorf("writing its status: %w", err)
		}
	}
	if p.Finalizer != nil {
		if err := e.setFinalizer(ctx, before.Object, *p.Finalizer); err != nil {
			return fmt.Errorf("changing its finalizer: %w", err)
		}
	}
	if p.DropRecord {
		return e.deleteRecord(ctx, before.Record)
	}
	return nil
}

// errSuperseded ends a step whose object has changed. It is no failure, so the next step follows at once, and reads nothing first.
var errSuperseded = errors.New("the object has changed")

// whileCurrent makes a write about x's status, unless a later version is waiting to be delivered.
func (e *Engine) whileCurrent(x *plan.Object, write func() error) error {
	if e.Object(x.Ref) != x {
		return errSuperseded
	}
	err := write()
	if apierrors.IsConflict(err) && e.Object(x.Ref) != x {
		return errSuperseded
	}
	return err
}

// retractRemovals stops the removals that are no longer wanted, before the record that allowed them is replaced.
func (e *Engine) retractRemovals(ref objectRef, results map[string]*plan.Result, targets []plan.Target) {
	var goals map[string]plan.Goal
	for name, result := range results {
		if !result.Goal.Action.Removes() || result.Done {
			continue
		}
		if goals == nil {
			goals = make(map[string]plan.Goal, len(targets))
			for _, t := range targets {
				goals[t.Member] = t.Desired.Goal
			}
		}
		if m := e.member(name); m != nil && goals[name].Action != result.Goal.Action {
			m.syncer.Set(ref, plan.Nothing, queue.Bulk)
		}
	}
}

// send gives each member's syncer its target, and takes the object from all others.
func (e *Engine) send(ref objectRef, priority queue.Priority, o *object, targets []plan.Target) {
	members := make([]string, 0, len(targets))
	for _, t := range targets {
		if m := e.member(t.Member); m != nil {
			members = append(members, t.Member)
			m.syncer.Set(ref, t.Desired, priority)
		}
	}
	slices.Sort(members)
	for _, name := range o.members {
		if _, still := slices.BinarySearch(members, name); !still {
			if m := e.member(name); m != nil {
				m.syncer.Forget(ref)
			}
		}
	}
	o.members = members
}

// storeRecord replaces before, which may be nil, with a record or tombstone, unless that is nil.
func (e *Engine) storeRecord(ctx context.Context, before, r *v1alpha1.Distribution) (err error) {
	if r == nil {
		return nil
	}
	resource := record.Resource(r.Namespace)
	var reply *kube.Object
	if before == nil {
		before = &v1alpha1.Distribution{}
		reply, err = e.Hub.Create(ctx, resource, r.Namespace, record.Compact(r))
	} else {
		reply, err = e.Hub.Update(ctx, resource, r.Namespace, r.Name, record.Compact(r))
	}
	if err != nil {
		return fmt.Errorf("writing its %s: %w", resource.Kind, err)
	}
	e.recordsIn(r.Namespace).Note(reply)
	logDecision(&before.Spec, &r.Spec)
	return nil
}

// logDecision logs each hold and each step of a rollout.
func logDecision(before, after *v1alpha1.DistributionSpec) {
	if hold := after.Hold; hold != nil && (before.Hold == nil || before.Hold.ID != hold.ID) {
		klog.InfoS("Held a change", "object", after.Object, "hold", hold.ID, "reason", hold.Reason, "remove", hold.Remove, "add", hold.Add)
	} else if hold == nil && before.Hold != nil {
		klog.InfoS("A hold has ended", "object", after.Object, "hold", before.Hold.ID, "removing", after.Removing)
	}
	if is, was := after.Rollout, ptr.Deref(before.Rollout, v1alpha1.RolloutState{}); is != nil && !after.Deleted &&
		(is.Revision != was.Revision || is.Phase != was.Phase || is.Stage != was.Stage) {
		klog.InfoS("A rollout has moved on", "object", after.Object, "revision", rollout.Short(is.Revision), "phase", is.Phase, "stage", is.Stage, "message", is.Message)
	}
}

func (e *Engine) deleteRecord(ctx context.Context, r *v1alpha1.Distribution) error {
	if err := kube.EnsureDeleted(ctx, e.Hub, record.Resource(r.Namespace), r.Namespace, r.Name, r.UID); err != nil {
		return fmt.Errorf("deleting its record: %w", err)
	}
	e.recordsIn(r.Namespace).NoteDeleted(r.Namespace, r.Name, r.UID)
	return nil
}

func (e *Engine) writeStatus(ctx context.Context, x *plan.Object, withStatus *unstructured.Unstructured) (err error) {
	var reply *kube.Object
	if x.Type.Kind().HasRollup() {
		reply, err = e.Hub.Update(ctx, x.Type.Resource, x.Namespace, x.Name, withStatus.Object, "status")
	} else {
		// One annotation is all the status that the kind has. Null removes it.
		cause, _, _ := unstructured.NestedFieldNoCopy(withStatus.Object, "metadata", "annotations", kinds.AnnotationStalled)
		patch := map[string]any{"metadata": map[string]any{"resourceVersion": x.ResourceVersion, "annotations": map[string]any{kinds.AnnotationStalled: cause}}}
		reply, err = e.Hub.Patch(ctx, x.Type.Resource, x.Namespace, x.Name, types.MergePatchType, patch)
	}
	if k := e.kind(kube.KindOf(x.Ref)); err == nil && k != nil && k.Type == x.Type {
		next, err := k.Convert(reply)
		if err == nil {
			next.Inherit(x)
			k.NoteAs(reply, next)
		}
		return err
	}
	return err
}

func (e *Engine) setFinalizer(ctx context.Context, x *plan.Object, present bool) error {
	finalizers := slices.DeleteFunc(slices.Clone(x.Finalizers), func(f string) bool { return f == v1alpha1.Finalizer })
	if present {
		finalizers = append(finalizers, v1alpha1.Finalizer)
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": x.ResourceVersion, "finalizers": finalizers}}
	if _, err := e.Hub.Patch(ctx, x.Type.Resource, x.Namespace, x.Name, types.MergePatchType, patch); present || !apierrors.IsNotFound(err) {
		return err
	}
	return nil
}

// reference names the hub's object in an event.
func (e *Engine) reference(s *plan.Snapshot) *corev1.ObjectReference {
	about := &corev1.ObjectReference{Kind: s.Ref.Kind, Namespace: s.Ref.Namespace, Name: s.Ref.Name}
	if s.Type != nil {
		about.APIVersion = s.Type.Resource.GroupVersion().String()
	}
	if x := s.Entries[s.Ref].Object; x != nil {
		about.UID = x.UID
	}
	for _, cache := range e.policies {
		if p := cache.Get(s.Ref.Namespace, s.Ref.Name); p != nil && cache.Query.Resource.Has(s.Ref) {
			about.APIVersion, about.UID = v1alpha1.GroupVersion.String(), p.UID
		}
	}
	return about
}
