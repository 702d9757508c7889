package preview

import (
	"cmp"
	"maps"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

// outcome is where an object's plan ends, once every hold is approved and every rollout and handover is over.
type outcome struct {
	*plan.Plan
	served  *kinds.Type
	targets map[string]plan.Target
	problem string
	// stages are those of the rollout that the object moves with, unless it would go everywhere at once.
	stages []v1alpha1.StageState
}

// desired returns what a member would be asked for, which is nothing if it has no part in the object.
func (o *outcome) desired(member string) *plan.Desired {
	if o == nil || o.targets[member].Desired == nil {
		return plan.Nothing
	}
	return o.targets[member].Desired
}

func (o *outcome) same(other *outcome) bool {
	return other != nil && o.problem == other.problem && maps.EqualFunc(o.targets, other.targets, func(a, b plan.Target) bool {
		return a.Desired.Action == b.Desired.Action && a.Desired.Hash == b.Desired.Hash && a.Desired.Adopt == b.Desired.Adopt
	})
}

// outcomes plans every object in the snapshot, recording each plan for those that depend on it.
func (s *snapshot) outcomes(members map[string]*reach) (map[objectRef]*outcome, error) {
	world, err := s.world(members)
	if err != nil {
		return nil, err
	}
	stored := s.clone()
	outcomes := s.planObjects(world)
	stages, restarted := map[objectRef][]v1alpha1.StageState{}, false
	for _, r := range s.records.All() {
		if r.Spec.Unit == nil {
			continue
		}
		gathered := s.gather(world, r.Spec.Object)
		gathered.Settled = true
		state := ptr.Deref(plan.Step(gathered).Spec.Rollout, v1alpha1.RolloutState{})
		if state.Phase != v1alpha1.RolloutComplete && !rollout.Failed(&state) {
			stages[r.Spec.Object] = state.Stages
		}
		if rollout.Failed(r.Spec.Rollout) && !rollout.Failed(&state) {
			restarted, r = true, r.DeepCopy()
			r.Spec.Rollout.Phase = v1alpha1.RolloutProgressing
			stored.records.Replace(nil, r)
		}
	}
	// A change to one object of a failed release takes all the others along.
	if restarted {
		s.records = stored.records
		outcomes = s.planObjects(world)
	}
	s.noteStages(outcomes, stages)
	return outcomes, s.err
}

// noteStages gives each outcome the stages of its release, of its own rollout, or of the first workload that it moves with.
func (s *snapshot) noteStages(outcomes map[objectRef]*outcome, releases map[objectRef][]v1alpha1.StageState) {
	own := func(o *outcome) []v1alpha1.StageState {
		switch {
		case o == nil:
		case o.Spec.Part != nil:
			return releases[o.Spec.Part.Of]
		case o.Spec.Rollout != nil && !rollout.Failed(o.Spec.Rollout) && !o.Spec.Deleted:
			return o.Spec.Rollout.Stages
		}
		return nil
	}
	for ref, o := range outcomes {
		if o.stages = own(o); o.Staged && o.Spec.Rollout == nil {
			for _, user := range slices.Backward(s.records.Dependents(ref)) {
				if stages := own(outcomes[user]); stages != nil {
					o.stages = stages
				}
			}
		}
	}
}

func (s *snapshot) planObjects(world *plan.World) map[objectRef]*outcome {
	order := map[objectRef]int{}
	for _, r := range s.records.All() {
		if r.Spec.Deleted {
			order[r.Spec.Object] = last
		}
	}
	objects := slices.DeleteFunc(slices.Collect(maps.Values(s.objects)), func(x *plan.Object) bool { return x == nil || s.only != nil && !s.only.Has(x.Ref) })
	// Working out what the user wrote is most of an object's plan, and the result is kept.
	onEveryCore(s.ctx, len(objects), func(i int) {
		// So is a panic, which comes again below, where the server recovers from it.
		defer func() { _ = recover() }()
		planOrder(objects[i])
	})
	for _, x := range objects {
		order[x.Ref] = planOrder(x)
		if namespace := kube.Namespaces.Ref("", x.Namespace); x.Namespace != "" && s.Object(namespace) != nil {
			order[namespace] = first
		}
	}
	refs := slices.SortedFunc(maps.Keys(order), func(a, b objectRef) int { return cmp.Or(order[a]-order[b], record.Compare(a, b)) })

	outcomes, stored := map[objectRef]*outcome{}, map[objectRef]*v1alpha1.Distribution{}
	for _, ref := range refs {
		if t := s.types[kube.KindOf(ref)]; t != nil && t.Enabled(s.settings) {
			stored[ref], _ = s.records.Get(ref)
			outcomes[ref] = s.outcome(world, ref)
		}
	}
	// Where placing is opt-in, a Namespace follows its contents.
	for _, ref := range refs {
		if now, _ := s.records.Get(ref); kube.Namespaces.Has(ref) && s.settings.DefaultPlacement == "None" && now != nil {
			s.records.Replace(now, stored[ref])
			outcomes[ref] = s.outcome(world, ref)
		}
	}
	return outcomes
}

// Namespaces come before their contents, workloads before what follows them, and that before what follows it in turn.
const (
	first = iota
	workloads
	referrers
	last
)

func planOrder(x *plan.Object) int {
	if kube.Namespaces.Has(x.Ref) {
		return first
	}
	if x.Synced {
		fields, err := x.UserFields()
		switch kind := x.Type.Kind(); {
		case err != nil:
		case kind.Referable && len(fields.References) > 0:
			return referrers
		case kind.HasPods() || fields.Workload != nil || len(fields.References) > 0:
			return workloads
		}
	}
	return last
}

func (s *snapshot) outcome(world *plan.World, ref objectRef) *outcome {
	gathered := s.gather(world, ref)
	gathered.Settled = true
	o := &outcome{Plan: plan.Step(gathered), served: gathered.Type, targets: map[string]plan.Target{}}
	for _, t := range o.Targets {
		o.targets[t.Member] = t
	}
	if o.Err != nil {
		o.problem = o.Err.Error()
	}
	if o.Placed == nil {
		return o
	}
	o.problem = o.Placed.Decision.Problem
	for _, r := range o.Revisions {
		s.planned[r.ID] = r
	}
	settled := &v1alpha1.Distribution{Spec: o.Spec}
	settled.Spec.Object, settled.Spec.FormerReferences = ref, nil
	if previous := gathered.Entries[ref].Record; previous != nil {
		settled.Status = previous.Status
	}
	// What follows a workload that is released must still see that.
	if !settled.Spec.Release {
		settled.Spec.Removing = nil
	}
	s.records.Replace(nil, settled)
	return o
}
