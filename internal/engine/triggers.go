package engine

import (
	"cmp"
	"maps"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// This file queues an object whenever something in its snapshot has changed.

const (
	// resultDelay gathers the members' results for an object into one step.
	resultDelay = 25 * time.Millisecond
	// contentsDelay does the same for the contents of a container, whose step reads them all.
	contentsDelay = 100 * time.Millisecond
)

// enqueue queues an object because something that decides its copies has changed.
func (e *Engine) enqueue(ref objectRef, p queue.Priority) {
	e.mu.Lock()
	o := e.objectLocked(ref)
	o.priority = max(o.priority, p)
	e.dirty[ref]++
	e.mu.Unlock()
	e.queue.Add(ref, p)
}

// requeue queues objects with the priority that they had. The urgent ones go first, since the workers begin at once.
func (e *Engine) requeue(refs ...objectRef) {
	var byPriority [queue.Fresh + 1][]objectRef
	for _, ref := range refs {
		r, _ := e.index.Get(ref)
		priority := e.priorityOf(ref, plan.Entry{Object: e.Object(ref), Record: r})
		byPriority[priority] = append(byPriority[priority], ref)
	}
	for priority, refs := range slices.Backward(byPriority[:]) {
		for _, ref := range refs {
			e.queue.Add(ref, queue.Priority(priority))
		}
	}
}

// priorityOf says how urgent an object is. A change that was made before the hub had listed its objects is as fresh as one made since.
func (e *Engine) priorityOf(ref objectRef, own plan.Entry) queue.Priority {
	if x := own.Object; x != nil && x.Synced && (own.Record == nil || x.Generation > own.Record.Status.ObjectGeneration) {
		return queue.Fresh
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	return e.objectLocked(ref).priority
}

func (e *Engine) objectLocked(ref objectRef) *object {
	if e.objects[ref.Namespace] == nil {
		e.objects[ref.Namespace] = map[objectRef]*object{}
	}
	if e.objects[ref.Namespace][ref] == nil {
		e.objects[ref.Namespace][ref] = &object{}
	}
	return e.objects[ref.Namespace][ref]
}

// Refs returns the objects in a namespace or, with "", all objects.
func (e *Engine) Refs(namespace string) (refs []objectRef) {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if namespace != "" {
		return slices.Collect(maps.Keys(e.objects[namespace]))
	}
	for _, objects := range e.objects {
		refs = slices.AppendSeq(refs, maps.Keys(objects))
	}
	return refs
}

// enqueueAll queues those of Refs' objects that pick accepts, or with nil all of them.
func (e *Engine) enqueueAll(namespace string, pick func(objectRef) bool) {
	for _, ref := range e.Refs(namespace) {
		if pick == nil || pick(ref) {
			e.enqueue(ref, queue.Bulk)
		}
	}
}

// enqueueMatching queues those of Refs' objects that match, with their dependents.
func (e *Engine) enqueueMatching(namespace string, match func(*plan.Object) bool) {
	for _, ref := range e.Refs(namespace) {
		if x := e.Object(ref); x != nil && match(x) {
			e.enqueueWithDependents(ref, queue.Bulk)
		}
	}
}

// enqueueWithDependents also queues a Namespace's contents, or the workloads that refer to the object.
func (e *Engine) enqueueWithDependents(ref objectRef, p queue.Priority) {
	if e.enqueue(ref, p); kube.Namespaces.Has(ref) {
		e.enqueueAll(ref.Name, nil)
	}
	for _, user := range e.users(ref) {
		if e.staged(user) {
			e.enqueue(user, p)
		} else {
			e.queue.Add(user, queue.Background)
		}
	}
}

// users returns the workloads that refer to an object.
func (e *Engine) users(ref objectRef) []objectRef {
	if kinds.Of(ref).Container || record.IsRelease(ref) {
		return nil
	}
	return e.index.Dependents(ref)
}

func (e *Engine) staged(ref objectRef) bool {
	r, _ := e.index.Get(ref)
	return r != nil && r.Spec.Rollout != nil || len(e.releasesOf(ref)) > 0
}

// releasesOf returns the placements with whose release an object or its tombstone moves.
func (e *Engine) releasesOf(ref objectRef) (placements []objectRef) {
	r, tombstone := e.index.Get(ref)
	for _, r := range []*v1alpha1.Distribution{r, tombstone} {
		if r != nil && r.Spec.Part != nil {
			placements = append(placements, r.Spec.Part.Of)
		}
	}
	return placements
}

// enqueueRelease gathers what happens to a release's objects into one step, which reads them all.
func (e *Engine) enqueueRelease(placement objectRef) {
	e.queue.AddAfter(placement, resultDelay+time.Duration(e.index.Size(placement))*time.Millisecond/2)
}

// removing reports whether any copy of an object is on its way out, and may be waiting for others to go first.
func (e *Engine) removing(ref objectRef) bool {
	r, tombstone := e.index.Get(ref)
	return tombstone != nil || r != nil && len(r.Spec.Removing) > 0 || e.Object(ref).Deleting()
}

func (e *Engine) unready(ref objectRef) bool {
	r, _ := e.index.Get(ref)
	return r != nil && !meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionReady)
}

// busy reports whether any edit has yet to reach an object that it concerns.
func (e *Engine) busy() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.dirty) > 0
}

func (e *Engine) objectChanged(ref objectRef, before, after *plan.Object, priority queue.Priority) {
	if before != nil && after != nil && before.UID == after.UID && after.Generation > 0 && before.Generation == after.Generation &&
		!after.Deleting() && maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations) {
		// Only its status has.
		e.queue.Add(ref, queue.Background)
		return
	}
	synced := after != nil && after.Synced
	if synced && priority == queue.Fresh {
		e.edits.Note(ref, e.Runner.Now())
	}
	e.indexName(ref, synced)
	e.enqueueBudgets(ref)
	e.enqueueTakers(ref)
	e.indexAutoscaler(ref, before.Scales(), after.Scales())
	e.enqueueWithDependents(ref, priority)
	if r, _ := e.index.Get(ref); r != nil {
		for _, needed := range record.References(&r.Spec) {
			if e.removing(needed) {
				e.queue.Add(needed, queue.Bulk)
			}
		}
	}
}

// enqueueBudgets queues the disruption budgets that may select an object's pods.
func (e *Engine) enqueueBudgets(ref objectRef) {
	if kinds.Of(ref).HasPods() {
		for _, budget := range e.Find(ref.Namespace, func(gk schema.GroupKind) bool { return kinds.For(gk).Budget }) {
			e.queue.AddAfter(budget, contentsDelay)
		}
	}
}

// enqueueTakers queues the objects to which an override may give the keys of this one.
func (e *Engine) enqueueTakers(source objectRef) {
	if !kinds.Of(source).Staged {
		return
	}
	for _, o := range e.currentWorld().Takers(source) {
		e.enqueueMatching(source.Namespace, func(x *plan.Object) bool { return x.Ref.Kind == source.Kind && o.Matches(x.Subject()) })
	}
}

// indexAutoscaler notes which workload an autoscaler scales, and has that planned again.
func (e *Engine) indexAutoscaler(ref objectRef, before, after *plan.Scales) {
	if before == nil && after == nil {
		return
	}
	e.mu.Lock()
	if before != nil && e.autoscalers[before.Target].Delete(ref).Len() == 0 {
		delete(e.autoscalers, before.Target)
	}
	if after != nil {
		e.autoscalers[after.Target] = sets.New(ref).Union(e.autoscalers[after.Target])
	}
	e.mu.Unlock()
	e.enqueueScaled(before)
	e.enqueueScaled(after)
}

func (e *Engine) enqueueScaled(scales *plan.Scales) {
	if scales != nil && e.Object(scales.Target) != nil {
		e.enqueue(scales.Target, queue.Fresh)
	}
}

func (e *Engine) recordChanged(name types.NamespacedName, before, after *v1alpha1.Distribution) {
	e.index.Replace(before, after)
	was, is := ptr.Deref(before, v1alpha1.Distribution{}), ptr.Deref(after, v1alpha1.Distribution{})
	ref := cmp.Or(after, before).Spec.Object
	switch {
	case after == nil || e.recordsIn(name.Namespace).Err() != nil:
		e.enqueue(ref, queue.Bulk)
	case !maps.Equal(was.Annotations, is.Annotations):
		e.enqueue(ref, queue.Fresh)
	default:
		e.queue.AddAfter(ref, resultDelay)
	}
	if after == nil && record.IsRelease(ref) {
		for _, part := range e.index.Dependents(ref) {
			e.enqueue(part, queue.Bulk)
		}
	}
	if was.Spec.Part != nil {
		// The object may have left it.
		e.enqueueRelease(was.Spec.Part.Of)
	}
	if !record.SameSpec(was.Spec, is.Spec) {
		e.decisionChanged(ref, &was.Spec, &is.Spec)
	}
	for _, needed := range sets.New(slices.Concat(record.References(&was.Spec), record.References(&is.Spec))...).UnsortedList() {
		if e.concerns(needed, &was.Spec, &is.Spec) {
			e.enqueue(needed, queue.Fresh)
		}
	}
}

// decisionChanged queues the objects whose own decisions go by a record's spec, other than those that it refers to.
func (e *Engine) decisionChanged(ref objectRef, was, is *v1alpha1.DistributionSpec) {
	if was.UID != is.UID || was.Placement != is.Placement || was.Deleted != is.Deleted || !slices.Equal(record.Chosen(was), record.Chosen(is)) {
		if kube.Namespaces.Has(ref) {
			e.enqueueAll(ref.Name, nil)
		} else if kube.CRDs.Has(ref) {
			e.enqueueAll("", func(other objectRef) bool { return other.Group == kinds.DefinedGroup(ref.Name) })
		} else if ref.Namespace != "" && kinds.Limits(kube.KindOf(ref)) {
			e.enqueueAll(ref.Namespace, e.unready)
		}
	}
	for _, user := range e.users(ref) {
		e.queue.AddAfter(user, resultDelay)
	}
	e.enqueueScaled(e.Object(ref).Scales())
	e.enqueueBudgets(ref)

	containers := []objectRef{kube.Namespaces.Ref("", ref.Namespace)}
	if t := e.Type(kube.KindOf(ref)); t != nil {
		containers = append(containers, kube.CRDs.Ref("", t.CRD))
	} else {
		// The CRD has left the hub, and its name with it.
		containers = append(containers, slices.DeleteFunc(e.Refs(""), func(other objectRef) bool { return !kube.CRDs.Has(other) })...)
	}
	for _, container := range containers {
		if e.removing(container) {
			e.queue.AddAfter(container, contentsDelay)
		}
	}
}

// concerns reports whether the change of a workload's record matters to something that it refers to.
// One ConfigMap that a thousand workloads share is not planned again for each of them.
func (e *Engine) concerns(needed objectRef, was, is *v1alpha1.DistributionSpec) bool {
	r, _ := e.index.Get(needed)
	switch x := e.Object(needed); {
	case r != nil && len(r.Spec.Orphans) > 0:
		return true
	case reflect.DeepEqual(was, is) || r == nil && (x == nil || !x.Synced) && !e.removing(needed):
		return false
	}
	plain := was.UID == "" && is.Rollout == nil && is.Part == nil && is.Hold == nil && len(is.Removing) == 0
	return !plain || r == nil || slices.ContainsFunc(is.Clusters, func(a v1alpha1.Assignment) bool { return record.Assignment(&r.Spec, a.Name) == nil })
}
