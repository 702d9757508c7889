package plan

import (
	"slices"
	"strings"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// compare works out the removals that a decision implies, and what of it the guard must judge.
func (p Planner) compare(s *Source, previous *v1alpha1.DistributionSpec, placed *Placed) {
	placed.Proposal = guard.Proposal{Object: s.Ref, Precious: s.Type.Kind.Precious}
	// A Namespace that is kept where it leaves keeps its contents there.
	leaves := func(member string) bool { return placed.bound == nil || !placed.bound.Clusters[member] }
	if p.Namespace(s).Says(v1alpha1.AnnotationKeep) && s.Travels && slices.ContainsFunc(p.present(record.Members(previous)), leaves) {
		placed.Spec.Release = true
	}
	for _, member := range record.Members(previous) {
		cluster := p.Clusters[member]
		// The copies of a member that has left are its own affair.
		if cluster == nil || record.Assignment(&placed.Spec, member) != nil {
			continue
		}
		placed.Spec.Removing = append(placed.Spec.Removing, member)
		// A release that turns into a deletion is a new removal.
		decided := slices.Contains(previous.Removing, member) && !previous.Release
		if !decided && !placed.Spec.Release && !slices.Contains(placed.Decision.Moved, member) && cluster.Annotations[api.AnnotationPurge] != "true" {
			placed.Proposal.Remove = append(placed.Proposal.Remove, member)
		}
	}

	lost := previous.Placement
	if p.applies(lost, s) {
		if lost = previous.BoundBy; p.applies(lost, p.Namespace(s)) {
			return
		}
	}
	for _, a := range placed.Spec.Clusters {
		if record.Assignment(previous, a.Name) == nil {
			placed.Proposal.Add, placed.Proposal.Lost = append(placed.Proposal.Add, a.Name), lost
		}
	}
}

// applies reports whether the placement of that Kind/name still matches s. With no name, none can have been lost.
func (p Planner) applies(ref string, s *Source) bool {
	return ref == "" || s != nil && slices.ContainsFunc(p.Placements(s.Namespace), func(other *policy.Placement) bool {
		return other.Ref() == ref && other.Matches(s.Subject())
	})
}

// Hold returns the decision that stands while the guard holds a change: the previous
// one, without any removal that has yet to happen in a member that is chosen again.
func (p Planner) Hold(previous *v1alpha1.DistributionSpec, placed *Placed, hold *v1alpha1.Hold) v1alpha1.DistributionSpec {
	spec := *previous
	spec.Hold, spec.Removing = hold, nil
	spec.Clusters = p.stillJoined(spec.Clusters)
	for _, member := range p.present(previous.Removing) {
		if again := record.Assignment(&placed.Spec, member); again != nil {
			spec.Clusters = append(spec.Clusters, *again)
		} else {
			spec.Removing = append(spec.Removing, member)
		}
	}
	slices.SortFunc(spec.Clusters, func(a, b v1alpha1.Assignment) int { return strings.Compare(a.Name, b.Name) })
	return spec
}

func (p Planner) stillJoined(assignments []v1alpha1.Assignment) []v1alpha1.Assignment {
	return slices.DeleteFunc(slices.Clone(assignments), func(a v1alpha1.Assignment) bool { return p.Clusters[a.Name] == nil })
}

// present returns those of members that have not left the federation.
func (p Planner) present(members []string) []string {
	return slices.DeleteFunc(slices.Clone(members), func(name string) bool { return p.Clusters[name] == nil })
}

// Deletion returns what the deletion of s on the hub means for its copies.
func (p Planner) Deletion(s *Source) v1alpha1.DistributionSpec {
	namespace := p.Namespace(s)
	// Contents are deleted in the background whatever their parent's policy was, so its intent counts too.
	release := s.Released() || namespace.Released()
	if s.Type.CRD != "" {
		release = release || p.Hub.Source(wire.CRDs.Ref("", s.Type.CRD)).Released()
	}
	spec := v1alpha1.DistributionSpec{Object: s.Ref, UID: s.UID, Deleted: true, Release: release}

	if previous := p.Previous(s); previous != nil {
		spec.Removing = record.Members(&previous.Spec)
	} else if namespace != nil && namespace.Deleting() && p.home(s) == "" {
		// The record died with its namespace, whose own record bounds where copies can be, unless it has gone first.
		if previous := p.Previous(namespace); previous != nil {
			spec.Removing = record.Members(&previous.Spec)
		} else {
			spec.Removing = p.ClusterNames()
		}
	}
	spec.Removing = p.present(spec.Removing)
	return spec
}
