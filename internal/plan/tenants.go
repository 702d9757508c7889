package plan

import (
	"maps"
	"reflect"
	"slices"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/schedule"
)

// This file decides on whose behalf a member is written to. A tenant is named by its rights, as admission encoded them.

// tenant returns the tenant who last changed x, or "". x may be nil.
func (x *Object) tenant() string {
	if x == nil {
		return ""
	}
	return x.Annotations[v1alpha1.AnnotationTenant]
}

// distinct returns the tenants among these, each once. It reuses the slice.
func distinct(tenants ...string) []string {
	if tenants = slices.DeleteFunc(tenants, func(t string) bool { return t == "" }); len(tenants) == 0 {
		return nil
	}
	slices.Sort(tenants)
	return slices.Compact(tenants)
}

// writers returns the tenants who had a say in a copy: those in d, and those who wrote its revision or an override that changed it.
func (p *planner) writers(d *draft) []string {
	tenants := slices.Concat(d.Tenants, d.Copy.tenants)
	if r := p.Revisions[d.Revision]; r != nil && r.Tenant != "" && r.ID != p.presentID() {
		tenants = append(tenants, r.Tenant)
	}
	return distinct(tenants...)
}

// placers returns the tenants who wrote the object, or had a say in whether it goes to a member and with how many replicas.
func (p *planner) placers(a v1alpha1.Assignment) []string {
	tenants := []string{p.object.tenant()}
	if a.Replicas != nil {
		tenants = append(tenants, p.autoscalerOf(p.object).tenant())
	}
	if placement := p.placed.Placement; placement != nil && placement.Tenant != "" && !slices.Contains(tenants, placement.Tenant) &&
		(a.Replicas != nil || !a.Followed && !p.chosenAnyway(a.Name)) {
		tenants = append(tenants, placement.Tenant)
	}
	return distinct(tenants...)
}

// chosenAnyway reports whether the object would go to a member if no tenant had written a placement.
func (p *planner) chosenAnyway(member string) bool {
	if p.withoutTenants == nil {
		in := p.input(p.object)
		others := slices.DeleteFunc(slices.Clone(p.Placements(p.Ref.Namespace)), func(other *policy.Placement) bool { return other.Tenant != "" })
		in.Placement, in.DefaultNone, in.Bound, in.Previous = policy.Winner(others, in.Subject), p.optIn(), p.placed.bound, nil
		decision, _ := schedule.Decide(in)
		p.withoutTenants = &v1alpha1.DistributionSpec{Clusters: decision.Clusters}
	}
	return record.Assignment(p.withoutTenants, member) != nil
}

// intent is what tenants can edit of all that places an object.
type intent struct {
	known               bool
	labels, annotations map[string]string
	placement           *policy.Placement
}

func (p *planner) intent() intent {
	return intent{true, p.object.Labels, p.object.Annotations, p.placed.Placement}
}

// editors returns the tenants whose edits may have brought a proposal about. After a start, any edit may be new.
func (p *planner) editors(remove []string) []string {
	was, is := p.Memo.intent, p.intent()
	var tenants []string
	unfollowed := slices.ContainsFunc(remove, func(member string) bool {
		a := record.Assignment(&p.previous.Spec, member)
		return a != nil && a.Followed
	})
	lost := was.placement != nil && was.placement.Namespace != "" && !p.applies(was.placement.Ref(), p.object)
	if unfollowed || lost || !maps.Equal(was.labels, is.labels) || !maps.Equal(was.annotations, is.annotations) {
		tenants = append(tenants, p.object.tenant())
	}
	if was.placement == nil || is.placement == nil || !reflect.DeepEqual(was.placement.Spec, is.placement.Spec) {
		if is.placement != nil {
			tenants = append(tenants, is.placement.Tenant)
		}
		if lost {
			tenants = append(tenants, was.placement.Tenant)
		}
	}
	return distinct(tenants...)
}

// attribute notes which tenants a decision's removals are made for, and whether they count against their namespace's allowance.
func (p *planner) attribute() {
	placed, previous := p.placed, &p.previous.Spec
	placed.Spec.RemovedBy = previous.RemovedBy
	proposal := &placed.Proposal
	if proposal.Empty() {
		return
	}
	editors := p.editors(proposal.Remove)
	if len(editors) > 0 && len(proposal.Remove) > 0 {
		placed.Spec.RemovedBy = union(placed.Spec.RemovedBy, editors)
	}
	// What an administrator may have caused across the fleet counts against the fleet.
	if len(editors) > 0 && p.Memo.intent.known && !slices.ContainsFunc(proposal.Remove, func(member string) bool { return p.relabelled(member) || p.evicted(member) }) {
		proposal.Tenant = p.Ref.Namespace
	}
}

// removers returns the tenants on whose behalf a member's copy is deleted.
func (p *planner) removers(spec *v1alpha1.DistributionSpec, member string) []string {
	if len(spec.RemovedBy) == 0 || p.evicted(member) {
		return nil
	}
	return spec.RemovedBy
}

// evicted reports whether the copy leaves a member whatever tenants say: with its Namespace or its CRD, or in a purge.
func (p *planner) evicted(member string) bool {
	if p.purging(member) || p.Ref.Namespace != "" && p.placed.bound != nil && p.placed.outOfBounds(member) {
		return true
	}
	return slices.ContainsFunc(p.containers(), func(ref objectRef) bool {
		e := p.Entries[ref]
		return e.Object == nil || e.Object.Deleting() || kube.Namespaces.Has(ref) && e.Record != nil && slices.Contains(e.Record.Spec.Removing, member)
	})
}
