package plan

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/revision"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
	"github.com/flotilla-k8s/flotilla/internal/plan/schedule"
)

// This file is a deleted object's side of a release. Its tombstone is the intent to delete, as for any other object,
// and the release only delays that. Former has the members that the object belongs in, for as long as their release has it.

// lastingAnnotations returns those that still matter to a copy once x has been deleted. A revision does not have them.
func (x *Object) lastingAnnotations() (kept map[string]string) {
	for _, key := range []string{v1alpha1.AnnotationClusters, policy.AnnotationV1Selector, v1alpha1.AnnotationCede} {
		if value, ok := x.Annotations[key]; ok {
			kept = labels.Merge(kept, labels.Set{key: value})
		}
	}
	return kept
}

// writtenReplicas returns the number of replicas, if the user wrote one.
func (x *Object) writtenReplicas() *int32 {
	if fields, err := x.UserFields(); err == nil && fields.Workload != nil {
		if _, ok, _ := unstructured.NestedFieldNoCopy(fields.Object.Object, x.Type.Kind().ReplicasPath...); ok {
			return new(fields.Workload.Replicas)
		}
	}
	return nil
}

// keptRevision returns the revision of a deleted object that a member's release still has, or "".
func (s *Snapshot) keptRevision(spec *v1alpha1.DistributionSpec, member string) string {
	// A later object of that name answers for the copies from when it has a record, and no sooner.
	if later := s.Entries[spec.Object].Record; spec.Part == nil || later != nil && later.Spec.UID != spec.UID || record.Find(spec.Former, member) == nil {
		return ""
	}
	return s.partIn(s.release(spec.Part.Of).pin(member), spec.Object)
}

// stagesDeletion reports whether a release may delay the object's deletion. None outlasts the object's Namespace or CRD.
func (p *planner) stagesDeletion(of objectRef) bool {
	return (p.release(of).recorded || p.releasing[of] != nil) && p.Type != nil && !p.kind.Container &&
		!slices.ContainsFunc(p.containers(), func(ref objectRef) bool { return p.Entries[ref].Object == nil || p.Entries[ref].Object.Deleting() })
}

// mayReturn reports whether a rollback may yet bring a deleted object back, so that its tombstone must stay.
func (p *planner) mayReturn(spec *v1alpha1.DistributionSpec) bool {
	return spec.Part != nil && slices.ContainsFunc(p.release(spec.Part.Of).deliverable(), func(id string) bool {
		return p.Revisions[id] == nil || p.partIn(id, p.Ref) != ""
	})
}

// leaveRelease takes a deleted object out of its release, for good, if that may not delay its deletion.
func (p *planner) leaveRelease(spec *v1alpha1.DistributionSpec) {
	if spec.Part != nil && (spec.Release || !p.stagesDeletion(spec.Part.Of)) {
		spec.Part = nil
	}
}

// keepForRelease works out where a deleted object belongs, and lists those members whose release has it.
func (p *planner) keepForRelease(spec *v1alpha1.DistributionSpec) {
	if p.leaveRelease(spec); spec.Part == nil {
		return
	}
	var last *revision.Revision
	spec.References = slices.Clone(spec.References)
	for _, id := range p.release(spec.Part.Of).deliverable() {
		if r := p.revision(p.partIn(id, p.Ref)); r != nil {
			last = r
			for _, reference := range r.References {
				if !slices.Contains(spec.References, reference.ObjectRef) {
					spec.References = append(spec.References, reference.ObjectRef)
				}
			}
		}
	}
	spec.Former = p.homes(spec, last)
	for _, a := range spec.Former {
		if p.keptRevision(spec, a.Name) != "" {
			spec.Removing = union(spec.Removing, []string{a.Name})
		}
	}
}

// homes returns the members that a deleted object was in, and those that its revision would be sent to now, which may be nil.
func (p *planner) homes(spec *v1alpha1.DistributionSpec, last *revision.Revision) []v1alpha1.Assignment {
	homes := slices.DeleteFunc(slices.Clone(spec.Former), func(a v1alpha1.Assignment) bool { return p.Clusters[a.Name] == nil })
	x := &Object{Object: &kube.Object{ObjectMeta: metav1.ObjectMeta{Namespace: p.Ref.Namespace, Annotations: spec.Selectors}}, Ref: p.Ref, Type: p.Type}
	if last != nil {
		x.Labels = last.Object.GetLabels()
	}
	in := p.input(x)
	in.Previous, in.Settled, in.Placement = homes, true, p.releasing[spec.Part.Of]
	bound, err := p.bound(x)
	if in.Bound = bound; last != nil && in.Placement != nil && err == nil {
		if replicas, _, _, requests, ok := p.kind.Workload(p.withReplicas(last, spec.Part.Replicas)); ok {
			in.Workload = &schedule.Workload{Replicas: replicas, Requests: requests}
		}
		decision, _ := schedule.Decide(in) // after an error it has no clusters
		homes = append(slices.Clip(homes), decision.Clusters...)
		for _, user := range p.stagedUsers() {
			for _, a := range user.Clusters {
				if _, uses := p.revision(a.Revision).Reference(p.Ref); uses && sameRelease(spec, user) {
					homes = append(homes, v1alpha1.Assignment{Name: a.Name})
				}
			}
		}
	}
	barred := schedule.Barred(in)
	homes = slices.DeleteFunc(homes, func(a v1alpha1.Assignment) bool {
		return barred[a.Name] || p.purging(a.Name) || bound != nil && !bound.Clusters[a.Name]
	})
	slices.SortStableFunc(homes, byName)
	return slices.CompactFunc(homes, func(a, b v1alpha1.Assignment) bool { return a.Name == b.Name })
}

// staysForRelease fills in what a member is asked for if its release puts off the deletion of its copy, and reports whether it does.
func (p *planner) staysForRelease(spec *v1alpha1.DistributionSpec, t *Target, d *draft) bool {
	a := record.Find(spec.Former, t.Member)
	if !spec.Deleted || spec.Part == nil || a == nil {
		return false
	}
	r, id := p.release(spec.Part.Of), p.keptRevision(spec, t.Member)
	// With a namesake on the hub, it is that one's placement that has left the member out.
	if r.drops(t.Member, p.Ref) || id == "" && p.partIn(r.pin(t.Member), p.Ref) != "" || p.Settled && !rollout.Failed(r.state) {
		// This tells the release that the object has had its turn, even if something else keeps it.
		d.Revision = r.pin(t.Member)
		return false
	}
	t.Behind = "kept until " + p.rolloutName(spec.Part.Of) + " removes it"
	if kept := p.revision(id); kept != nil {
		d.Revision, d.Share, d.After = id, share(*a), p.prerequisites(t.Member, content{revision: kept, id: id})
		d.Copy, t.Broken = p.renderDeleted(spec, kept, *a)
	}
	return true
}

func (p *planner) withReplicas(r *revision.Revision, replicas *int32) *unstructured.Unstructured {
	object := r.Object.DeepCopy()
	if replicas != nil && p.kind.ReplicasPath != nil {
		_ = unstructured.SetNestedField(object.Object, int64(*replicas), p.kind.ReplicasPath...) // the revision was made by removing it
	}
	return object
}

// renderDeleted returns a member's copy of a deleted object.
func (p *planner) renderDeleted(spec *v1alpha1.DistributionSpec, r *revision.Revision, a v1alpha1.Assignment) (*Copy, error) {
	if err := p.Members[a.Name].Err; err != nil {
		return nil, err
	}
	object, overrides := r.Object, r.Policies()
	if spec.Part != nil {
		if object = p.withReplicas(r, spec.Part.Replicas); a.Replicas != nil {
			p.kind.SetShare(object, a)
		}
	}
	if !r.Enforced {
		overrides = slices.Concat(overrides, slices.DeleteFunc(p.overridesOn(policy.Subject{ObjectRef: p.Ref, Labels: object.GetLabels()}), unenforced))
	}
	ceded, _ := policy.ParseCeded(spec.Selectors) // admission has checked them
	return p.transform(object, a, overrides, ceded)
}

// restored returns an object's entry in the release to which an undo has gone back past a complete one, if it has one.
// No other release brings back an object without a tombstone, since nothing says that its copies are Flotilla's to delete.
func (r release) restored(ref objectRef) (revision.Part, bool) {
	if kinds.Of(ref).Container || !slices.Contains(r.deliverable(), r.state.Restored) {
		return revision.Part{}, false
	}
	part, ok := r.Revisions[r.state.Restored].Part(ref)
	if !ok || r.Revisions[part.Revision] == nil {
		return part, false
	}
	// One that had gone over to another placement was deleted under that.
	winner := r.Winner(policy.Subject{ObjectRef: ref, Labels: r.Revisions[part.Revision].Object.GetLabels()})
	return part, winner != nil && winner.Object() == r.of
}

// restores reports whether the object's release is about to bring back something that it refers to.
func (p *planner) restores(ref objectRef, member string) bool {
	return slices.ContainsFunc(p.Entries[p.Ref].records(), func(own *v1alpha1.Distribution) bool {
		if own.Spec.Part == nil || p.Entries[ref].Object != nil {
			return false
		}
		r := p.release(own.Spec.Part.Of)
		_, ok := r.restored(ref)
		return ok && r.pin(member) == r.state.Restored
	})
}

// restore gives a tombstone to an object of which nothing is left on the hub, if an undo has gone back to a release that has it.
func (p *planner) restore() []Target {
	for _, placement := range p.Placements(p.Ref.Namespace) {
		if !placement.Releases() {
			continue
		}
		if part, ok := p.release(placement.Object()).restored(p.Ref); ok && p.stagesDeletion(placement.Object()) {
			return p.entomb(v1alpha1.DistributionSpec{Object: p.Ref, UID: part.UID, Deleted: true, Placement: placement.Ref(), Selectors: part.Annotations,
				Part: &v1alpha1.ReleasePart{Of: placement.Object(), Replicas: part.Replicas}}, &v1alpha1.DistributionStatus{}, nil, nil)
		}
	}
	return nil
}
