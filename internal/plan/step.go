package plan

import (
	"time"

	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/plan/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/revision"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

// Plan is what one step has decided. It is carried out in the order of its fields, and no further after an error.
type Plan struct {
	// Refresh names objects to read from the hub itself, since their watches may lag. Then the step is taken again.
	Refresh []objectRef
	// Fresh is a hub revision that the Snapshot's Fresh must reach before the step is taken again.
	Fresh uint64
	// Proposal is a change that the guard has yet to judge.
	Proposal *guard.Proposal

	Revisions []*revision.Revision
	// Record and Tombstone replace the Snapshot's, unless they are nil.
	Record, Tombstone *v1alpha1.Distribution
	DropTombstone     bool
	Events            []Event
	// Targets replace what the members were asked for before, if Decided. Otherwise that stands.
	Targets []Target
	Decided bool
	// Checks replace those that were being run for the rollout, if Decided.
	Checks []Check
	// Wake are the objects whose own steps go by what this one has decided.
	Wake []objectRef
	// Shadow is the ReplicaSet that Helm 3 waits on, and Status the hub's object with its new status.
	Shadow *appsv1.ReplicaSet
	Status *unstructured.Unstructured
	// Finalizer, unless it is nil, says whether the hub's object is to have Flotilla's.
	Finalizer  *bool
	DropRecord bool

	// Unfinished says that a change has yet to be decided, and that another step will follow.
	Unfinished bool
	// Held says that the guard's verdict is still in force.
	Held bool
	// RecheckAt is when time alone calls for another step; zero for never.
	RecheckAt time.Time
	// Memo is for the next Snapshot.
	Memo Memo

	// Placed is the decision about a live object before the guard and the rollout have had their say, or nil.
	Placed *Placed
	// Spec is the decision in force, for the object or else for its tombstone.
	Spec v1alpha1.DistributionSpec
	// Changed says that Spec, of a live object, is not what its record has.
	Changed bool
	// Err says why the object cannot be planned.
	Err error
	// Staged says that changes reach the members stage by stage.
	Staged bool
}

// Check is one run of a check. Namespace is where it looks for what it names, if it does not say.
type Check struct {
	rollout.CheckRun
	Namespace string
	// Tenants are those on whose behalf it writes to the member.
	Tenants []string
}

// Memo is what one step leaves for the next. Nothing is lost with it at a restart, but time.
type Memo struct {
	// Matched are the policies that match the object, and Used those that the decision went by.
	Matched, Used []PolicyKey

	renderings renderings
	pace       pace
	// intent is what the decision in force went by.
	intent intent
	// waits counts the steps in a row that have waited for something else.
	waits int
	// invalidSince is when planning began to fail.
	invalidSince time.Time
	// deletion is the intent seen on the hub object, in case its finalizer is forced off before that is recorded.
	deletion *v1alpha1.DistributionSpec
	// finalized is the object whose finalizer has been removed, which the watch may still show.
	finalized types.UID
	// release is nil but for a placement.
	release *releaseMemo
}

// Event is an event to record on the hub's object.
type Event struct{ Type, Reason, Message string }

// planner is one step in the making.
type planner struct {
	*Snapshot
	plan Plan
	kind kinds.Kind
	// Any of these may be nil.
	object            *Object
	record, tombstone *v1alpha1.Distribution
	// previous is the decision that this one follows. It is empty if there is none.
	previous *v1alpha1.Distribution
	placed   *Placed

	// cost is what rendering has cost in this step.
	cost int
	// stagingErr says why the rollout cannot go on.
	stagingErr error

	// These are worked out when first needed.
	present               []*revision.Revision
	presentErr            error
	userViews             []*v1alpha1.Distribution
	staged                []*v1alpha1.DistributionSpec
	syncedContainers      []Prerequisite
	ownsRenderings        bool
	withoutTenants        *v1alpha1.DistributionSpec
	barredFrom, chosenFor map[objectRef]map[string]bool
}

// Step decides what comes next for one object, at any point in its life.
func Step(s *Snapshot) *Plan {
	own := s.Entries[s.Ref]
	p := &planner{Snapshot: s, plan: Plan{Memo: s.Memo}, kind: s.Type.Kind(), object: own.Object, record: own.Record, tombstone: own.Tombstone,
		previous: &v1alpha1.Distribution{}, placed: &Placed{},
		barredFrom: map[objectRef]map[string]bool{}, chosenFor: map[objectRef]map[string]bool{}}
	if p.plan.Memo.waits = 0; record.IsRelease(s.Ref) {
		p.stepRelease()
		return &p.plan
	}
	if p.object.Deleting() && (!p.object.HasFinalizer() || s.Memo.finalized == p.object.UID) {
		p.object = nil
	}
	if p.object == nil || p.object.Deleting() {
		p.plan.Memo = Memo{pace: s.Memo.pace, deletion: s.Memo.deletion, finalized: s.Memo.finalized}
	}
	if p.object != nil {
		if previous := s.previousOf(p.object); previous != nil {
			p.previous = previous
		}
	}

	switch {
	case s.Type != nil && !s.Type.Enabled(s.Settings):
		p.turnedOff()
	case p.record != nil && (p.object == nil || p.object.UID != p.record.Spec.UID):
		p.abandon()
	case p.object == nil && p.tombstone == nil:
		p.decide(p.restore())
	case p.object == nil:
		p.decide(p.withTombstone(nil, nil))
	case p.object.Deleting():
		p.deletion()
	default:
		p.live()
	}
	// What is not recorded comes up again in the next step.
	if p.plan.Record == nil && p.plan.Tombstone == nil && !p.plan.DropTombstone && !p.plan.DropRecord {
		p.plan.Events = nil
	}
	return &p.plan
}

// decide makes targets what the members are asked for.
func (p *planner) decide(targets []Target) {
	p.plan.Targets, p.plan.Decided = targets, true
}

func (p *planner) recheckAt(at time.Time) {
	if !at.IsZero() && (p.plan.RecheckAt.IsZero() || at.Before(p.plan.RecheckAt)) {
		p.plan.RecheckAt = at
	}
}

// postpone ends a step that cannot decide yet.
func (p *planner) postpone(until time.Time) {
	p.plan.Unfinished = true
	p.recheckAt(until)
}

// wait ends a step that needs something else to happen first. That may never come, so after
// maxWaits steps the change no longer counts as under way, which would hold up the guard.
func (p *planner) wait() {
	p.plan.Memo.waits = p.Memo.waits + 1
	p.plan.Unfinished = p.plan.Memo.waits <= maxWaits
	p.recheckAt(p.Now.Add(time.Second))
}

const maxWaits = 10

// fresh reports whether policies, Clusters, Namespaces and CRDs are known up to a hub revision, and otherwise asks for that.
// Each kind has its own watch, so an object can be seen before a policy that was stored ahead of it.
func (p *planner) fresh(revision uint64) bool {
	if p.Fresh < revision {
		p.plan.Fresh, p.plan.Unfinished = revision, true
	}
	return p.plan.Fresh == 0
}

// refreshed reports whether these objects have just been read from the hub, and otherwise asks for that.
func (p *planner) refreshed(refs ...objectRef) bool {
	if len(refs) > 0 && !p.Refreshed {
		p.plan.Refresh, p.plan.Unfinished = refs, true
	}
	return p.plan.Refresh == nil
}
