package plan

import (
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/revision"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

type objectRef = v1alpha1.ObjectRef

// Snapshot is everything that one decision about one object reads. Step does not change it.
type Snapshot struct {
	*World
	Now time.Time
	Ref objectRef
	// Type is nil if the hub does not serve the kind.
	Type *kinds.Type
	// Entries has the object itself, its Namespace and CRD, what it refers to or scales, and all of the lists below.
	Entries map[objectRef]Entry
	// Dependents refer to the object, live in it, or are part of its release.
	Dependents []objectRef
	// HoldsData says that it is a deleted container in which something of a stateful kind lives.
	HoldsData bool
	// Autoscalers scale the object or, if it is one, the same workload.
	Autoscalers []objectRef
	// Earlier go to a member before the object, and Finalized leave it before; see order.go.
	Earlier, Finalized []objectRef
	// Selected are the workloads whose pods a budget selects.
	Selected []objectRef
	// Revisions has those that the entries name. RevisionErrors has the ones that could not be read.
	Revisions      map[string]*revision.Revision
	RevisionErrors map[string]error
	// restorable says, of each object in a release that an undo has gone back to, whether its kind and its Namespace still exist.
	restorable map[objectRef]bool

	// The rest is not Gather's to fill in.

	// Fresh is the hub revision up to which the World, Namespaces and CRDs are known to be complete.
	Fresh uint64
	// Refreshed says that what an earlier step's Refresh named has just been read from the hub itself.
	Refreshed bool
	// StoreErr says why an earlier step's Revisions could not be stored.
	StoreErr error
	// Verdict is the guard's latest on the object, or nil.
	Verdict *guard.Verdict
	// Checked are the results of the checks that earlier steps asked for, by ID.
	Checked map[string]rollout.CheckResult
	// Backlog is the shortest queue among the object's reachable members.
	Backlog int
	Memo    Memo

	// Settled asks where the object ends, once every hold is approved and every stage and handover is over.
	Settled bool
	// Explain asks for the reasons along with each decision.
	Explain bool
}

// Entry is what the hub has under one name. Any of it may be nil.
type Entry struct {
	Object            *Object
	Record, Tombstone *v1alpha1.Distribution
	// Results are by member. They are gathered only where a decision goes by them.
	Results map[string]*Result
}

// Result returns a member's result, which is empty if it has none.
func (e Entry) Result(member string) Result { return ptr.Deref(e.Results[member], Result{}) }

// records returns the record and the tombstone, as far as they exist.
func (e Entry) records() []*v1alpha1.Distribution {
	return slices.DeleteFunc([]*v1alpha1.Distribution{e.Record, e.Tombstone}, func(r *v1alpha1.Distribution) bool { return r == nil })
}

// Reader is the hub as Gather sees it. Each method returns nil or false for what does not exist.
type Reader interface {
	Type(schema.GroupKind) *kinds.Type
	Object(objectRef) *Object
	Records() *record.Index
	// Find returns the objects of some kinds in a namespace or, with "", in none, sorted.
	Find(namespace string, pick func(schema.GroupKind) bool) []objectRef
	// Autoscalers returns the autoscalers that may scale a workload. It may return others too.
	Autoscalers(objectRef) []objectRef
	Revision(id string) (*revision.Revision, error)
	Result(ref objectRef, member string) (Result, bool)
}

type gatherer struct {
	*Snapshot
	Reader
}

// Gather reads all that a decision about ref can depend on.
func Gather(w *World, r Reader, ref objectRef, now time.Time) *Snapshot {
	s := &Snapshot{World: w, Now: now, Ref: ref, Type: r.Type(kube.KindOf(ref)), Entries: map[objectRef]Entry{}}
	g := gatherer{s, r}
	own, kind := g.withResults(ref), kinds.Of(ref)
	for _, container := range s.containers() {
		g.entry(container)
	}
	// Its UID is the key of revisions' digests.
	g.entry(kube.Namespaces.Ref("", v1alpha1.SystemNamespace))

	if record.IsRelease(ref) {
		g.wholeRelease()
		return s
	}
	g.releasesOf(ref)

	references, staged := own.Object.references(), false
	for _, r := range own.records() {
		references, staged = slices.Concat(references, record.References(&r.Spec)), staged || r.Spec.Rollout != nil
		g.revisions(Revisions(&r.Spec))
	}
	for _, r := range s.Revisions {
		// An undo goes back to a revision whose references the record has let go of.
		for _, reference := range r.References {
			references = append(slices.Clip(references), reference.ObjectRef)
		}
	}
	for _, reference := range references {
		if g.entry(reference); staged {
			g.withResults(reference)
		}
		for _, r := range own.records() {
			// An undo of the release may bring it back.
			if r.Spec.Part != nil && g.Entries[reference].Object == nil {
				g.part(r.Spec.Part.Of, reference)
			}
		}
	}

	workload := ref
	if scales := own.Object.Scales(); scales != nil {
		workload = scales.Target
		g.withResults(workload)
	}
	s.Autoscalers = r.Autoscalers(workload)
	for _, autoscaler := range s.Autoscalers {
		g.entry(autoscaler)
	}

	if x := own.Object; x.Deleting() && kinds.Operates(kube.KindOf(ref)) {
		s.Finalized = g.finalized(x)
	} else if fields := x.syncedFields(); fields != nil {
		if s.Earlier = g.earlier(x, fields); kind.Budget {
			s.Selected = g.selectedBy(x)
		}
		if owner, ok := x.owner(); ok {
			g.entry(owner)
		}
	}
	for _, other := range slices.Concat(s.Earlier, s.Finalized, s.Selected) {
		g.entry(other)
	}

	for _, dependent := range r.Records().Dependents(ref) {
		t := r.Type(kube.KindOf(dependent))
		if kind.Container && t != nil && !t.Enabled(w.Settings) || kube.CRDs.Has(ref) && t != nil && t.CRD != ref.Name {
			continue
		}
		if kind.Container && own.Object.Deleting() && !s.HoldsData && t.Kind().Stateful {
			live, _ := r.Records().Get(dependent)
			s.HoldsData = live != nil
		}
		if s.Dependents = append(s.Dependents, dependent); kind.Container && (own.Record == nil || len(own.Record.Spec.Removing) == 0) {
			// Until a container leaves a member, the records of its contents say all that matters.
			var e Entry
			e.Record, e.Tombstone = r.Records().Get(dependent)
			s.Entries[dependent] = e
			continue
		}
		for _, user := range g.entry(dependent).records() {
			if !kind.Container {
				g.partOf(&user.Spec)
				g.revisions(Revisions(&user.Spec))
			}
		}
	}
	if kind.Staged {
		g.sources(own.Object)
	}
	return s
}

func (g gatherer) entry(ref objectRef) Entry {
	e, ok := g.Entries[ref]
	if !ok {
		// The record comes first, so that it is not of an object that is newer than the one that is read.
		e.Record, e.Tombstone = g.Records().Get(ref)
		e.Object = g.Object(ref)
		g.Entries[ref] = e
	}
	return e
}

func (g gatherer) withResults(ref objectRef) Entry {
	e := g.entry(ref)
	for _, r := range e.records() {
		members := record.Members(&r.Spec)
		if e.Results == nil {
			e.Results = make(map[string]*Result, len(members))
		}
		results := make([]Result, len(members))
		for i, member := range members {
			var ok bool
			if results[i], ok = g.Result(ref, member); ok {
				e.Results[member] = &results[i]
			}
		}
	}
	doubtSilent(e.Results)
	g.Entries[ref] = e
	return e
}

// revisions reads these, and the object's own revisions that they name.
func (g gatherer) revisions(ids []string) {
	for _, id := range ids {
		if id == "" || g.Revisions[id] != nil || g.RevisionErrors[id] != nil {
			continue
		}
		if g.Revisions == nil {
			g.Revisions, g.RevisionErrors = map[string]*revision.Revision{}, map[string]error{}
		}
		r, err := g.Revision(id)
		if err != nil {
			g.RevisionErrors[id] = err
			continue
		}
		g.keep(r)
	}
}

func (g gatherer) keep(r *revision.Revision) {
	g.Revisions[r.ID] = r
	if part, ok := r.Reference(g.Ref); ok {
		g.revisions([]string{part.Revision})
	}
}

// containers returns the Namespace and the CRD that the object lives in, as far as it has them.
func (s *Snapshot) containers() (refs []objectRef) {
	if s.Ref.Namespace != "" {
		refs = append(refs, kube.Namespaces.Ref("", s.Ref.Namespace))
	}
	if s.Type != nil && s.Type.CRD != "" {
		refs = append(refs, kube.CRDs.Ref("", s.Type.CRD))
	}
	return refs
}

// namespaceOf returns the Namespace that holds x, or nil.
func (s *Snapshot) namespaceOf(x *Object) *Object {
	return s.Entries[kube.Namespaces.Ref("", x.Namespace)].Object
}

// result returns a member's result for whatever it was last asked of ref.
func (s *Snapshot) result(ref objectRef, member string) Result {
	return s.unlessUnreachable(s.Entries[ref].Result(member), member)
}

func (s *Snapshot) unlessUnreachable(r Result, member string) Result {
	if !s.Members[member].Unreachable || r.Done {
		return r
	}
	r.State, r.Message, r.Written, r.Terminal = v1alpha1.CopyUnreachable, "the cluster is not ready", false, false
	// The reason and not the message, which would rewrite every record each time that it changed.
	if cluster := s.Clusters[member]; cluster != nil {
		if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status == metav1.ConditionFalse {
			r.Message += ": " + ready.Reason
		}
	}
	return r
}
