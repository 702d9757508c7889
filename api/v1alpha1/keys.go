package v1alpha1

// Keys that users put on any object.
const (
	// LabelTarget says where an object takes effect: hub, members or both.
	LabelTarget = "flotilla.dev/target"
	// AnnotationClusters is a label selector that bounds an object's clusters.
	AnnotationClusters = "flotilla.dev/clusters"
	// AnnotationAdopt, when "true", takes over a member's own object of the same name.
	AnnotationAdopt = "flotilla.dev/adopt"
	// AnnotationKeep, when "true", releases copies instead of deleting them.
	AnnotationKeep = "flotilla.dev/keep"
)

// Values of LabelTarget.
const (
	TargetHub     = "hub"
	TargetMembers = "members"
	TargetBoth    = "both"
)

// Marks that only Flotilla writes.
const (
	// LabelFederation names, on a copy, the federation that it belongs to.
	LabelFederation = "flotilla.dev/federation"
	// AnnotationHash is, on a copy, the digest of what was last applied.
	AnnotationHash = "flotilla.dev/hash"
	// AnnotationOrphan records on a hub object that it was deleted with --cascade=orphan.
	AnnotationOrphan = "flotilla.dev/orphan"
	// Finalizer holds a hub object until its copies are dealt with.
	Finalizer = "flotilla.dev/sync"
	// FieldManager is the name under which copies are applied.
	FieldManager = "flotilla"
)

// Taints that the cordon and drain commands set on a Cluster.
const (
	// TaintCordoned has the effect NoSchedule.
	TaintCordoned = "flotilla.dev/cordoned"
	// TaintDraining has the effect NoExecute.
	TaintDraining = "flotilla.dev/draining"
)

// SystemNamespace holds Flotilla's own objects, on the hub and in members.
const SystemNamespace = "flotilla-system"

// ConditionReady is the summary condition of every Flotilla kind.
const ConditionReady = "Ready"
