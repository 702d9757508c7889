package plan

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/kube/tenant"
	"github.com/flotilla-k8s/flotilla/internal/plan/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// deletion decides about an object that has been deleted on the hub, and waits for Flotilla's finalizer.
func (p *planner) deletion() {
	x := p.object
	if p.tombstone != nil && p.tombstone.Spec.UID == x.UID {
		p.finalize(v1alpha1.DistributionSpec{})
		return
	}
	if !p.fresh(kube.Revision(x.ResourceVersion)) {
		return
	}
	// A workload may have just been changed so as not to need it.
	if first := p.Memo.deletion == nil || p.Memo.deletion.UID != x.UID; first && !p.kind.Container && !p.refreshed(p.Dependents...) {
		return
	}
	spec := p.deletionSpec()
	guarded := p.Settings.GuardHubDeletions && !spec.Release
	if guarded && (!p.previous.Spec.Deleted || p.previous.Spec.Release) {
		hold, judged := p.judgeDeletion(&spec)
		if !judged {
			return
		}
		// The hub's object goes, so that applying it again can undo the deletion.
		if spec.Hold = hold; hold != nil {
			p.finalize(spec)
			return
		}
	}
	if p.record == nil {
		p.finalize(spec)
		return
	}
	p.plan.Memo.deletion, p.plan.Spec = new(spec), spec

	// Most deletions are over in a moment, and cost no write but the finalizer's: until the record is written,
	// the object's deletionTimestamp and the members that it lists are the stored intent.
	p.keepForRollouts(&spec)
	targets, left := p.removals(&spec), spec
	p.dropRemoved(&left)
	// The guard's verdict must outlast a restart, and what follows a released workload must hear of it.
	urgent := (guarded || spec.Release && len(record.References(&spec)) > 0) && (!p.previous.Spec.Deleted || p.previous.Spec.Release != spec.Release) ||
		slices.ContainsFunc(spec.Removing, func(member string) bool { return !record.Lists(&p.record.Spec, member) })
	if !urgent && !p.awaits(&left, targets) {
		if at := x.DeletionTimestamp.Add(yieldTo(p.Backlog)); !p.Now.Before(at) {
			p.finalize(left)
			return
		}
		p.recheckAt(p.Now.Add(time.Second))
	} else if due, final := p.statusDue(&spec, targets); due || urgent {
		// A deletion that takes a while says whom it waits for.
		if p.writeRecord(spec, p.status(&spec, targets, &p.previous.Status)) {
			p.plan.Memo.pace.written(p.Now, final)
		}
	}
	p.decide(p.withTombstone(&spec, targets))
}

// deletionSpec returns what the object's deletion means for its copies.
func (p *planner) deletionSpec() v1alpha1.DistributionSpec {
	x, spec := p.object, p.previous.Spec
	// Contents are deleted in the background whatever their container's policy was, so its intent counts too.
	spec.Release = x.Released() || slices.ContainsFunc(p.containers(), func(ref objectRef) bool { return p.Entries[ref].Object.Released() })
	spec.Removing, spec.Former = p.joined(record.Members(&spec)), slices.SortedFunc(slices.Values(slices.Concat(record.Placed(&spec), spec.Former)), byName)
	spec.Object, spec.UID, spec.Deleted, spec.Clusters, spec.Hold, spec.Selectors, spec.Replacing = p.Ref, x.UID, true, nil, nil, nil, nil
	spec.RemovedBy = distinct(tenant.Deleter(x.Annotations))
	spec.Selectors, spec.HeldBack = x.lastingAnnotations(), nil
	if spec.Part != nil {
		spec.Part = &v1alpha1.ReleasePart{Of: spec.Part.Of, Joined: spec.Part.Joined, Replicas: x.writtenReplicas()}
	}
	// Under release a80004f, records went with their namespace. Its own bounds where the copies can be.
	if namespace := p.namespaceOf(x); p.previous.Spec.UID == "" && namespace.Deleting() && x.DeletionTimestamp.Time.Before(p.Started) && p.home(x) == "" {
		for _, r := range p.Entries[namespace.Ref].records() {
			spec.Removing = p.joined(record.Members(&r.Spec))
		}
	}
	return spec
}

// judgeDeletion returns the guard's verdict on a deletion. A container is judged with all that is in it, and its contents share its fate.
func (p *planner) judgeDeletion(spec *v1alpha1.DistributionSpec) (hold *v1alpha1.Hold, judged bool) {
	proposal := guard.Proposal{Object: p.Ref, Remove: slices.DeleteFunc(slices.Clone(spec.Removing), p.purging), Stateful: p.kind.Stateful}
	if len(spec.RemovedBy) > 0 {
		proposal.Tenant = p.Ref.Namespace
	}
	inherited := false
	for _, ref := range p.containers() {
		e := p.Entries[ref]
		if !e.Object.Deleting() || !e.Object.Type.Enabled(p.Settings) || proposal.Empty() {
			continue
		}
		i := slices.IndexFunc(e.records(), func(r *v1alpha1.Distribution) bool { return r.Spec.UID == e.Object.UID && r.Spec.Deleted })
		if i < 0 && e.Object.HasFinalizer() && !p.Settled {
			return nil, false
		} else if i < 0 {
			continue
		}
		if r := e.records()[i]; r.Spec.Hold != nil && !record.Approved(r) {
			return r.Spec.Hold, true
		}
		inherited = true
	}
	if inherited {
		return nil, true
	}
	for _, ref := range p.Dependents {
		if inside := p.Entries[ref]; p.kind.Container && inside.Record != nil && !proposal.Empty() {
			proposal.Contents += len(record.Members(&inside.Record.Spec))
			proposal.Stateful = proposal.Stateful || p.HoldsData
		}
	}
	return p.judge(proposal, &v1alpha1.Distribution{})
}

// keepForRollouts adds to a deletion the members that have come to need the object since, for an earlier revision of a workload.
func (p *planner) keepForRollouts(spec *v1alpha1.DistributionSpec) {
	p.keepForRelease(spec)
	// A tombstone from release a80004f has no Former, and does not say where the object may go.
	if spec.Release || len(spec.Former) == 0 {
		return
	}
	for _, user := range p.stagedUsers() {
		for _, a := range user.Clusters {
			if !slices.Contains(spec.Removing, a.Name) && p.keptBy(spec, a.Name) != nil && p.Clusters[a.Name] != nil && !p.barred(p.Ref)[a.Name] {
				spec.Removing = union(spec.Removing, []string{a.Name})
			}
		}
	}
}

func union(a, b []string) []string {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// awaits reports whether the hub's object should wait for any of the removals that are left. A tombstone goes on with the rest.
func (p *planner) awaits(left *v1alpha1.DistributionSpec, targets []Target) (waits bool) {
	deadline := p.object.DeletionTimestamp.Add(p.Settings.DeletionWait)
	for _, t := range targets {
		state, blocker := t.result.State, t.result.BlockedBy
		switch {
		case !slices.Contains(left.Removing, t.Member) || t.Behind != "" || t.result.Terminal:
		case (p.kind.Container || slices.Contains(p.Finalized, blocker)) && p.Entries[blocker].Record != nil && state == v1alpha1.CopyRemoving:
			waits = true
		case state == v1alpha1.CopyUnreachable || state == v1alpha1.CopyPaused || blocker != objectRef{} || t.result.Done:
			if p.Now.Before(deadline) {
				waits = true
				p.recheckAt(deadline)
			}
		default:
			waits = true
		}
	}
	return waits
}

// finalize lets the hub's object go. The copies that are left pass to a tombstone, which outlives the object's namespace.
func (p *planner) finalize(left v1alpha1.DistributionSpec) {
	p.plan.Finalizer = new(false)
	p.plan.Memo.finalized = p.object.UID
	p.retire(&left)
}

// retire drops the record, and has the tombstone carry out what is left of its intent, which may be nil.
func (p *planner) retire(left *v1alpha1.DistributionSpec) {
	p.plan.DropRecord, p.plan.Memo.deletion = p.record != nil, nil
	if left == nil || len(left.Removing) == 0 && !p.mayReturn(left) {
		p.decide(p.withTombstone(nil, nil))
		return
	}
	spec, status := *left, p.previous.Status
	// Where two deletions of one name meet, the more careful one stands.
	if earlier := p.tombstone; earlier != nil && earlier.Spec.UID != spec.UID && slices.ContainsFunc(earlier.Spec.Removing, func(member string) bool { return !slices.Contains(spec.Removing, member) }) {
		spec.Removing, spec.Release = union(spec.Removing, earlier.Spec.Removing), spec.Release || earlier.Spec.Release
		spec.Hold, spec.RemovedBy = cmp.Or(spec.Hold, earlier.Spec.Hold), union(spec.RemovedBy, earlier.Spec.RemovedBy)
		p.keepFormerReferences(&spec, nil)
	}
	if spec.Hold != nil {
		p.event(corev1.EventTypeWarning, "Held", "its deletion is held because "+spec.Hold.Reason)
	}
	p.decide(p.entomb(spec, &status, nil, nil))
}

// abandon decides about a record whose object went without Flotilla's consent. If its deletion was seen,
// that is carried out. Otherwise its copies stay, as strays.
func (p *planner) abandon() {
	// The watches of an object and of its record run apart.
	if p.Entries[p.Ref].Object == nil || p.object != nil {
		if p.Type != nil && !p.refreshed(p.Ref) {
			return
		}
	}
	intent := p.Memo.deletion
	if p.record.Spec.Deleted {
		intent = &p.record.Spec
	}
	if intent != nil && (intent.UID != p.record.Spec.UID || p.tombstone != nil && p.tombstone.Spec.UID == intent.UID || p.Memo.finalized == intent.UID) {
		intent = nil
	}
	p.previous = p.record
	p.retire(intent)
	if p.object != nil {
		p.postpone(p.Now)
	}
}

// turnedOff decides about an object whose kind is not synced. Its copies stay, and nothing waits for them.
func (p *planner) turnedOff() {
	if p.object.Deleting() {
		p.plan.Finalizer, p.plan.Memo.finalized = new(false), p.object.UID
	}
	p.plan.DropRecord = p.record != nil && (p.object.Deleting() || p.object == nil && p.refreshed(p.Ref))
	p.decide(nil)
}

// withTombstone adds to targets, which carry out live, the removals that an earlier deletion of this name left undone.
func (p *planner) withTombstone(live *v1alpha1.DistributionSpec, targets []Target) []Target {
	if p.tombstone == nil {
		return targets
	}
	spec := p.tombstone.Spec
	if record.Approved(p.tombstone) {
		spec.Hold = nil
	}
	return p.entomb(spec, &p.tombstone.Status, live, targets)
}

// entomb makes spec the tombstone, as far as anything is left of it, and adds its removals to targets.
func (p *planner) entomb(spec v1alpha1.DistributionSpec, stored *v1alpha1.DistributionStatus, live *v1alpha1.DistributionSpec, targets []Target) []Target {
	// A member that the object has again keeps its copy, unless that has had its one run.
	rerun := p.kind.RunOnce && spec.Hold == nil && !spec.Release && !p.undoes()
	spec.Removing = slices.DeleteFunc(p.joined(spec.Removing), func(member string) bool {
		return live != nil && record.Lists(live, member) && (!rerun || record.Assignment(live, member) == nil)
	})
	if p.leaveRelease(&spec); live == nil && (len(spec.Removing) > 0 || spec.Part != nil) {
		p.keepForRollouts(&spec)
	}
	if spec.Hold != nil {
		// A purge is never held.
		spec.Hold = &v1alpha1.Hold{ID: spec.Hold.ID, Reason: spec.Hold.Reason, Remove: slices.DeleteFunc(slices.Clone(spec.Removing), p.purging)}
		if len(spec.Hold.Remove) == 0 {
			spec.Hold = nil
		}
	}
	p.dropRemoved(&spec)
	if len(spec.Removing) == 0 && (live != nil || !p.mayReturn(&spec)) {
		p.plan.DropTombstone = p.tombstone != nil
		return targets
	}
	if live == nil {
		p.plan.Spec, p.plan.Held = spec, spec.Hold != nil
	}

	removals := p.removals(&spec)
	for _, removal := range removals {
		if i := slices.IndexFunc(targets, func(t Target) bool { return t.Member == removal.Member }); i >= 0 {
			targets[i].Desired, targets[i].result = removal.Desired, removal.result
		} else if removal.Desired.Action.Removes() || p.Type != nil {
			targets = append(targets, removal)
		}
	}
	// A member that has yet to be looked at is no news.
	unknown := slices.ContainsFunc(removals, func(t Target) bool { return t.result.State == "" })
	if p.tombstone == nil || !unknown || !record.SameSpec(spec, p.tombstone.Spec) {
		status := p.status(&spec, removals, stored)
		status.ObjectGeneration = 0
		p.plan.Tombstone = replace(p.tombstone, "", record.TombstoneName(p.Ref), spec, status)
	}
	return targets
}

// undoes reports whether the object was applied again while the deletion in the tombstone was held.
func (p *planner) undoes() bool {
	return p.object != nil && p.tombstone != nil && p.tombstone.Spec.Hold != nil
}
