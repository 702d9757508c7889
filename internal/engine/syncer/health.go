package syncer

import (
	"cmp"
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

var (
	pods           = kube.NewResource("", "v1", "pods", "Pod", true)
	storageClasses = kube.NewResource(storagev1.GroupName, "v1", "storageclasses", "StorageClass", false)
)

func describe(result plan.Result, observed *Observed) plan.Result {
	result.Observed, result.Hash = nil, ""
	if observed != nil {
		result.Observed, result.Hash = observed.observation, observed.Hash
	}
	return result
}

// health reports on a copy that is as it should be.
func (t *task) health(ctx context.Context, observed *Observed) plan.Result {
	result := describe(plan.Result{State: v1alpha1.CopyReady, Written: true}, observed)
	if err := t.checkDropped(ctx, observed); err != nil {
		t.backOff(lastRetry)
		return describe(plan.Result{State: v1alpha1.CopyFailed, Message: "reading the copy: " + err.Error()}, observed)
	}
	if t.dropped != "" {
		result.State, result.Message, result.Terminal = v1alpha1.CopyFailed, t.dropped, true
		return result
	}
	result.Observed = t.awaitOperator(observed)
	if o := result.Observed; o != nil && o.Health != kinds.Healthy {
		result.State, result.Message = v1alpha1.CopyProgressing, o.Message
		if o.Health == kinds.Failed {
			result.State, result.Terminal = v1alpha1.CopyUnhealthy, true
		}
		if o.UnboundClass != "" && t.bindsOnFirstUse(ctx, o.UnboundClass) {
			result.Idle, result.Message = true, "the claim waits for its first consumer"
		}
		if t.desired.Pods != "" {
			result.Unschedulable = t.unschedulable(ctx)
		}
	}
	return result
}

// undatedStatus is the status that a copy had when it was first seen at a generation.
type undatedStatus struct {
	generation int64
	status     string
	// written is zero unless this syncer's write made that generation.
	written time.Time
}

// awaitOperator returns the copy's observation, or Progressing while its operator may be about to change that.
func (t *task) awaitOperator(observed *Observed) *kinds.Observation {
	o := observed.observation
	var until time.Time
	var message string
	switch {
	case o == nil:
	case o.Silent:
		// The member's clock outlasts a restart, and ours bounds one that runs ahead.
		t.silentSince = cmp.Or(t.silentSince, t.now)
		until, message = time.Unix(min(observed.created, t.silentSince.Unix()), 0).Add(kinds.FirstStatusWait), "it has no status yet"
	case o.Undated != 0:
		if t.undated == nil || t.undated.generation != o.Undated {
			if t.undated = (&undatedStatus{generation: o.Undated, status: o.Carried}); !t.before.Written && o.Undated > 1 {
				t.undated.written = t.wrote
			}
		}
		if o.Carried == t.undated.status {
			until, message = t.undated.written.Add(kinds.ReactionWait), "its status is from before the latest change"
		}
	}
	if !t.now.Before(until) || o.Health == kinds.Progressing {
		return o
	}
	t.syncer.queue.AddAfter(t.ref, until.Sub(t.now))
	waiting := *o
	waiting.Health, waiting.Message = kinds.Progressing, message
	return &waiting
}

func (t *task) bindsOnFirstUse(ctx context.Context, name string) bool {
	class, err := kube.GetAs[storagev1.StorageClass](ctx, t.Client, storageClasses, "", name)
	if err != nil || class == nil {
		// Classes are not watched, and this one may be on its way.
		t.syncer.queue.AddAfter(t.ref, kube.Backoff(t.classLookups, recheck))
		t.classLookups++
	}
	return class != nil && ptr.Deref(class.VolumeBindingMode, "") == storagev1.VolumeBindingWaitForFirstConsumer
}

// checkDropped finds out whether the member has stored all of a copy whose write this process has not seen.
// Neither the hash nor managedFields show that.
func (t *task) checkDropped(ctx context.Context, observed *Observed) error {
	if t.trusted {
		t.checked, t.trusted = checked{observed.UID, observed.Hash}, false
	}
	if t.checked == (checked{observed.UID, observed.Hash}) || observed.Hash != t.desired.Hash {
		return nil
	}
	live, err := t.Client.Get(ctx, t.desired.Copy.Resource, t.ref.Namespace, t.ref.Name)
	if err == nil && (live == nil || live.Annotations[v1alpha1.AnnotationHash] != observed.Hash) {
		t.doubtful, err = true, errors.New("it has just changed")
	}
	if err != nil {
		return err
	}
	whole, err := live.Unstructured(t.desired.Copy.Resource)
	if err == nil {
		t.noteDropped(observed, whole)
	}
	return err
}

func (t *task) noteDropped(observed *Observed, stored *unstructured.Unstructured) {
	t.checked, t.dropped = checked{observed.UID, observed.Hash}, t.toWrite().Dropped(stored.Object)
}

// unschedulable counts the copy's pods that have found no node for too long. Pods are read now and then, never watched.
func (t *task) unschedulable(ctx context.Context) int32 {
	interval := max(t.syncer.UnschedulableAfter/4, time.Second)
	t.syncer.queue.AddAfter(t.ref, interval)
	if t.podsChecked.IsZero() {
		t.podsChecked = t.now
	}
	if t.now.Sub(t.podsChecked) < interval/2 {
		return t.before.Unschedulable
	}
	t.podsChecked = t.now
	pending, err := kube.ListAs[corev1.Pod](ctx, t.Client,
		kube.Query{Resource: pods, Namespace: t.ref.Namespace, LabelSelector: t.desired.Pods, FieldSelector: "status.phase=Pending"})
	if err != nil {
		return t.before.Unschedulable
	}
	return t.stranded(ctx, pending)
}
