package plan

import (
	"slices"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// Action is what is to be done with a copy.
type Action string

// The actions. The zero value writes nothing.
const (
	Observe Action = ""
	Apply   Action = "apply"
	Delete  Action = "delete"
	Release Action = "release"
)

// Removes reports whether the member is left without a copy.
func (a Action) Removes() bool { return a == Delete || a == Release }

// Goal is what a Desired asks for. A Result repeats it, so that none is taken for the answer to a later question.
type Goal struct {
	Action Action
	// Owner is the hub object's UID.
	Owner types.UID
	// Revision and Share name the assignment, and Hash the copy that it renders to.
	Revision, Share, Hash string
	// Adopt allows a member's own object to be taken over.
	Adopt bool
	// As names the Desired's Tenants, so that what was refused is tried again when they change.
	As string
}

// Desired is what one member should do about one object. With Result, it is all that passes between the engine and
// a member's syncer. Both are plain values that survive JSON. Members may share a Desired, so it is never changed.
type Desired struct {
	Goal
	Copy *Copy
	*Terms
}

// Nothing asks for no write.
var Nothing = &Desired{Terms: &Terms{}}

// Terms are the rest of a Desired. Members whose copies differ mostly have the same, and then share them.
type Terms struct {
	// Type is nil if the hub no longer serves the kind.
	Type *kinds.Type
	// Cause says why a copy is removed.
	Cause string
	// Tenants are the rights of those on whose behalf the copy is written or deleted. The member must allow it to each.
	Tenants []string

	// After must be in the member before the copy is written.
	After []Prerequisite
	// UsedBy must have left the member before the copy is deleted.
	UsedBy []v1alpha1.ObjectRef
	// Outlives are given some time to leave before it, since it may be needed to finalize them.
	Outlives []v1alpha1.ObjectRef
	// Replace says that the member's copy may be a deleted namesake's, and is to go if it cannot be changed into this one.
	Replace bool
	// Version and Users say what this was planned from, for those that have it as a Prerequisite: the hub object's
	// resource version, and the revisions that its staged users are pinned to in this member.
	Version uint64
	Users   []string

	// Newer is the hash of a later revision. A copy that has it already is left as it is.
	Newer string
	// Pods, if set, selects the pods to check for being unschedulable.
	Pods string
	// Recorded is what the hub has stored about the copy. It counts only for a syncer that knows no better.
	Recorded Recorded
}

// equal is asked for each member in each step, where reflection would take a third of the step's time.
func (t *Terms) equal(o *Terms) bool {
	return t.Type == o.Type && t.Cause == o.Cause && t.Replace == o.Replace && t.Version == o.Version && t.Newer == o.Newer && t.Pods == o.Pods && t.Recorded == o.Recorded &&
		slices.Equal(t.Tenants, o.Tenants) && slices.Equal(t.After, o.After) && slices.Equal(t.UsedBy, o.UsedBy) && slices.Equal(t.Outlives, o.Outlives) && slices.Equal(t.Users, o.Users)
}

// Prerequisite is an object that a copy needs.
type Prerequisite struct {
	v1alpha1.ObjectRef
	// Version and User are what the object's own Desired must have been planned from.
	Version uint64
	User    string
	// Optional says that the member may have its own, so that it is waited for only while it is on its way.
	Optional bool
	// Bounded says that it is waited for only for some time, and not at all if it fails. A backend has that time to become healthy.
	Bounded bool
	// Limit says that it limits what the namespace may hold, so that it counts once it is in force.
	Limit bool
}

// Recorded is what a syncer cannot learn from a watch.
type Recorded struct {
	Run      v1alpha1.RunState
	Conflict bool
	// Whole says that the member was seen to store every field of this copy.
	Whole bool
}

// Result is how a Desired has fared.
type Result struct {
	Goal Goal
	// First says that this is the object's first Goal since the start, so an empty State is no news.
	First bool
	// State is empty until the syncer has looked at the member.
	State   v1alpha1.CopyState
	Message string
	// Terminal says that a failure will not pass by itself.
	Terminal bool
	// Written says that the member holds the copy, healthy or not.
	Written bool
	// Ahead says that it holds the Newer one instead.
	Ahead bool
	// Idle says that the copy is a claim which waits for its first consumer.
	Idle bool
	// Done says that a removal is over: the copy is gone, released, or kept for good.
	Done bool
	// Terminating says that the member has accepted the deletion.
	Terminating bool
	// BlockedBy is the entry of UsedBy that a deletion waits for.
	BlockedBy v1alpha1.ObjectRef

	// Hash and Observed describe the copy that the member has, of whatever version. Hash is empty if it has none.
	Hash          string
	Observed      *kinds.Observation
	Run           v1alpha1.RunState
	Unschedulable int32
}

// Holds reports whether the member was found to have all of that copy.
func (r Result) Holds(c *Copy) bool {
	return r.Written && r.State != v1alpha1.CopyFailed && r.Hash == c.Hash
}

// healthy reports whether a copy in that state needs nothing more.
func healthy(state v1alpha1.CopyState) bool {
	return state == v1alpha1.CopyReady || state == v1alpha1.CopyShared
}

// RecordedResult is what a record says of a member, for those who cannot ask its syncer.
func RecordedResult(r *v1alpha1.Distribution, member string) (Result, bool) {
	if r == nil || record.Assignment(&r.Spec, member) == nil {
		return Result{}, false
	}
	a, c := record.Assignment(&r.Spec, member), record.Copy(&r.Status, member)
	return Result{Goal: Goal{Action: Apply, Owner: r.Spec.UID, Revision: a.Revision, Share: share(*a)}, State: c.State, Message: c.Message,
		Observed: &kinds.Observation{Replicas: c.Replicas, ReadyReplicas: c.ReadyReplicas}}, true
}
