package plan

import (
	"cmp"
	"errors"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// Target is what one member is asked for.
type Target struct {
	Member  string
	Desired *Desired
	// Assignment is nil where the copy is to go.
	Assignment *v1alpha1.Assignment
	// Behind says why the member is not asked for the hub's present version, or to remove its copy.
	Behind string
	// Broken says why its copy could not be rendered.
	Broken error

	// result is never nil, and mostly the Snapshot's own.
	result *Result
	unused bool
}

// draft is a Desired that may still be changed.
type draft struct {
	Goal
	Copy *Copy
	Terms
}

// add appends a target that asks for d, with the member's result for that.
func (p *planner) add(targets []Target, t Target, d draft) []Target {
	if d.Type = p.Type; d.Copy != nil {
		d.Action, d.Hash, d.Tenants = Apply, d.Copy.Hash, p.writers(&d)
		d.After = append(d.After, p.arrivesFirst(t.Member, d.Tenants)...)
	}
	d.As = strings.Join(d.Tenants, "")
	// Most members are asked for the same, and a syncer keeps each Desired for as long as it holds.
	t.Desired = Nothing
	if len(targets) > 0 {
		t.Desired = targets[len(targets)-1].Desired
	}
	if last := t.Desired; !last.equal(&d.Terms) {
		t.Desired = &Desired{d.Goal, d.Copy, new(d.Terms)}
	} else if last.Goal != d.Goal || last.Copy != d.Copy {
		t.Desired = &Desired{d.Goal, d.Copy, last.Terms}
	}
	t.result = p.resultFor(t.Member, d.Goal)
	return append(targets, t)
}

// resultFor returns how a goal has fared in a member. One that its syncer has not been given has fared in no way yet.
func (p *planner) resultFor(member string, goal Goal) *Result {
	result, known := p.Entries[p.Ref].Results[member]
	if !known || result.Goal.Owner != goal.Owner {
		result = &Result{First: !known}
	} else if result.Goal != goal {
		result = &Result{Hash: result.Hash, Observed: result.Observed, Run: result.Run}
	}
	if p.Members[member].Unreachable {
		return new(p.unlessUnreachable(*result, member))
	}
	return result
}

// deliveries returns what each chosen member is to be asked for, in the order of spec.
func (p *planner) deliveries(spec *v1alpha1.DistributionSpec) (targets []Target) {
	x := p.object
	base := draft{Terms: Terms{Version: kube.Revision(x.ResourceVersion)}}
	base.Owner, base.Adopt = x.UID, x.Says(v1alpha1.AnnotationAdopt) || p.namespaceOf(x).Says(v1alpha1.AnnotationAdopt)
	if fields, err := x.UserFields(); err == nil && divided(spec) && !p.kind.RunOnce {
		if selector, ok := p.kind.PodSelector(fields.Object); ok {
			base.Pods = selector.String()
		}
	}
	targets = slices.Grow(targets, len(spec.Clusters))
	for i, a := range spec.Clusters {
		c, d := p.contentFor(spec, a), base
		t := Target{Member: a.Name, Assignment: &spec.Clusters[i], Behind: p.whyBehind(c)}
		d.Revision, d.Share, d.Users, d.Recorded = c.id, share(a), p.pinsIn(a.Name), p.recorded(spec, a)
		d.Replace = slices.Contains(p.previous.Spec.Replacing, a.Name) || p.inherits(a.Name)
		// With nothing to apply, the member keeps its last good copy.
		if !c.frozen {
			d.Copy, t.Broken = p.render(a, c)
			d.After, d.Tenants = p.prerequisites(a.Name, c), p.placers(a)
		}
		if c.overtaken && d.Copy != nil {
			if present, err := p.render(a, p.presentContent()); err == nil && present.Hash != d.Copy.Hash {
				d.Newer = present.Hash
			}
		}
		targets = p.add(targets, t, d)
	}
	// A claim is as it should be where no pod will ask for it, once it is bound where one does.
	if slices.ContainsFunc(targets, func(t Target) bool { return t.result.State == v1alpha1.CopyReady }) {
		for i, t := range targets {
			targets[i].unused = t.result.Idle && t.result.State == v1alpha1.CopyProgressing && !p.consumedIn(t.Member)
		}
	}
	return targets
}

// consumedIn reports whether a workload that refers to the object has pods in a member.
func (p *planner) consumedIn(member string) bool {
	return slices.ContainsFunc(p.users(), func(user *v1alpha1.Distribution) bool {
		a := record.Assignment(&user.Spec, member)
		return a != nil && (a.Replicas == nil || *a.Replicas > 0)
	})
}

// inherits reports whether a member has yet to lose the copy of an earlier object of this name, whose deletion was not undone.
func (p *planner) inherits(member string) bool {
	t := p.tombstone
	return t != nil && t.Spec.Hold == nil && !t.Spec.Release && !p.kind.RunOnce && !p.kind.Container && slices.Contains(t.Spec.Removing, member)
}

// waitsFor reports whether the object's readiness depends on a target.
func (p *planner) waitsFor(t Target, state v1alpha1.CopyState) bool {
	return t.Assignment != nil && !t.unused && !p.excused(*t.Assignment, state)
}

// recorded returns what the record says of a member's copy that a watch would not.
func (p *planner) recorded(spec *v1alpha1.DistributionSpec, a v1alpha1.Assignment) Recorded {
	stored := record.Copy(&p.previous.Status, a.Name)
	r := Recorded{Run: stored.Run, Conflict: stored.State == v1alpha1.CopyConflict}
	// A member that is back takes its part of a run up where it was, and does not start it anew.
	if p.kind.RunOnce && r.Run == "" && p.record != nil && !record.Lists(&p.record.Spec, a.Name) && record.Last(&p.record.Spec, a.Name) != nil {
		if r.Run = p.object.outcome(); r.Run == "" && a.Replicas != nil {
			r.Run = v1alpha1.RunStarted
		}
	}
	// The record speaks for this very copy only if nothing but the object's generation decides it.
	// ConfigMaps and Secrets have no generation, and no field that a member could lack.
	plain := len(spec.Overrides)+len(p.Members[a.Name].Transformers) == 0 && (spec.Rollout == nil || spec.Rollout.Phase == v1alpha1.RolloutComplete)
	same := p.object.Generation > 0 && p.object.Generation == p.previous.Status.ObjectGeneration || p.kind.Staged
	r.Whole = plain && same && slices.Contains([]v1alpha1.CopyState{v1alpha1.CopyReady, v1alpha1.CopyProgressing, v1alpha1.CopyUnhealthy}, stored.State)
	return r
}

// removals returns what each member in spec.Removing is to be asked for.
func (p *planner) removals(spec *v1alpha1.DistributionSpec) (targets []Target) {
	if len(spec.Removing) == 0 {
		return nil
	}
	users := p.users()
	for _, member := range spec.Removing {
		t, d := Target{Member: member}, draft{Goal: Goal{Owner: spec.UID}, Terms: Terms{Users: p.pinsIn(member)}}
		if p.staysForRelease(spec, &t, &d) {
			targets = p.add(targets, t, d)
			continue
		}
		switch keeper := p.keptBy(spec, member); {
		case spec.Release || !spec.Deleted && orphanIn(spec, member) != nil:
			d.Action, d.Cause = Release, p.cause(spec, member)
		case spec.Deleted && keeper != nil && p.Type != nil:
			t.Behind = "kept until " + p.rolloutName(leaderOf(keeper)) + " is complete"
			// A member that joins in mid-rollout needs it too, and a rollback needs it as it was.
			if id, user := p.pinnedByUsers(member); user != nil && p.revision(id) != nil && spec.Part == nil {
				r := p.revision(id)
				d.Revision, d.After = id, p.containersFirst()
				d.Copy, t.Broken = p.renderDeleted(spec, r, v1alpha1.Assignment{Name: member})
			}
		case spec.Deleted && spec.Hold != nil && slices.Contains(spec.Hold.Remove, member):
			t.Behind = "its deletion is held; see `flotilla approve`"
		default:
			d.Action, d.Cause, d.UsedBy = Delete, p.cause(spec, member), p.usedBy(spec, users, member)
			d.Outlives, d.Tenants = p.outlives(member), p.removers(spec, member)
		}
		targets = p.add(targets, t, d)
	}
	return targets
}

// cause says why a member loses its copy.
func (p *planner) cause(spec *v1alpha1.DistributionSpec, member string) string {
	switch {
	case spec.Deleted:
		return "the object was deleted on the hub"
	case p.purging(member):
		return "the cluster is being purged"
	case p.placed.Home != "":
		return p.placed.Home
	case record.Find(record.Withheld(spec), member) != nil:
		return "the member has gone back to a release that does not have it"
	case p.Ref.Namespace != "" && p.placed.bound != nil && p.placed.outOfBounds(member):
		return "its Namespace is not placed there"
	}
	return "the cluster is no longer chosen under " + cmp.Or(spec.Placement, "the object's annotations and references")
}

// dropRemoved takes the members that are done out of spec.
func (p *planner) dropRemoved(spec *v1alpha1.DistributionSpec) {
	var left []string
	for _, t := range p.removals(spec) {
		if !t.result.Done || !p.orphanNoted(spec, t.Member) {
			left = append(left, t.Member)
		} else if t.result.State == v1alpha1.CopyKept {
			p.event(corev1.EventTypeWarning, string(v1alpha1.CopyKept), t.Member+": "+t.result.Message)
		}
	}
	gone := sets.New(spec.Removing...).Delete(left...).Has
	spec.Former = slices.DeleteFunc(slices.Clone(spec.Former), func(a v1alpha1.Assignment) bool {
		// A rollback may bring a deleted part of a release back to where it was.
		return gone(a.Name) && (!spec.Deleted || spec.Part == nil)
	})
	spec.Orphans = slices.DeleteFunc(slices.Clone(spec.Orphans), func(o v1alpha1.Orphan) bool { return gone(o.Cluster) })
	if spec.Removing = left; len(left) == 0 && !slices.ContainsFunc(spec.Clusters, func(a v1alpha1.Assignment) bool { return a.Leaving }) {
		spec.RemovedBy = nil
	}
}

// state returns how the copy fares, and why; "" while that is not known.
func (p *planner) state(t Target) (v1alpha1.CopyState, string) {
	switch state := t.result.State; {
	case state == v1alpha1.CopyUnreachable:
	case errors.Is(t.Broken, ErrPlatformsPending):
		return "", ""
	case t.Broken != nil:
		return v1alpha1.CopyFailed, "the member keeps its last good copy: " + t.Broken.Error()
	case t.Behind != "" && (healthy(state) || state == v1alpha1.CopyWaiting):
		return v1alpha1.CopyWaiting, t.Behind
	case t.Assignment != nil && t.Desired.Action.Removes() && state == v1alpha1.CopyRemoving:
		return v1alpha1.CopyPending, "the copy of an earlier " + p.Ref.Kind + " of this name is being removed"
	}
	return t.result.State, t.result.Message
}
