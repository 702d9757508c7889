package engine

import (
	"context"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// reportDelay gathers the members' reports on an object into one turn.
const reportDelay = 25 * time.Millisecond

// object is what the engine remembers of one object. None of it is needed after a restart.
type object struct {
	// The engine's lock guards these three.
	priority queue.Priority
	matched  []policyKey
	// policies are those that the last turn used, to tell which changes of a cluster concern it.
	policies []policyKey

	// The rest belongs to the worker that has the object.
	renderings renderings
	pace       pace
	wanted     []string // members whose link has a Want
	waitSince  time.Time
	failures   int
	// invalidSince is when planning began to fail.
	invalidSince time.Time
	// deletion is the intent seen on the hub object, in case its finalizer is forced off.
	deletion *v1alpha1.DistributionSpec
	// finalized is the object whose finalizer has been removed, which the watch may still show.
	finalized types.UID
	// dropped are records that have been deleted, which the watch may still show.
	dropped []types.UID
}

// touch queues an object because something that decides its copies has changed.
func (e *Engine) touch(ref objectRef, p queue.Priority) {
	e.mu.Lock()
	o := e.objectLocked(ref)
	o.priority = max(o.priority, p)
	e.dirty[ref]++
	e.mu.Unlock()
	e.queue.Add(ref, p)
}

func (e *Engine) objectLocked(ref objectRef) *object {
	o := e.objects[ref.Namespace][ref]
	if o == nil {
		if e.objects[ref.Namespace] == nil {
			e.objects[ref.Namespace] = map[objectRef]*object{}
		}
		o = &object{}
		e.objects[ref.Namespace][ref] = o
	}
	return o
}

// refs returns the objects in a namespace or, with "", all objects.
func (e *Engine) refs(namespace string) []objectRef {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if namespace != "" {
		return slices.Collect(maps.Keys(e.objects[namespace]))
	}
	var refs []objectRef
	for _, objects := range e.objects {
		refs = slices.AppendSeq(refs, maps.Keys(objects))
	}
	return refs
}

// touchAll touches the objects that refs returns.
func (e *Engine) touchAll(namespace string) {
	for _, ref := range e.refs(namespace) {
		e.touch(ref, queue.Bulk)
	}
}

// touchMatching touches those of refs' objects that match, with their dependents.
func (e *Engine) touchMatching(namespace string, match func(*plan.Source) bool) {
	for _, ref := range e.refs(namespace) {
		if s := e.Source(ref); s != nil && match(s) {
			e.touchWithDependents(ref, queue.Bulk)
		}
	}
}

// touchWithDependents also touches a Namespace's contents, or the staged workloads whose revisions include the object.
func (e *Engine) touchWithDependents(ref objectRef, p queue.Priority) {
	e.touch(ref, p)
	if wire.Namespaces.Has(ref) {
		e.touchAll(ref.Name)
		return
	}
	for _, r := range e.Referrers(ref) {
		if r.Spec.Rollout != nil {
			e.touch(r.Spec.Object, p)
		}
	}
}

// busy reports whether any edit has yet to reach an object that it concerns.
func (e *Engine) busy() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return len(e.dirty) > 0
}

func (e *Engine) isDirty(ref objectRef) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.dirty[ref] > 0
}

func (e *Engine) kind(gk schema.GroupKind) *kind {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.kinds[gk]
}

// currentWorld returns the clusters and policies, indexed anew if any has changed.
func (e *Engine) currentWorld() *plan.World {
	e.worldMu.Lock()
	defer e.worldMu.Unlock()
	if e.world == nil {
		var placements []*policy.Placement
		var overrides []*policy.Override
		for _, mirror := range e.policies {
			for _, p := range mirror.All() {
				if p.placement != nil {
					placements = append(placements, p.placement)
				} else {
					overrides = append(overrides, p.override)
				}
			}
		}
		e.world = plan.NewWorld(e.settings, slices.Collect(maps.Values(e.clusters.All())), placements, overrides)
	}
	return e.world
}

func (e *Engine) worldChanged() {
	e.worldMu.Lock()
	defer e.worldMu.Unlock()
	e.world = nil
}

// Source returns the hub's object, or nil.
func (e *Engine) Source(ref objectRef) *plan.Source {
	if k := e.kind(wire.KindOf(ref)); k != nil {
		return k.Get(ref.Namespace, ref.Name)
	}
	return nil
}

// Record returns an object's Distribution, or nil.
func (e *Engine) Record(ref objectRef) *v1alpha1.Distribution {
	return e.recordsIn(ref.Namespace).Get(ref.Namespace, record.Name(ref))
}

func (e *Engine) tombstone(ref objectRef) *v1alpha1.Distribution {
	return e.clusterRecords.Get("", record.TombstoneName(ref))
}

func (e *Engine) recordsIn(namespace string) *wire.Mirror[v1alpha1.Distribution] {
	if namespace == "" {
		return &e.clusterRecords
	}
	return &e.records
}

func (e *Engine) allRecords(yield func(*v1alpha1.Distribution) bool) {
	for _, mirror := range []*wire.Mirror[v1alpha1.Distribution]{&e.records, &e.clusterRecords} {
		for _, r := range mirror.All() {
			if !yield(r) {
				return
			}
		}
	}
}

// Referrers returns the records that refer to an object, sorted.
func (e *Engine) Referrers(ref objectRef) []*v1alpha1.Distribution {
	e.mu.RLock()
	refs := e.referrers[ref].UnsortedList()
	e.mu.RUnlock()
	slices.SortFunc(refs, record.Compare)
	var records []*v1alpha1.Distribution
	for _, referrer := range refs {
		if r := e.Record(referrer); r != nil {
			records = append(records, r)
		}
	}
	return records
}

// Revision returns a stored revision.
func (e *Engine) Revision(ctx context.Context, id string) (*revision.Revision, error) {
	return e.revisions.Get(ctx, id)
}

// Reported queues an object, and the rollouts that wait for it, after a member's report.
func (e *Engine) Reported(ref objectRef) {
	e.queue.AddAfter(ref, reportDelay)
	if wire.ConfigMaps.Has(ref) || wire.Secrets.Has(ref) {
		for _, r := range e.Referrers(ref) {
			if r.Spec.Rollout != nil {
				e.queue.AddAfter(r.Spec.Object, reportDelay)
			}
		}
	}
}

// Claims reports whether the hub has a record of the object in that member, or may be about to.
func (e *Engine) Claims(ref objectRef, member string) bool {
	k := e.kind(wire.KindOf(ref))
	if k != nil && !k.Enabled(e.settings) {
		return false
	}
	if r := e.tombstone(ref); r != nil && record.Lists(&r.Spec, member) {
		return true
	}
	if r := e.Record(ref); r != nil {
		return record.Lists(&r.Spec, member) || e.isDirty(ref)
	}
	if k == nil {
		return false
	}
	s := k.Get(ref.Namespace, ref.Name)
	return k.Err() != nil || s != nil && s.Held()
}

// Syncs is false for a kind that has been turned off.
func (e *Engine) Syncs(gk schema.GroupKind) bool {
	k := e.kind(gk)
	return k == nil || k.Enabled(e.settings)
}
