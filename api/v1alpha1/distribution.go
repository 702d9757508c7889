package v1alpha1

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// Distribution records where a namespaced object goes, and how each copy fares.
// Only Flotilla writes it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:shortName=dist
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.object.kind`
// +kubebuilder:printcolumn:name="Object",type=string,JSONPath=`.spec.object.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Placement",type=string,JSONPath=`.spec.placement`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type Distribution struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the decision. It is stored before any member is written to.
	Spec DistributionSpec `json:"spec"`
	// Status is what the members were last seen to hold.
	Status DistributionStatus `json:"status,omitzero"`
}

// DistributionList is a list of Distributions.
// +kubebuilder:object:root=true
type DistributionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []Distribution `json:"items"`
}

// ClusterDistribution is the Distribution of a cluster-scoped object, or of a deleted object whose copies remain.
// Only Flotilla writes it.
// +kubebuilder:object:root=true
// +kubebuilder:resource:scope=Cluster,shortName=cdist
// +kubebuilder:printcolumn:name="Kind",type=string,JSONPath=`.spec.object.kind`
// +kubebuilder:printcolumn:name="Object",type=string,JSONPath=`.spec.object.name`
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].status`
// +kubebuilder:printcolumn:name="Reason",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].reason`
// +kubebuilder:printcolumn:name="Placement",type=string,JSONPath=`.spec.placement`
// +kubebuilder:printcolumn:name="Message",type=string,JSONPath=`.status.conditions[?(@.type=="Ready")].message`,priority=1
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=`.metadata.creationTimestamp`
type ClusterDistribution struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	// Spec is the decision. It is stored before any member is written to.
	Spec DistributionSpec `json:"spec"`
	// Status is what the members were last seen to hold.
	Status DistributionStatus `json:"status,omitzero"`
}

// ClusterDistributionList is a list of ClusterDistributions.
// +kubebuilder:object:root=true
type ClusterDistributionList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []ClusterDistribution `json:"items"`
}

// ObjectRef names an object, on the hub and in members alike.
type ObjectRef struct {
	// Group is the API group; empty for the core group.
	Group string `json:"group,omitempty"`
	// Kind is the object's kind.
	Kind string `json:"kind"`
	// Namespace is empty for a cluster-scoped object.
	Namespace string `json:"namespace,omitempty"`
	// Name is the object's name.
	Name string `json:"name"`
}

// String returns Kind/name or Kind/namespace/name.
func (r ObjectRef) String() string {
	if r.Namespace == "" {
		return r.Kind + "/" + r.Name
	}
	return r.Kind + "/" + r.Namespace + "/" + r.Name
}

// DistributionSpec is Flotilla's decision about one object.
// +kubebuilder:validation:XValidation:rule="!has(self.deleted) || !self.deleted || !has(self.clusters)",message="a deleted object is placed nowhere"
// +structType=atomic
type DistributionSpec struct {
	// Object is the hub object.
	Object ObjectRef `json:"object"`
	// UID is the hub object's UID.
	UID types.UID `json:"uid,omitempty"`
	// Deleted marks the record of an object that is gone from the hub.
	Deleted bool `json:"deleted,omitempty"`
	// Placement is the winning policy, as Kind/name; empty when none matches.
	Placement string `json:"placement,omitempty"`
	// BoundBy is the placement that bounds the object's Namespace, if that is a built-in one such as default.
	BoundBy string `json:"boundBy,omitempty"`
	// Overrides are the overrides that match, as Kind/name, in the order in which they apply.
	Overrides []string `json:"overrides,omitempty"`
	// Clusters are the members that should hold a copy, sorted by name.
	Clusters []Assignment `json:"clusters,omitempty"`
	// Removing are the members whose copy is to go.
	Removing []string `json:"removing,omitempty"`
	// Release says that those copies are unmarked and left in place, not deleted.
	Release bool `json:"release,omitempty"`
	// References are the objects that follow this one.
	References []ObjectRef `json:"references,omitempty"`
	// Hold is a change that waits for `flotilla approve`.
	Hold *Hold `json:"hold,omitempty"`
	// Rollout is the state of the staged rollout, if the placement asks for one.
	Rollout *RolloutState `json:"rollout,omitempty"`
}

// Assignment is what one member should hold.
type Assignment struct {
	// Name is the cluster's name.
	Name string `json:"name"`
	// Replicas is the member's part of a divided workload: replicas, a Job's parallelism or an autoscaler's maximum.
	Replicas *int32 `json:"replicas,omitempty"`
	// MinReplicas is the member's part of a divided autoscaler's minimum.
	MinReplicas *int32 `json:"minReplicas,omitempty"`
	// Completions is the member's part of a divided Job's completions.
	Completions *int32 `json:"completions,omitempty"`
	// Limit is how many replicas the member was found to have room for.
	Limit *int32 `json:"limit,omitempty"`
	// LimitedAt is when Limit was found.
	LimitedAt *metav1.Time `json:"limitedAt,omitempty"`
	// Leaving says that the copy stays only until its replacements are ready.
	Leaving bool `json:"leaving,omitempty"`
	// FailedOver says that the member's work has been moved because it was unready.
	FailedOver bool `json:"failedOver,omitempty"`
	// Followed says that the copy is there only because a workload referred to it.
	Followed bool `json:"followed,omitempty"`
	// Revision is the revision that the member is pinned to under a staged rollout.
	Revision string `json:"revision,omitempty"`
	// Since is when the member was given a revision on which it has yet to become healthy.
	Since *metav1.Time `json:"since,omitempty"`
}

// Hold is one object's part of a change that the guard has stopped.
type Hold struct {
	// ID is shared by all objects that were held together.
	ID string `json:"id"`
	// Reason says why the change is held.
	Reason string `json:"reason"`
	// Remove are the members that would lose their copy.
	Remove []string `json:"remove,omitempty"`
	// Add are the members that would gain one.
	Add []string `json:"add,omitempty"`
}

// RolloutPhase is where a staged rollout stands.
type RolloutPhase string

// The phases of a staged rollout.
const (
	RolloutProgressing      RolloutPhase = "Progressing"
	RolloutSoaking          RolloutPhase = "Soaking"
	RolloutAwaitingApproval RolloutPhase = "AwaitingApproval"
	RolloutPaused           RolloutPhase = "Paused"
	RolloutComplete         RolloutPhase = "Complete"
	RolloutHalted           RolloutPhase = "Halted"
	RolloutRolledBack       RolloutPhase = "RolledBack"
)

// RolloutState is the progress of a staged rollout.
type RolloutState struct {
	// Revision is the digest of the object with its overrides, ConfigMaps and Secrets.
	Revision string `json:"revision"`
	// LastGood is the last revision on which every member was healthy.
	LastGood string `json:"lastGood,omitempty"`
	// Previous is the good revision before LastGood, to which a complete rollout can be undone.
	Previous string `json:"previous,omitempty"`
	// Phase is where the rollout stands.
	Phase RolloutPhase `json:"phase"`
	// Stages are the stages with their members, in order.
	Stages []StageState `json:"stages,omitempty"`
	// Stage names the stage in progress.
	Stage string `json:"stage,omitempty"`
	// HealthySince is when that stage's soak began.
	HealthySince *metav1.Time `json:"healthySince,omitempty"`
	// Message says what the rollout waits for, or why it failed.
	Message string `json:"message,omitempty"`
	// Request is the last promote or undo request that was carried out.
	Request string `json:"request,omitempty"`
}

// StageState is one stage of a rollout.
type StageState struct {
	// Name is the stage's name.
	Name string `json:"name"`
	// Clusters are the stage's members.
	Clusters []string `json:"clusters,omitempty"`
	// Passed says that the rollout has moved past this stage.
	Passed bool `json:"passed,omitempty"`
}

// DistributionStatus is what the members were last seen to hold.
// +structType=atomic
type DistributionStatus struct {
	// Conditions holds Ready, which is True when every chosen member holds the current spec and is healthy.
	// +listType=map
	// +listMapKey=type
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// ObjectGeneration is the generation of the hub object that this status describes.
	ObjectGeneration int64 `json:"objectGeneration,omitempty"`
	// Copies has an entry for each member in spec.clusters and spec.removing.
	Copies []Copy `json:"copies,omitempty"`
	// Replicas is the total over all members.
	Replicas int32 `json:"replicas,omitempty"`
	// ReadyReplicas is the total over all members.
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
}

// CopyState is how one copy fares.
type CopyState string

// The states of a copy.
const (
	// CopyPending has yet to be written.
	CopyPending CopyState = "Pending"
	// CopyWaiting is kept at an earlier revision by a rollout or the guard.
	CopyWaiting CopyState = "Waiting"
	// CopyProgressing is written, and not healthy yet.
	CopyProgressing CopyState = "Progressing"
	// CopyReady is written and healthy.
	CopyReady CopyState = "Ready"
	// CopyUnhealthy is written, and has stalled or failed in the member.
	CopyUnhealthy CopyState = "Unhealthy"
	// CopyShared is a Namespace that the member already had.
	CopyShared CopyState = "Shared"
	// CopyConflict means that the member has its own object of that name.
	CopyConflict CopyState = "Conflict"
	// CopyFailed could not be rendered, or was refused by the member.
	CopyFailed CopyState = "Failed"
	// CopyUnreachable is in a member that the hub cannot reach.
	CopyUnreachable CopyState = "Unreachable"
	// CopyPaused awaits a write that a pause has stopped.
	CopyPaused CopyState = "Paused"
	// CopyRemoving is on its way out.
	CopyRemoving CopyState = "Removing"
	// CopyKept is a Namespace or CRD that stays because it holds someone else's objects.
	CopyKept CopyState = "Kept"
)

// RunState is how far an object that runs once, a Job or a Pod, has come in a member.
type RunState string

// The states of a run.
const (
	RunStarted   RunState = "Started"
	RunSucceeded RunState = "Succeeded"
	RunFailed    RunState = "Failed"
)

// Copy is the state of an object in one member.
type Copy struct {
	// Cluster is the member's name.
	Cluster string `json:"cluster"`
	// State is how the copy fares.
	State CopyState `json:"state"`
	// Message gives the cause of any state but Ready.
	// +kubebuilder:validation:MaxLength=1024
	Message string `json:"message,omitempty"`
	// Replicas is how many the copy asks for.
	Replicas *int32 `json:"replicas,omitempty"`
	// ReadyReplicas is how many of them are ready.
	ReadyReplicas int32 `json:"readyReplicas,omitempty"`
	// Run is set once a Job or Pod has been created in the member, where it is then never created again.
	Run RunState `json:"run,omitempty"`
}
