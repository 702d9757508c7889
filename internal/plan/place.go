package plan

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// ErrNamespacePending means that an object's Namespace has to be placed first.
var ErrNamespacePending = errors.New("its Namespace has not been placed yet")

// Placed is where an object should be.
type Placed struct {
	// Spec is the decision as it would be recorded, before any rollout step.
	Spec v1alpha1.DistributionSpec
	// Proposal is the part of the change that the guard must let through.
	Proposal  guard.Proposal
	Placement *policy.Placement
	Overrides []*policy.Override
	Decision  placement.Decision
	// Home says why the object stays on the hub, if it does.
	Home string

	bound *placement.Bound
	// Tentative says that an autoscaler's shares rest on a change to its workload that the guard has yet to judge.
	Tentative bool
}

// Place decides which clusters should hold s, and which should lose it.
func (p Planner) Place(s *Source, observed map[string]placement.Observed) (*Placed, error) {
	placed := &Placed{Spec: v1alpha1.DistributionSpec{Object: s.Ref, UID: s.UID, Release: s.Says(v1alpha1.AnnotationKeep)}}
	previous := p.Previous(s)
	if placed.Home = p.home(s); placed.Home == "" {
		if err := p.choose(s, previous, observed, placed); err != nil {
			return nil, err
		}
	}
	if previous != nil {
		p.compare(s, &previous.Spec, placed)
	}
	return placed, nil
}

func (p Planner) home(s *Source) string {
	switch namespace := p.Namespace(s); {
	case !s.Travels && s.Labels[v1alpha1.LabelTarget] == v1alpha1.TargetHub:
		return "it has the label " + v1alpha1.LabelTarget + "=hub"
	case !s.Travels:
		return "objects like it are for the hub"
	case namespace != nil && namespace.Labels[v1alpha1.LabelTarget] == v1alpha1.TargetHub:
		return "its Namespace has the label " + v1alpha1.LabelTarget + "=hub"
	}
	return ""
}

func (p Planner) optIn() bool { return p.Settings.DefaultPlacement == "None" }

// input gathers what placement needs of any object.
func (p Planner) input(s *Source) placement.Input {
	in := placement.Input{
		Fleet:              p.fleet,
		Now:                p.Now,
		Settled:            p.Settled,
		Subject:            s.Subject(),
		Annotations:        s.Annotations,
		Placement:          policy.Winner(p.Placements(s.Namespace), s.Subject()),
		Immovable:          s.Type.Kind.Immovable,
		UnschedulableAfter: p.Settings.UnschedulableAfter,
	}
	if previous := p.Previous(s); previous != nil {
		in.Previous = previous.Spec.Clusters
	}
	return in
}

func (p Planner) choose(s *Source, previous *v1alpha1.Distribution, observed map[string]placement.Observed, placed *Placed) error {
	written, err := s.Written()
	if err != nil {
		return err
	}
	if shared, err := p.shareAutoscaler(s, written.Scales, observed, placed); shared || err != nil {
		return err
	}
	in := p.input(s)
	in.Autoscaled = p.autoscaled(s, observed)
	in.DefaultNone, in.Workload, in.Observed, in.Explain = p.optIn(), written.Workload, observed, p.Explain
	if in.Bound, err = p.bound(s); err != nil {
		return err
	}
	placed.bound = in.Bound
	// A built-in Namespace has no record of its own in which the loss of its placement would show.
	if scope.BuiltinNamespace(s.Namespace) {
		if winner := p.input(p.Namespace(s)).Placement; winner != nil {
			placed.Spec.BoundBy = winner.Ref()
		}
	}
	in.Followed = p.followed(s, previous, in.Placement)
	if placed.Decision, err = placement.Decide(in); err != nil {
		return err
	}
	placed.Spec.Clusters = placed.Decision.Clusters
	if s.Type.Kind.RunOnce && finished(s) {
		keepFinishedRun(in.Previous, placed)
	}

	if placed.Placement = in.Placement; in.Placement != nil {
		placed.Spec.Placement = in.Placement.Ref()
	}
	placed.Overrides = p.Overrides(s)
	for _, o := range placed.Overrides {
		placed.Spec.Overrides = append(placed.Spec.Overrides, o.Ref())
	}
	placed.Spec.References = slices.Clone(written.References)
	if p.optIn() && s.Namespace != "" && !scope.BuiltinNamespace(s.Namespace) {
		placed.Spec.References = append(placed.Spec.References, wire.Namespaces.Ref("", s.Namespace))
	}
	return nil
}

// bound returns the clusters of the Namespace that holds s.
func (p Planner) bound(s *Source) (*placement.Bound, error) {
	if s.Namespace == "" {
		return nil, nil
	}
	namespace := p.Namespace(s)
	if namespace == nil {
		return nil, ErrNamespacePending
	}
	in := p.input(namespace)
	decision, err := placement.Decide(in)
	if err != nil {
		return nil, fmt.Errorf("its Namespace cannot be placed: %w", err)
	}
	// A narrower Namespace binds at once. A wider one counts when it is recorded, since the guard may hold it.
	var recorded *v1alpha1.DistributionSpec
	if namespace.Travels && namespace.Type.Enabled(p.Settings) {
		previous := p.Previous(namespace)
		if previous == nil {
			return nil, ErrNamespacePending
		}
		if followsContents := p.optIn() && previous.Spec.Placement == ""; !followsContents {
			recorded = &previous.Spec
		}
	}
	bound := &placement.Bound{Namespace: s.Namespace, Clusters: make(map[string]bool, len(decision.Clusters))}
	for _, a := range decision.Clusters {
		if recorded == nil || record.Assignment(recorded, a.Name) != nil {
			bound.Clusters[a.Name] = true
		}
	}
	return bound, nil
}

// followed returns the clusters in which something needs s.
func (p Planner) followed(s *Source, previous *v1alpha1.Distribution, winner *policy.Placement) map[string]string {
	isNamespace := wire.Namespaces.Has(s.Ref)
	if isNamespace && (winner != nil || !p.optIn()) {
		return nil
	}
	followed := map[string]string{}
	for _, referrer := range p.Hub.Referrers(s.Ref) {
		for _, member := range record.Members(&referrer.Spec) {
			if followed[member] == "" {
				followed[member] = referrer.Spec.Object.Kind + "/" + referrer.Spec.Object.Name
			}
		}
	}
	// A Namespace that followed its contents does not vanish between one object and the next.
	if isNamespace && previous != nil && previous.Spec.Placement == "" {
		for _, a := range previous.Spec.Clusters {
			if followed[a.Name] == "" {
				followed[a.Name] = "its earlier contents"
			}
		}
	}
	return followed
}

// finished reports whether the hub's Job or Pod has ended.
func finished(s *Source) bool {
	stored, err := s.Unstructured(s.Type.Resource)
	if err != nil {
		return false
	}
	if phase, _, _ := unstructured.NestedString(stored.Object, "status", "phase"); phase == "Succeeded" || phase == "Failed" {
		return true
	}
	run := s.Type.Kind.Observe(stored).Run
	return run == v1alpha1.RunSucceeded || run == v1alpha1.RunFailed
}

// keepFinishedRun lets a run that has ended leave clusters, and never reach another.
func keepFinishedRun(previous []v1alpha1.Assignment, placed *Placed) {
	chosen := placed.Spec
	placed.Spec.Clusters = slices.DeleteFunc(slices.Clone(previous), func(a v1alpha1.Assignment) bool {
		return record.Assignment(&chosen, a.Name) == nil
	})
	for i, reason := range placed.Decision.Reasons {
		if reason.Chosen && record.Assignment(&placed.Spec, reason.Cluster) == nil {
			placed.Decision.Reasons[i] = placement.Reason{Cluster: reason.Cluster, Rule: "it has finished, and is not run again"}
		}
	}
}
