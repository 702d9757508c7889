package engine

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// writeRecord stores the object's Distribution, and announces what has changed in it.
func (t *turn) writeRecord(ctx context.Context, spec v1alpha1.DistributionSpec, status v1alpha1.DistributionStatus) error {
	stored, err := t.store(ctx, t.record, t.ref.Namespace, record.Name(t.ref), spec, status)
	if err != nil {
		return err
	}
	before := t.record
	if before == nil || before.Spec.UID != spec.UID {
		before = &v1alpha1.Distribution{}
	}
	t.record = stored
	t.announce(before, stored)
	return nil
}

// store replaces old, or creates a record if that is nil. The write fails if
// anyone has written since old was read, which also stops a deposed leader.
func (t *turn) store(ctx context.Context, old *v1alpha1.Distribution, namespace, name string,
	spec v1alpha1.DistributionSpec, status v1alpha1.DistributionStatus) (*v1alpha1.Distribution, error) {
	resource := record.Resource(namespace)
	next := &v1alpha1.Distribution{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: resource.Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       spec, Status: status,
	}
	if old != nil {
		next.ObjectMeta = old.ObjectMeta
		next.Annotations = maps.Clone(old.Annotations)
		if old.Spec.UID != spec.UID {
			next.Annotations = nil
		} else if spec.Hold == nil {
			delete(next.Annotations, api.AnnotationApprove)
		}
	}
	// Nobody shares this object, so the server is spared tracking its fields.
	next.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	next.Status.Conditions = slices.Clone(status.Conditions)
	for i := range next.Status.Conditions {
		next.Status.Conditions[i].ObservedGeneration = next.Generation + 1
	}

	var reply *wire.Object
	var err error
	if old == nil {
		reply, err = t.hub.Create(ctx, resource, namespace, next)
	} else {
		reply, err = t.hub.Update(ctx, resource, namespace, name, next)
	}
	if err != nil {
		return nil, fmt.Errorf("writing its %s: %w", resource.Kind, err)
	}
	stored, err := decodeLean[v1alpha1.Distribution](reply)
	if err == nil {
		t.recordsIn(namespace).NoteAs(reply, stored)
	}
	return stored, err
}

// dropRecord deletes a record or a tombstone, if r is not nil.
func (t *turn) dropRecord(ctx context.Context, r *v1alpha1.Distribution) error {
	if r == nil {
		return nil
	}
	if err := t.hub.Delete(ctx, record.Resource(r.Namespace), r.Namespace, r.Name, r.UID); err != nil {
		return fmt.Errorf("deleting its record: %w", err)
	}
	t.object.dropped = append(t.object.dropped[max(len(t.object.dropped)-1, 0):], r.UID)
	t.record, t.tomb = t.undropped(t.record), t.undropped(t.tomb)
	return nil
}

// setFinalizer adds or removes Flotilla's finalizer. Admission adds it to nearly every object.
func (t *turn) setFinalizer(ctx context.Context, hold bool) error {
	finalizers := slices.DeleteFunc(slices.Clone(t.source.Finalizers), func(f string) bool { return f == v1alpha1.Finalizer })
	if hold {
		finalizers = append(finalizers, v1alpha1.Finalizer)
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": t.source.ResourceVersion, "finalizers": finalizers}}
	if _, err := t.hub.Patch(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name, types.MergePatchType, patch); err != nil {
		return fmt.Errorf("changing its finalizer: %w", err)
	}
	if hold {
		t.touch(t.ref, t.priority)
	}
	return nil
}

// announce records events for what a user would want to know of a record's change.
func (t *turn) announce(before, after *v1alpha1.Distribution) {
	var delivered []string
	warnings, complete := 0, true
	for _, c := range after.Status.Copies {
		was := record.Copy(&before.Status, c.Cluster)
		complete = complete && c.State != v1alpha1.CopyPending
		if severity(c.State) > 1 && (was.State != c.State || was.Message != c.Message) && warnings < 3 {
			warnings++
			t.event(corev1.EventTypeWarning, string(c.State), c.Cluster+": "+c.Message)
		}
		if settledWell(c.State) {
			delivered = append(delivered, c.Cluster)
		}
	}

	reason := func(r *v1alpha1.Distribution) (string, string) {
		if ready := meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
			return ready.Reason, ready.Message
		}
		return "", ""
	}
	was, _ := reason(before)
	switch is, message := reason(after); {
	case is == was:
	case is == reasonReady && complete:
		t.event(corev1.EventTypeNormal, "Synced", "ready in "+strings.Join(delivered, ", "))
	case slices.Contains([]string{"Held", "Invalid", "Unplaced", "NoClusters", "RolloutFailed"}, is):
		t.event(corev1.EventTypeWarning, is, message)
	}
	if is, was := after.Spec.Rollout, before.Spec.Rollout; is != nil && is.Stage != "" && !rollout.Failed(is) &&
		(was == nil || was.Stage != is.Stage || was.Revision != is.Revision) {
		t.event(corev1.EventTypeNormal, "RolloutStage", fmt.Sprintf("revision %s has entered stage %s", rollout.Short(is.Revision), is.Stage))
	}
}

// noteKept tells that a Namespace or CRD stays in a member, where it is a stray from now on.
func (t *turn) noteKept(removal target) {
	if removal.report.State == v1alpha1.CopyKept {
		t.event(corev1.EventTypeWarning, string(v1alpha1.CopyKept), removal.member+": "+removal.report.Message)
	}
}
