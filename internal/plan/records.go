package plan

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

// writeRecord has the record stored if it differs, with events for what has changed in it, and reports whether it does.
func (p *planner) writeRecord(spec v1alpha1.DistributionSpec, status v1alpha1.DistributionStatus) bool {
	if p.plan.Record = replace(p.record, p.Ref.Namespace, record.Name(p.Ref), withoutView(spec), status); p.plan.Record != nil {
		p.announce(p.previous, p.plan.Record)
	}
	return p.plan.Record != nil
}

// replace returns the record to store in place of old, which may be nil; or nil if they would not differ.
// It keeps old's resource version, so the write fails if anyone has written since. That also stops a deposed leader.
func replace(old *v1alpha1.Distribution, namespace, name string, spec v1alpha1.DistributionSpec, status v1alpha1.DistributionStatus) *v1alpha1.Distribution {
	if old != nil && record.SameSpec(spec, old.Spec) && equality.Semantic.DeepEqual(status, old.Status) {
		return nil
	}
	next := &v1alpha1.Distribution{
		TypeMeta:   metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: record.Resource(namespace).Kind},
		ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name},
		Spec:       spec, Status: status,
	}
	if old != nil {
		next.ObjectMeta = old.ObjectMeta
		if next.Annotations = maps.Clone(old.Annotations); old.Spec.UID != spec.UID {
			next.Annotations = nil
		} else if spec.Hold == nil {
			delete(next.Annotations, hubapi.AnnotationApprove)
		}
	}
	// Nobody shares this object, so the server is spared tracking its fields.
	next.ManagedFields = []metav1.ManagedFieldsEntry{{}}
	next.Status.Conditions = slices.Clone(status.Conditions)
	for i := range next.Status.Conditions {
		next.Status.Conditions[i].ObservedGeneration = next.Generation + 1
	}
	return next
}

func (p *planner) event(kind, reason, message string) {
	p.plan.Events = append(p.plan.Events, Event{kind, reason, hubapi.Truncate(message, MaxMessage)})
}

// announce adds events for what a user would want to know of a record's change.
func (p *planner) announce(before, after *v1alpha1.Distribution) {
	p.announceEarlierValues(before, after)
	var delivered []string
	warnings, complete := 0, true
	for _, c := range after.Status.Copies {
		was := record.Copy(&before.Status, c.Cluster)
		complete = complete && c.State != v1alpha1.CopyPending
		if severity(c.State) > 1 && (was.State != c.State || was.Message != c.Message) && warnings < 3 {
			warnings++
			p.event(corev1.EventTypeWarning, string(c.State), c.Cluster+": "+c.Message)
		}
		if healthy(c.State) {
			delivered = append(delivered, c.Cluster)
		}
	}

	ready := func(r *v1alpha1.Distribution) metav1.Condition {
		return ptr.Deref(meta.FindStatusCondition(r.Status.Conditions, v1alpha1.ConditionReady), metav1.Condition{})
	}
	switch is := ready(after); {
	case is.Reason == ready(before).Reason:
	case after.Spec.Part != nil && (is.Reason == reasonReady || is.Reason == "RolloutFailed"):
		// The placement has that event, once for all of its objects.
	case is.Reason == reasonReady && after.Spec.Unit != nil:
		p.event(corev1.EventTypeNormal, "Released", is.Message)
	case is.Reason == reasonReady && complete:
		p.event(corev1.EventTypeNormal, "Synced", "ready in "+strings.Join(delivered, ", "))
	case slices.Contains([]string{"Held", "Invalid", "Unplaced", "NoClusters", "RolloutFailed"}, is.Reason):
		p.event(corev1.EventTypeWarning, is.Reason, is.Message)
	}
	if is, was := after.Spec.Rollout, before.Spec.Rollout; is != nil && is.Stage != "" && !rollout.Failed(is) &&
		(was == nil || was.Stage != is.Stage || was.Revision != is.Revision) {
		p.event(corev1.EventTypeNormal, "RolloutStage", fmt.Sprintf("revision %s has entered stage %s", rollout.Short(is.Revision), is.Stage))
	}
}
