package plan

import (
	"fmt"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Scales is what an autoscaler scales, and within which bounds.
type Scales struct {
	Target   v1alpha1.ObjectRef
	Min, Max int32
}

// Scales returns nil unless s is an autoscaler. s may be nil.
func (s *Source) Scales() *Scales {
	if s == nil || !wire.Autoscalers.Has(s.Ref) {
		return nil
	}
	written, err := s.Written()
	if err != nil {
		return nil
	}
	return written.Scales
}

// autoscalerOf returns the autoscaler that is shared with a workload: of several, the first by name.
func (p Planner) autoscalerOf(workload *Source) (first *Source) {
	if kind := workload.Type.Kind; kind.ReplicasPath == nil || kind.RunOnce {
		return nil
	}
	for _, s := range p.Hub.Autoscalers(workload.Ref) {
		if scales := s.Scales(); scales != nil && scales.Target == workload.Ref && !s.Deleting() && s.Type.Enabled(p.Settings) &&
			p.home(s) == "" && (first == nil || s.Name < first.Name) {
			first = s
		}
	}
	return first
}

func isShared(r *v1alpha1.Distribution) bool {
	if r == nil || len(r.Spec.Clusters) == 0 {
		// Between the last share that goes and the first that comes, there is none.
		return r != nil && len(r.Spec.Removing) > 0
	}
	return r.Spec.Clusters[0].Replicas != nil
}

// autoscaled describes a workload's autoscaler, if it has one.
func (p Planner) autoscaled(workload *Source, observed map[string]placement.Observed) *placement.Autoscaled {
	s := p.autoscalerOf(workload)
	if s == nil {
		return nil
	}
	scales, own, target := s.Scales(), p.Previous(s), p.Previous(workload)
	a := &placement.Autoscaled{Name: s.Name, Min: scales.Min, Max: scales.Max, Shared: isShared(own), Observed: map[string]placement.Scaling{}}
	if a.Shared {
		a.Shares = own.Spec.Clusters
	} else if own == nil {
		own = &v1alpha1.Distribution{}
	}
	if target == nil {
		return a
	}
	for _, member := range record.Members(&target.Spec) {
		scaler, pods := record.Copy(&own.Status, member), record.Copy(&target.Status, member)
		running := ptr.Deref(pods.Replicas, 0)
		o := ptr.Deref(observed[member].Scaling,
			placement.Scaling{Max: max(ptr.Deref(scaler.Replicas, 0), running), Replicas: running, Ready: pods.ReadyReplicas})
		if assigned := record.Assignment(&target.Spec, member); assigned == nil || slices.Contains(own.Spec.Removing, member) {
			// Nothing is reported of a copy on its way out, so no member grows until it has gone.
			o.Max = max(o.Max, scales.Max)
		} else {
			o.Max = max(o.Max, ptr.Deref(assigned.Replicas, 0))
		}
		a.Observed[member] = o
	}
	return a
}

// shareAutoscaler places the autoscaler of a divided workload, and reports false for any other object.
// It goes where the workload does, whatever its own placement says, so neither the guard nor a rollout has a part in it.
func (p Planner) shareAutoscaler(s *Source, scales *Scales, observed map[string]placement.Observed, placed *Placed) (bool, error) {
	if scales == nil || wire.Autoscalers.Has(scales.Target) {
		return false, nil
	}
	previous, workload, recorded := p.Previous(s), p.Hub.Source(scales.Target), p.Hub.Record(scales.Target)
	named := scales.Target.Kind + "/" + scales.Target.Name
	decision := placement.Decision{Divided: true}
	switch {
	case recorded != nil && (workload == nil || workload.Deleting() || recorded.Spec.Hold != nil):
		// The workload's copies stand still for now, and so do the shares.
		if held := recorded.Spec.Hold; held != nil && isShared(recorded) && !isShared(previous) {
			return false, fmt.Errorf("a change to %s, which it scales, is held; see `flotilla approve %s`", named, held.ID)
		} else if !isShared(previous) {
			return false, nil
		}
		decision.Clusters = p.stillJoined(previous.Spec.Clusters)
	case workload == nil || !workload.Type.Enabled(p.Settings):
		return false, nil
	default:
		first := p.autoscalerOf(workload)
		if first == nil {
			return false, nil
		}
		theirs, err := p.Place(workload, observed)
		switch {
		case err != nil:
			return false, fmt.Errorf("placing %s, which it scales: %w", named, err)
		case !theirs.Decision.Divided:
			return false, nil
		case first.Name != s.Name:
			return false, fmt.Errorf("%s already has the autoscaler %s; delete one of the two", named, first.Name)
		}
		decision.Clusters, placed.Tentative = theirs.Decision.Autoscaler, !theirs.Proposal.Empty()
	}

	placed.Spec.Clusters, placed.Overrides = decision.Clusters, p.Overrides(s)
	for _, o := range placed.Overrides {
		placed.Spec.Overrides = append(placed.Spec.Overrides, o.Ref())
	}
	if previous != nil {
		decision.Moved = slices.DeleteFunc(record.Members(&previous.Spec), func(member string) bool { return record.Assignment(&placed.Spec, member) != nil })
	}
	if len(decision.Clusters) == 0 {
		decision.Problem = "no cluster runs " + named + ", which it scales"
	}
	if p.Explain {
		decision.Reasons = p.explainShares(&placed.Spec, scales, named)
	}
	placed.Decision = decision
	return true, nil
}

func (p Planner) explainShares(spec *v1alpha1.DistributionSpec, scales *Scales, workload string) (reasons []placement.Reason) {
	for _, name := range p.ClusterNames() {
		reason := placement.Reason{Cluster: name, Rule: "has no share of " + workload + ", which is divided"}
		if a := record.Assignment(spec, name); a != nil {
			reason.Chosen, reason.Rule = true, "goes with "+workload+", which is divided"
			reason.Replicas = fmt.Sprintf("scales from %d to %d, of the hub's %d to %d", ptr.Deref(a.MinReplicas, 1), *a.Replicas, scales.Min, scales.Max)
		}
		reasons = append(reasons, reason)
	}
	return reasons
}
