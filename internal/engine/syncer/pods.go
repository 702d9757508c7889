package syncer

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// This file reads the pods of copies that are not healthy. They are read now and then, never watched or kept.

var events = kube.NewResource("", "v1", "events", "Event", true)

const (
	// The looks at an unhealthy copy's pods begin after firstLook, and grow apart up to lastLook.
	firstLook = time.Second
	lastLook  = 30 * time.Second
	// looksPerSecond bounds them for one object, so they begin later in a large fleet.
	looksPerSecond = 125
	maxCause       = 400
)

// diagnosis is what is known of one spell in which a copy is not healthy.
type diagnosis struct {
	since, next time.Time
	cause       string
}

// withCause adds to the result of a copy that is written and not healthy the reason that its pods give.
func (t *task) withCause(ctx context.Context, result plan.Result) plan.Result {
	d, o, observed := &t.diagnosis, result.Observed, t.copyOf(t.ref)
	if !result.Written || observed == nil || !t.kind.AwaitsPods(o) {
		*d = diagnosis{}
		return result
	}
	if !t.now.Before(d.next) {
		if d.since.IsZero() {
			d.since = t.now
		} else if t.syncer.Backlog() <= maxWorkers { // deliveries come first
			d.cause = hubapi.Truncate(t.findCause(ctx, observed.UID, o), maxCause)
		}
		d.next = t.now.Add(min(max(t.now.Sub(d.since), firstLook*time.Duration(max(t.syncer.Members()/looksPerSecond, 1))), lastLook))
	}
	if t.syncer.queue.AddAfter(t.ref, d.next.Sub(t.now)); d.cause == "" {
		return result
	}
	explained := *o
	explained.Message += "; " + d.cause
	result.Observed, result.Message = &explained, result.Message+"; "+d.cause
	return result
}

func (t *task) findCause(ctx context.Context, uid types.UID, o *kinds.Observation) string {
	q := kube.Query{Resource: pods, Namespace: t.ref.Namespace}
	if q.LabelSelector, q.FieldSelector = t.kind.OwnPods(&unstructured.Unstructured{Object: t.desired.Copy.Object()}); q.LabelSelector+q.FieldSelector == "" {
		return ""
	}
	found, err := kube.ListAs[corev1.Pod](ctx, t.Client, q)
	if err != nil {
		return t.diagnosis.cause
	}
	// The newest pods are of the revision that is on its way.
	found = slices.DeleteFunc(found, func(pod *corev1.Pod) bool { return pod.DeletionTimestamp != nil })
	slices.SortStableFunc(found, func(a, b *corev1.Pod) int { return b.CreationTimestamp.Compare(a.CreationTimestamp.Time) })
	for _, pod := range found {
		if cause := kinds.PodTrouble(pod); cause != "" {
			return "pod " + pod.Name + ": " + cause
		}
	}
	// A volume that cannot be mounted, and a pod that was refused, show in events alone.
	if i := slices.IndexFunc(found, func(pod *corev1.Pod) bool { return pod.Status.Phase == corev1.PodPending }); i >= 0 {
		if cause := t.latestEvent(ctx, found[i].UID, "FailedMount", "FailedAttachVolume", "FailedCreatePodSandBox"); cause != "" {
			return "pod " + found[i].Name + ": " + cause
		}
	} else if int32(len(found)) < o.WantedPods() {
		return t.latestEvent(ctx, uid, "FailedCreate")
	}
	return ""
}

// latestEvent returns the message of an object's latest warning with one of these reasons.
func (t *task) latestEvent(ctx context.Context, about types.UID, reasons ...string) (message string) {
	selector := fields.AndSelectors(fields.OneTermEqualSelector("involvedObject.uid", string(about)), fields.OneTermEqualSelector("type", corev1.EventTypeWarning))
	// They only add to a message, so a failed list is as good as an empty one.
	found, _ := kube.ListAs[corev1.Event](ctx, t.Client, kube.Query{Resource: events, Namespace: t.ref.Namespace, FieldSelector: selector.String()})
	var latest time.Time
	for _, e := range found {
		if slices.Contains(reasons, e.Reason) && !e.LastTimestamp.Time.Before(latest) {
			latest, message = e.LastTimestamp.Time, e.Message
		}
	}
	return message
}
