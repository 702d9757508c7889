package engine

import (
	"context"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

var (
	deployments = wire.NewResource("apps", "v1", "deployments", "Deployment", true)
	replicaSets = wire.NewResource("apps", "v1", "replicasets", "ReplicaSet", true)
)

// rollUp writes the members' combined status on the hub object, and reports whether it had changed.
func (t *turn) rollUp(ctx context.Context, spec *v1alpha1.DistributionSpec, targets []target, placed *plan.Placed) (bool, error) {
	source, kind := t.source, t.source.Type.Kind
	// An object that acts on the hub too has a status of its own there.
	if !kind.HasStatus || placed.Home != "" || source.Labels[v1alpha1.LabelTarget] == v1alpha1.TargetBoth {
		return false, nil
	}
	fleet, known := t.fleetState(spec, targets)
	if !known {
		return false, nil
	}
	fleet.Divided = placed.Decision.Divided
	return t.writeStatus(ctx, fleet)
}

func (t *turn) writeStatus(ctx context.Context, fleet kinds.Fleet) (bool, error) {
	source, kind := t.source, t.source.Type.Kind
	hub, err := source.Unstructured(source.Type.Resource)
	if err != nil {
		return false, err
	}
	status := kind.Rollup(hub, fleet)
	if status == nil {
		return false, nil
	}
	if deployments.Has(t.ref) && source.Labels["app.kubernetes.io/managed-by"] == "Helm" {
		if err := t.writeShadow(ctx, kinds.Shadow(hub, status)); err != nil {
			return false, fmt.Errorf("writing the ReplicaSet that Helm waits on: %w", err)
		}
	}
	if stored, _ := hub.Object["status"].(map[string]any); equality.Semantic.DeepEqual(status, stored) {
		return false, nil
	}

	hub.Object["status"] = status
	unstructured.RemoveNestedField(hub.Object, "metadata", "managedFields")
	reply, err := t.hub.Update(ctx, source.Type.Resource, t.ref.Namespace, t.ref.Name, hub.Object, "status")
	if err != nil {
		return false, fmt.Errorf("writing its status: %w", err)
	}
	t.kind.Note(reply)
	if now := t.Source(t.ref); now != nil && now.ResourceVersion == reply.ResourceVersion {
		now.Inherit(source)
	}
	return true, nil
}

// fleetState returns what a roll-up goes by, unless members have yet to be looked at since the start.
func (t *turn) fleetState(spec *v1alpha1.DistributionSpec, targets []target) (fleet kinds.Fleet, known bool) {
	fleet.Now = t.planner.Now
	if rollout.Failed(spec.Rollout) {
		fleet.Failure = spec.Rollout.Message
	}
	for _, next := range targets {
		state, message := t.state(next)
		if next.assignment == nil || excused(t.planner.Clusters[next.member], *next.assignment, state) {
			continue
		}
		if state == "" && next.report.First {
			return fleet, false
		}
		m := kinds.Member{Name: next.member, Seen: next.report.Seen}
		switch m.Current = next.report.Written && next.behind == ""; state {
		case v1alpha1.CopyFailed, v1alpha1.CopyConflict:
			m.Current, m.Problem, m.Failed = false, message, next.report.Lasting || next.broken != nil
		case v1alpha1.CopyUnreachable, v1alpha1.CopyPaused:
			m.Problem = message
		}
		fleet.Members = append(fleet.Members, m)
	}
	return fleet, true
}

// writeShadow keeps the hub-only ReplicaSet by which Helm 3 judges a Deployment.
func (t *turn) writeShadow(ctx context.Context, shadow *appsv1.ReplicaSet) error {
	k := t.Engine.kind(replicaSets.GroupKind())
	if k == nil || shadow == nil {
		return nil
	}
	shadow.APIVersion, shadow.Kind = replicaSets.GroupVersion().String(), replicaSets.Kind
	stored := &appsv1.ReplicaSet{}
	keep := func(reply *wire.Object, err error) error {
		if err == nil {
			k.Note(reply)
			stored, err = wire.Decode[appsv1.ReplicaSet](reply)
		}
		return err
	}
	setStatus := func(status appsv1.ReplicaSetStatus) error {
		status.ObservedGeneration = stored.Generation
		if equality.Semantic.DeepEqual(status, stored.Status) {
			return nil
		}
		stored.TypeMeta, stored.Status = shadow.TypeMeta, status
		return keep(t.hub.Update(ctx, replicaSets, shadow.Namespace, shadow.Name, stored, "status"))
	}

	var err error
	if existing := k.Get(shadow.Namespace, shadow.Name); existing == nil {
		err = keep(t.hub.Create(ctx, replicaSets, shadow.Namespace, shadow))
	} else if stored, err = wire.Decode[appsv1.ReplicaSet](existing.Object); err == nil && (existing.Travels || !metav1.IsControlledBy(stored, t.source)) {
		// The garbage collector is about to remove an earlier Deployment's. A user's own is left alone.
		t.recheck(time.Second)
		return nil
	} else if err == nil && !equality.Semantic.DeepEqual(stored.Spec, shadow.Spec) {
		// Spec and status are two writes, and the new template must never be seen with the old one's counts.
		if err = setStatus(appsv1.ReplicaSetStatus{}); err == nil {
			stored.TypeMeta, stored.Spec, stored.Labels = shadow.TypeMeta, shadow.Spec, shadow.Labels
			err = keep(t.hub.Update(ctx, replicaSets, shadow.Namespace, shadow.Name, stored))
		}
	}
	if err != nil {
		return err
	}
	return setStatus(shadow.Status)
}
