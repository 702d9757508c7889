package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/schedule"
)

// This file orders objects that do not name each other. Each such wait is bounded, since it rests on a guess,
// but for that of a tenant's object for the limits that others have set.

// together is how close two deletions must be to count as one, as those of one file are.
const together = time.Minute

// earlier gathers what goes to a member before the object: a namespace's limits before all else in it, its RBAC before
// its workloads and custom resources, a role before its binding, and a backend before the webhook or APIService that names it.
func (g gatherer) earlier(x *Object, fields *UserFields) (refs []objectRef) {
	own := kube.KindOf(x.Ref)
	if runs := x.Type.Kind().HasPods() || x.Type.CRD != ""; x.Namespace != "" {
		refs = g.Find(x.Namespace, func(gk schema.GroupKind) bool {
			return kinds.LimitsFirst(gk, own) || runs && !kinds.Confines(own) && kinds.Confines(gk)
		})
	}
	// A member refuses a tenant's binding while it cannot tell what that grants.
	if role, ok := kinds.BoundRole(fields.Object); ok && x.tenant() != "" {
		refs = append(refs, role)
	}
	for _, backend := range x.Type.Kind().Backends(fields.Object) {
		refs = append(append(refs, backend), g.selectedBy(g.entry(backend).Object)...)
		g.entry(kube.Namespaces.Ref("", backend.Namespace))
	}
	return refs
}

// selectedBy returns the workloads whose pods x selects. x may be nil.
func (g gatherer) selectedBy(x *Object) []objectRef {
	var selector labels.Selector
	if fields := x.syncedFields(); fields != nil {
		selector = x.Type.Kind().Selects(fields.Object)
	}
	if selector == nil {
		return nil
	}
	return slices.DeleteFunc(g.Find(x.Namespace, func(gk schema.GroupKind) bool { return kinds.For(gk).HasPods() }), func(ref objectRef) bool {
		fields := g.Object(ref).syncedFields()
		return fields == nil || !selector.Matches(kinds.Of(ref).PodLabels(fields.Object))
	})
}

// finalized gathers the custom resources that are deleted together with x, and that x may be needed to finalize.
func (g gatherer) finalized(x *Object) (refs []objectRef) {
	withX := func(other *Object) bool {
		return other.Deleting() && other.DeletionTimestamp.Sub(x.DeletionTimestamp.Time).Abs() < together
	}
	if x.Namespace != "" {
		refs = slices.DeleteFunc(g.Find(x.Namespace, func(gk schema.GroupKind) bool { return g.Reader.Type(gk) != nil && g.Reader.Type(gk).CRD != "" }),
			func(ref objectRef) bool { return !withX(g.Object(ref)) && !g.namespaceOf(x).Deleting() })
	}
	for _, crd := range g.Find("", func(gk schema.GroupKind) bool { return gk == kube.CRDs.GroupKind() }) {
		if withX(g.Object(crd)) {
			refs = append(refs, slices.DeleteFunc(g.Records().Dependents(crd), func(ref objectRef) bool {
				t := g.Reader.Type(kube.KindOf(ref))
				return t == nil || t.CRD != crd.Name
			})...)
		}
	}
	return refs
}

// arrivesFirst returns those of Earlier that a member which has no copy of the object yet is to get.
func (p *planner) arrivesFirst(member string, tenants []string) (after []Prerequisite) {
	if p.Entries[p.Ref].Result(member).Hash != "" {
		return nil
	}
	for _, ref := range p.Earlier {
		if e := p.Entries[ref]; p.syncs(e.Object) && (e.Record != nil && record.Assignment(&e.Record.Spec, member) != nil || p.chooses(e.Object)[member]) {
			limit := kinds.Limits(kube.KindOf(ref))
			binding := limit && slices.ContainsFunc(tenants, func(tenant string) bool { return tenant != e.Object.tenant() })
			after = append(after, Prerequisite{ObjectRef: ref, Bounded: !binding, Limit: limit})
		}
	}
	return after
}

// chooses returns the members that another object is about to be given, whatever its record and its Namespace's say so far.
func (p *planner) chooses(x *Object) map[string]bool {
	if p.chosenFor[x.Ref] == nil {
		in := p.input(x)
		in.DefaultNone = p.optIn()
		if namespace := p.namespaceOf(x); namespace != nil {
			in.Bound = &schedule.Bound{Namespace: x.Namespace, Clusters: chosenBy(p.input(namespace))}
		}
		p.chosenFor[x.Ref] = chosenBy(in)
	}
	return p.chosenFor[x.Ref]
}

func chosenBy(in schedule.Input) map[string]bool {
	decision, _ := schedule.Decide(in) // what cannot be placed is not waited for
	chosen := map[string]bool{}
	for _, a := range decision.Clusters {
		chosen[a.Name] = true
	}
	return chosen
}

// outlives returns those of Finalized that a member may still hold.
func (p *planner) outlives(member string) []objectRef {
	refs := slices.DeleteFunc(slices.Clone(p.Finalized), func(ref objectRef) bool {
		return !slices.ContainsFunc(p.Entries[ref].records(), func(r *v1alpha1.Distribution) bool { return record.Lists(&r.Spec, member) })
	})
	if len(refs) > 0 {
		// They do not know what waits for them.
		p.recheckAt(p.Now.Add(time.Second))
	}
	return refs
}
