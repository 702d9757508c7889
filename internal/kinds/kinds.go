// Package kinds is the registry of what is special about each kind: its replicas, its health,
// how its copies' statuses combine into the hub object's, and what it refers to.
// Everything here is a pure function.
package kinds

import (
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is what is special about one kind. The zero value is a kind with nothing special.
type Kind struct {
	// HasStatus says that copies must be watched whole, not by their metadata only.
	HasStatus bool
	// RunOnce says that a copy is created once in each member, and never again.
	RunOnce bool
	// Precious says that removing a copy may lose data.
	Precious bool
	// Immovable says that a copy cannot be replaced by one in another member.
	Immovable bool
	// Staged says that a change rolls out with the workloads that refer to the object.
	Staged bool
	// ReplicasPath leads to the number of replicas, or to a Job's parallelism. It is nil if there is none.
	ReplicasPath []string

	role               role
	podSpecPath        []string
	statusReplicasPath []string
	strategyField      string
	// observe fills in o, which starts out Healthy.
	observe func(k Kind, obj map[string]any, o *Observation)
	rollup  func(k Kind, hub *unstructured.Unstructured, f Fleet) map[string]any
}

type role int

const (
	roleJob role = iota + 1
	roleAutoscaler
)

var (
	specReplicas = []string{"spec", "replicas"}
	templateSpec = []string{"spec", "template", "spec"}
)

var builtin = map[schema.GroupKind]Kind{
	{Kind: "ConfigMap"}:             {Staged: true},
	{Kind: "Secret"}:                {Staged: true},
	{Kind: "PersistentVolume"}:      {Precious: true, Immovable: true},
	{Kind: "PersistentVolumeClaim"}: {Precious: true, Immovable: true, observe: observeClaim, rollup: typed(rollupClaim)},
	{Kind: "Service"}:               {observe: observeService, rollup: typed(rollupService)},
	{Kind: "Pod"}:                   {RunOnce: true, podSpecPath: []string{"spec"}, observe: observePod, rollup: typed(rollupPod)},
	{Kind: "ReplicationController"}: {
		ReplicasPath: specReplicas, podSpecPath: templateSpec, observe: observeReplicaSet, rollup: typed(rollupReplicaSet),
	},
	{Group: "apps", Kind: "ReplicaSet"}: {
		ReplicasPath: specReplicas, podSpecPath: templateSpec, observe: observeReplicaSet, rollup: typed(rollupReplicaSet),
	},
	{Group: "apps", Kind: "Deployment"}: {
		strategyField: "strategy",
		ReplicasPath:  specReplicas, podSpecPath: templateSpec, observe: observeDeployment, rollup: typed(rollupDeployment),
	},
	{Group: "apps", Kind: "StatefulSet"}: {
		Precious: true, strategyField: "updateStrategy",
		ReplicasPath: specReplicas, podSpecPath: templateSpec, observe: observeStatefulSet, rollup: typed(rollupStatefulSet),
	},
	{Group: "apps", Kind: "DaemonSet"}: {podSpecPath: templateSpec, observe: observeDaemonSet, rollup: typed(rollupDaemonSet)},
	{Group: "batch", Kind: "Job"}: {
		RunOnce: true, role: roleJob,
		ReplicasPath: []string{"spec", "parallelism"}, podSpecPath: templateSpec, observe: observeJob, rollup: typed(rollupJob),
	},
	{Group: "batch", Kind: "CronJob"}: {
		podSpecPath: []string{"spec", "jobTemplate", "spec", "template", "spec"}, observe: observeCronJob, rollup: typed(rollupCronJob),
	},
	{Group: "networking.k8s.io", Kind: "Ingress"}:                     {observe: observeIngress, rollup: typed(rollupIngress)},
	{Group: "policy", Kind: "PodDisruptionBudget"}:                    {observe: observeBudget, rollup: typed(rollupBudget)},
	{Group: "autoscaling", Kind: "HorizontalPodAutoscaler"}:           {role: roleAutoscaler, observe: observeAutoscaler, rollup: typed(rollupAutoscaler)},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}: {Precious: true, observe: observeCRD},
}

// For returns the entry of a built-in kind, and a plain entry for any other.
func For(gk schema.GroupKind) Kind {
	k := builtin[gk]
	k.HasStatus = k.observe != nil
	return k
}

// ForCustom returns the entry of a custom resource. hasStatus says that it has the status subresource.
// The paths are those of its scale subresource, such as ".spec.replicas", or empty.
func ForCustom(_ schema.GroupKind, hasStatus bool, specReplicasPath, statusReplicasPath string) Kind {
	k := Kind{HasStatus: hasStatus, ReplicasPath: splitPath(specReplicasPath), statusReplicasPath: splitPath(statusReplicasPath)}
	if hasStatus {
		k.observe, k.rollup = observeCustom, rollupCustom
	}
	return k
}

func splitPath(path string) []string {
	if path == "" {
		return nil
	}
	return strings.Split(strings.TrimPrefix(path, "."), ".")
}
