package engine

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// stage takes the object's rollout a step further, and pins each member in spec to a revision.
func (t *turn) stage(ctx context.Context, spec *v1alpha1.DistributionSpec, placed *plan.Placed, previous *v1alpha1.Distribution) error {
	if spec.Hold != nil {
		// A held object's rollout stands still, even if the placement that asked for it is gone.
		return nil
	}
	policy := t.planner.RolloutPolicy(t.source, placed)
	// A revision that has failed stays held back even without the placement, until the object changes.
	if policy == nil && rollout.Failed(previous.Spec.Rollout) {
		if revisions, err := t.planner.Revise(t.source); err != nil || revisions[0].ID == previous.Spec.Rollout.Revision {
			policy = &v1alpha1.RolloutPolicy{}
		}
	}
	if policy == nil {
		spec.Clusters = slices.Clone(spec.Clusters)
		for i := range spec.Clusters {
			spec.Clusters[i].Revision, spec.Clusters[i].Since = "", nil
		}
		return nil
	}
	for _, ref := range spec.References {
		if k := t.Engine.kind(wire.KindOf(ref)); k != nil && k.Err() != nil {
			return fmt.Errorf("listing %s: %w", k.Resource.Resource, k.Err())
		}
	}
	revisions, err := t.planner.Revise(t.source)
	if err != nil {
		return err
	}
	present := revisions[0]
	if previous.Spec.Rollout == nil || previous.Spec.Rollout.Revision != present.ID {
		for _, r := range slices.Backward(revisions) {
			if err := t.revisions.Put(ctx, r); err != nil {
				return err
			}
		}
	}

	members := make(map[string]rollout.Member, len(spec.Clusters))
	for _, a := range spec.Clusters {
		members[a.Name] = t.rolloutMember(a, present, placed, previous)
	}
	step := rollout.Advance(rollout.Input{
		Policy: policy, Previous: previous.Spec.Rollout, Revision: present.ID, Clusters: spec.Clusters, Members: members,
		Paused:  previous.Annotations[api.AnnotationRolloutPaused] == "true",
		Request: previous.Annotations[api.AnnotationRolloutRequest],
		Now:     t.planner.Now, Started: t.started,
	})
	spec.Rollout, spec.Clusters = step.State, step.Clusters
	t.recheckAt(step.RecheckAt)
	return t.planner.KeepReferences(ctx, spec)
}

func (t *turn) rolloutMember(a v1alpha1.Assignment, present *revision.Revision, placed *plan.Placed, previous *v1alpha1.Distribution) rollout.Member {
	report, cluster := t.report(a.Name, t.ref), t.planner.Clusters[a.Name]
	m := rollout.Member{
		Cluster: cluster,
		New:     record.Assignment(&previous.Spec, a.Name) == nil,
		Known:   report.Tag == tag(a) && report.State != "",
		Paused:  t.paused(a.Name),
		Excused: excused(cluster, a, report.State),
	}
	if previous.Spec.Rollout == nil && !m.New {
		c, err := t.render(a, plan.Present(placed))
		m.Holds = err == nil && c.Hash == report.Hash
	}
	if !m.Known {
		return m
	}
	m.Healthy, m.Failed, m.Message = settledWell(report.State), report.Lasting, t.message(a.Name, report)
	if a.Revision != present.ID {
		return m
	}
	if _, err := t.render(a, plan.Present(placed)); err != nil && !errors.Is(err, errPlatformsPending) {
		m.Healthy, m.Failed, m.Message = false, true, err.Error()
	}
	// A change to a ConfigMap alone leaves the workload healthy, so the stage waits for the ConfigMap too.
	for _, reference := range present.References {
		part := t.report(a.Name, reference.ObjectRef)
		if reference.Revision == "" || !m.Healthy || part.Tag == "" || part.Written && part.Revision == reference.Revision || part.State == v1alpha1.CopyConflict {
			continue
		}
		m.Healthy, m.Known, m.Failed = false, part.State != "", part.Lasting
		m.Message = reference.String() + ": " + part.Message
	}
	return m
}
