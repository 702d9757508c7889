package plan

import (
	"errors"
	"slices"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// live decides about an object that the hub holds.
func (p *planner) live() {
	x, previous := p.object, &p.previous.Spec
	p.plan.Memo.deletion = nil
	if p.namespaceOf(x).Deleting() {
		// Its own deletion comes next. Until then nothing changes.
		return
	}
	if p.Now.Before(p.SettledAt) && p.Deleted.HasAny(policiesOf(previous)...) {
		p.postpone(p.SettledAt)
		return
	}

	// 1. Choose the members.
	placed, err := p.place(x, nil)
	switch {
	case errors.Is(err, errPending):
		p.plan.Err = err
		p.wait()
		return
	case err != nil:
		p.plan.Err = err
		p.placed.Spec = p.unchanged()
	case placed.tentative && !p.Settled && !p.Explain:
		// Its workload's next step brings another.
		return
	default:
		p.placed, p.plan.Placed = placed, placed
		p.notePolicies()
		p.attribute()
		p.recheckAt(placed.Decision.RecheckAt)
	}
	spec := p.placed.Spec
	if (!record.SameChosen(&spec, previous) || leaderOf(&spec) != leaderOf(previous) && previous.UID != "") && !p.fresh(p.latestInput()) {
		return
	}

	// 2. Let the guard judge what that removes.
	hold, judged := p.judge(p.placed.Proposal, p.previous)
	if !judged {
		return
	} else if hold != nil {
		spec = p.held(hold)
	}
	p.noteOrphans(&spec)
	p.plan.Held = spec.Hold != nil
	p.keepFormer(&spec)
	p.dropRemoved(&spec)
	if p.placed.Home != "" && len(spec.Clusters)+len(spec.Removing) == 0 {
		p.plan.DropRecord = p.record != nil
		p.decide(p.withTombstone(nil, nil))
		return
	}
	if !x.HasFinalizer() && x.Synced && !p.Settled && !p.Explain {
		// Admission adds it to nearly every object.
		p.plan.Finalizer, p.plan.Unfinished = new(true), true
		return
	}

	// 3. Pin each member to a revision, and render its copy.
	if !p.renderAhead(&spec) {
		p.postpone(p.Now)
		return
	}
	if p.stage(&spec); p.record == nil && p.stagingErr != nil && p.invalid() == nil {
		// Recorded without its rollout, a first version would later be taken for a change.
		p.wait()
		return
	}
	targets := p.deliveries(&spec)
	p.keepFormerReferences(&spec, targets)
	spec.Replacing = nil
	for _, t := range targets {
		if t.Desired.Replace && !t.result.Written && t.result.State != v1alpha1.CopyConflict && t.result.State != v1alpha1.CopyShared {
			spec.Replacing = append(spec.Replacing, t.Member)
		}
	}
	changed := p.record == nil || !record.SameSpec(withoutView(spec), p.record.Spec)
	if changed && !p.refreshed(p.doubtful(&spec)...) {
		return
	}
	targets = p.withTombstone(&spec, append(targets, p.removals(&spec)...))
	p.plan.Spec, p.plan.Changed = spec, changed
	if p.decide(targets); spec.Hold == nil && p.plan.Err == nil {
		p.plan.Memo.intent = p.intent()
	}

	// 4. Record the decision before any member is written to, and say how the members fare.
	if !p.Settled {
		p.report(&spec, targets, changed)
	}
}

// latestInput returns the hub revision of the newest thing that placement goes by.
func (p *planner) latestInput() uint64 {
	revision := max(p.Revision, kube.Revision(p.object.ResourceVersion))
	if namespace := p.namespaceOf(p.object); namespace != nil {
		revision = max(revision, kube.Revision(namespace.ResourceVersion))
	}
	return revision
}

// doubtful returns the objects for which a lagging watch would make this new decision a wrong one.
func (p *planner) doubtful(spec *v1alpha1.DistributionSpec) (refs []objectRef) {
	previous := &p.previous.Spec
	// The object may have been told to keep its copies.
	if slices.ContainsFunc(spec.Removing, func(member string) bool { return !slices.Contains(previous.Removing, member) }) {
		refs = append(refs, p.Ref)
	}
	if owner, owned := p.object.owner(); owned && p.record == nil && p.Entries[owner].Object == nil {
		refs = append(refs, owner)
	}
	// What it refers to may have been stored just before it.
	if len(p.plan.Revisions) > 0 || !slices.Equal(spec.References, previous.References) || !record.SameChosen(spec, previous) {
		for _, ref := range p.object.references() {
			if x := p.Entries[ref].Object; x == nil || x.Deleting() {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// keepFormer remembers the assignments that a later step will need of members that are no longer chosen:
// the revision of a copy on its way out, and the part of a run in a member that has left and may join again.
func (p *planner) keepFormer(spec *v1alpha1.DistributionSpec) {
	previous := &p.previous.Spec
	spec.Former = nil
	for _, assignments := range [][]v1alpha1.Assignment{previous.Clusters, previous.Former} {
		for _, a := range assignments {
			if p.kind.RunOnce && p.Clusters[a.Name] == nil && !slices.Contains(previous.Removing, a.Name) ||
				a.Revision != "" && slices.Contains(spec.Removing, a.Name) {
				spec.Former = append(spec.Former, a)
			}
		}
	}
	slices.SortFunc(spec.Former, byName)
}

// notePolicies notes which policies match the object, for their own status.
func (p *planner) notePolicies() {
	memo := &p.plan.Memo
	memo.Matched, memo.Used = nil, nil
	if p.placed.Home != "" {
		return
	}
	memo.Used = policiesOf(&p.placed.Spec)
	for _, placement := range p.Placements(p.Ref.Namespace) {
		if placement.Matches(p.object.Subject()) {
			memo.Matched = append(memo.Matched, PolicyKey{placement.Namespace, placement.Ref()})
		}
	}
	for _, o := range p.placed.Overrides {
		memo.Matched = append(memo.Matched, PolicyKey{o.Namespace, o.Ref()})
	}
}
