package plan

import (
	"cmp"
	"slices"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/schedule"
)

// This file keeps what a copy refers to in the member for as long as the copy is there: it follows the copy in,
// arrives before it, and leaves after it.

// users returns the records and tombstones of what refers to the object, or lives in it.
func (p *planner) users() []*v1alpha1.Distribution {
	if p.userViews != nil {
		return p.userViews
	}
	for _, ref := range p.Dependents {
		for _, r := range p.Entries[ref].records() {
			if r.Spec.Part != nil && !p.kind.Container {
				r = &v1alpha1.Distribution{Spec: *p.view(&r.Spec), Status: r.Status}
			}
			p.userViews = append(p.userViews, r)
		}
	}
	return p.userViews
}

// leaving reports whether a user's copy is on its way out of a member, or would be but for a hold.
func (s *Snapshot) leaving(user *v1alpha1.DistributionSpec, member string) bool {
	return record.Assignment(user, member) == nil || user.Hold != nil && slices.Contains(user.Hold.Remove, member) ||
		s.Entries[user.Object].Object.Deleting() || s.purging(member)
}

// followed returns the members in which something needs the object.
func (p *planner) followed(winner *policy.Placement) map[string]string {
	previous := &p.previous.Spec
	if p.kind.Container && (winner != nil || !p.optIn()) {
		return nil
	}
	followed := map[string]string{}
	for _, user := range p.users() {
		for _, member := range record.Members(&user.Spec) {
			// An earlier copy, or one on its way out, keeps the object where it is, and takes it nowhere new.
			arrives := slices.Contains(user.Spec.References, p.Ref) && !p.leaving(&user.Spec, member)
			if followed[member] == "" && (arrives || record.Uses(&user.Spec, p.Ref, member) && record.Assignment(previous, member) != nil) {
				followed[member] = user.Spec.Object.Kind + "/" + user.Spec.Object.Name
			}
		}
	}
	// A Namespace that followed its contents does not vanish between one object and the next.
	if kube.Namespaces.Has(p.Ref) && previous.Placement == "" {
		for _, a := range previous.Clusters {
			followed[a.Name] = cmp.Or(followed[a.Name], "its earlier contents")
		}
	}
	return followed
}

// containersFirst returns the Namespace and the CRD as prerequisites, as far as they are synced.
func (p *planner) containersFirst() []Prerequisite {
	if p.syncedContainers == nil {
		p.syncedContainers = []Prerequisite{}
		for _, ref := range p.containers() {
			if p.syncs(p.Entries[ref].Object) {
				p.syncedContainers = append(p.syncedContainers, Prerequisite{ObjectRef: ref, Optional: !kinds.Of(ref).Shareable})
			}
		}
	}
	return slices.Clip(p.syncedContainers)
}

// prerequisites returns what must be in a member before c is written there.
func (p *planner) prerequisites(member string, c content) []Prerequisite {
	after, references := p.containersFirst(), p.object.references()
	if r := c.revision; r != nil {
		references = nil
		for _, reference := range r.References {
			references = append(references, reference.ObjectRef)
		}
	}
	for _, ref := range references {
		next, e := Prerequisite{ObjectRef: ref}, p.Entries[ref]
		if kinds.Of(ref).Staged {
			next.User = c.id
		}
		if p.syncs(e.Object) {
			next.Version = kube.Revision(e.Object.ResourceVersion)
		} else if c.revision == nil || e.Object.Released() || !e.Object.Deleting() && (e.Tombstone == nil && !p.restores(ref, member) || e.Tombstone != nil && e.Tombstone.Spec.Release) {
			// Of what has been deleted, only an earlier revision waits for what its rollout keeps.
			continue
		}
		if p.follows(ref, member) {
			after = append(after, next)
		}
	}
	return after
}

// follows reports whether a reference takes an object to a member.
func (p *planner) follows(ref objectRef, member string) bool {
	e := p.Entries[ref]
	if e.Record != nil && record.Assignment(&e.Record.Spec, member) != nil {
		return true
	}
	return (e.Object == nil || e.Object.Type.Enabled(p.Settings)) && !p.barred(ref)[member]
}

// barred returns the members to which no reference can take an object.
func (p *planner) barred(ref objectRef) map[string]bool {
	if _, known := p.barredFrom[ref]; !known {
		in := schedule.Input{Fleet: p.fleet, Subject: policy.Subject{ObjectRef: ref}}
		if e := p.Entries[ref]; e.Object != nil {
			in.Subject, in.Annotations = e.Object.Subject(), e.Object.Annotations
		} else if e.Tombstone != nil {
			in.Annotations = e.Tombstone.Spec.Selectors
		}
		in.Placement = p.Winner(in.Subject)
		p.barredFrom[ref] = schedule.Barred(in)
	}
	return p.barredFrom[ref]
}

// usedBy returns the copies that must leave a member before the object's copy is deleted there.
func (p *planner) usedBy(spec *v1alpha1.DistributionSpec, users []*v1alpha1.Distribution, member string) (refs []objectRef) {
	for _, r := range users {
		var waits bool
		switch user := &r.Spec; {
		case p.kind.Container:
			// A CRD that only leaves the member is kept there by a resource that stays.
			waits = record.Lists(user, member) && (spec.Deleted || p.Ref.Name == user.Object.Namespace || p.leaving(user, member))
		case !record.Uses(user, p.Ref, member):
		case spec.Part != nil && p.release(spec.Part.Of).drops(member, p.Ref) && sameRelease(spec, user):
			// The rest of the member's release has been written, so only what leaves with the object may still refer to it.
			a := record.Assignment(user, member)
			waits = a == nil || a.Revision == "" || p.leaving(user, member)
		case record.Find(record.Withheld(spec), member) != nil:
			waits = true
		case p.leaving(user, member) || !slices.Contains(user.References, p.Ref):
			waits = true
		case spec.Deleted:
			// Deleting what the hub's own workload names takes effect at once, as on one cluster.
			// If the object has been made again, and its release withholds that, the workload is left with this copy.
			waits = !slices.Contains(p.Entries[user.Object].Object.references(), p.Ref) || spec.Part != nil && p.syncs(p.object)
		default:
			// So does barring it from a member, unless that bars the workload too.
			waits = p.placed.outOfBounds(member)
		}
		if waits {
			refs = append(refs, r.Spec.Object)
		}
	}
	return refs
}

// earlierReferences returns all that a copy may refer to by the stored decisions. That may be an earlier namesake's copy.
func (p *planner) earlierReferences() []objectRef {
	refs := record.References(&p.previous.Spec)
	if p.tombstone != nil {
		refs = slices.Concat(refs, record.References(&p.tombstone.Spec))
	}
	return slices.DeleteFunc(slices.Compact(slices.SortedFunc(slices.Values(refs), record.Compare)), func(ref objectRef) bool { return kinds.Of(ref).Container })
}

// used reports whether the copy in a member may refer to ref, by the stored decisions.
func (p *planner) used(ref objectRef, member string) bool {
	return record.Uses(&p.previous.Spec, ref, member) || p.tombstone != nil && record.Uses(&p.tombstone.Spec, ref, member)
}

// keepFormerReferences lists what spec no longer refers to, for each member that has yet to be seen with its new copy.
func (p *planner) keepFormerReferences(spec *v1alpha1.DistributionSpec, targets []Target) {
	spec.FormerReferences = nil
	for _, ref := range p.earlierReferences() {
		if slices.Contains(spec.References, ref) {
			continue
		}
		members := slices.DeleteFunc(record.Members(spec), func(member string) bool {
			i, ok := slices.BinarySearchFunc(targets, member, func(t Target, name string) int { return cmp.Compare(t.Member, name) })
			return !p.used(ref, member) || ok && (targets[i].result.Written || targets[i].result.State == v1alpha1.CopyConflict)
		})
		if len(members) > 0 {
			spec.FormerReferences = append(spec.FormerReferences, v1alpha1.FormerReference{ObjectRef: ref, Clusters: members})
		}
	}
}

// noteOrphans records in spec the workloads that are being released, since their own records will soon be gone.
func (p *planner) noteOrphans(spec *v1alpha1.DistributionSpec) {
	spec.Orphans = slices.DeleteFunc(slices.Clone(p.previous.Spec.Orphans), func(o v1alpha1.Orphan) bool {
		user := p.Entries[o.Object].Record
		adopted := user != nil && record.Assignment(spec, o.Cluster) != nil && !p.leaving(&user.Spec, o.Cluster) && healthy(record.Copy(&user.Status, o.Cluster).State)
		return adopted || !record.Lists(spec, o.Cluster)
	})
	if p.kind.Container {
		return
	}
	for i, o := range spec.Orphans {
		if o.Withheld != "" && o.Withheld != p.presentID() {
			spec.Orphans[i].Withheld, spec.Orphans[i].Revision = "", ""
		}
	}
	for _, user := range p.users() {
		for _, member := range user.Spec.Removing {
			if !user.Spec.Release || !record.Uses(&user.Spec, p.Ref, member) || !record.Lists(spec, member) || knowsOrphan(spec, user.Spec.Object, member) {
				continue
			}
			o := v1alpha1.Orphan{Cluster: member, Object: user.Spec.Object}
			if id, uses := p.pinnedBy(&user.Spec, member); uses && p.kind.Staged && id != p.presentID() {
				o.Withheld, o.Revision = p.presentID(), id
			}
			spec.Orphans = append(spec.Orphans, o)
		}
	}
}

func knowsOrphan(spec *v1alpha1.DistributionSpec, workload objectRef, member string) bool {
	return slices.ContainsFunc(spec.Orphans, func(o v1alpha1.Orphan) bool { return o.Cluster == member && o.Object == workload })
}

// orphanIn returns an orphan that uses the object in a member, or nil.
func orphanIn(spec *v1alpha1.DistributionSpec, member string) *v1alpha1.Orphan {
	if i := slices.IndexFunc(spec.Orphans, func(o v1alpha1.Orphan) bool { return o.Cluster == member }); i >= 0 {
		return &spec.Orphans[i]
	}
	return nil
}

// orphanNoted reports whether all that a released copy refers to knows of it, so that its record can let go of the member.
func (p *planner) orphanNoted(spec *v1alpha1.DistributionSpec, member string) bool {
	return !spec.Release || !slices.ContainsFunc(p.earlierReferences(), func(ref objectRef) bool {
		e := p.Entries[ref]
		return e.Record != nil && p.syncs(e.Object) && !p.namespaceOf(e.Object).Deleting() &&
			p.used(ref, member) && record.Lists(&e.Record.Spec, member) && !knowsOrphan(&e.Record.Spec, p.Ref, member)
	})
}
