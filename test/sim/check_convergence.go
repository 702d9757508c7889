package sim

import (
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/test/sim/apiserver"
)

const (
	// rest is longer than any back-off, soak or timeout, so that a fleet with no write for so long has come to rest.
	rest = 6 * time.Minute
	// patience is how long a fleet may take to get there.
	patience = 40 * time.Minute
)

// converge ends a run: the faults stop, the user lets everything go ahead, and the fleet has to come to rest.
func (w *World) converge() {
	w.act(Action{Text: "end all faults", do: (*World).heal}.Then(30 * time.Second))
	w.diff()
	w.act(Action{Text: "resume", do: func(w *World) {
		for _, name := range memberNames {
			Pause(name, false).do(w)
		}
		if w.fleet()[hubapi.FleetPaused] == "true" {
			Pause("", false).do(w)
		}
	}}.Then(30 * time.Second))
	w.checkPurgeBesideHold()
	w.settle()
	w.oracle.checkAtRest()
	if w.diff(); w.repair() {
		w.settle()
		w.oracle.checkAtRest()
	}
	w.checkDiff()
	w.oracle.checkProblems(true)
	w.checkDiffAheadOfEngine()
}

// checkPurgeBesideHold purges a member that the held changes do not concern, in half of the runs that have one.
func (w *World) checkPurgeBesideHold() {
	held := slices.DeleteFunc(w.oracle.allRecords(), func(r *v1alpha1.Distribution) bool { return r.Spec.Hold == nil })
	for _, member := range memberNames {
		if len(held) == 0 || w.seed%2 == 0 || w.oracle.clusters[member] == nil ||
			slices.ContainsFunc(held, func(r *v1alpha1.Distribution) bool { return holds(r, member) }) {
			continue
		}
		w.act(Purge(member))
		// A write that a webhook has refused is tried again within five minutes.
		if r := w.stillIn(member); !w.await(purgeTimeout-10*time.Second, func() bool { r = w.stillIn(member); return r == nil }) {
			w.fail("7 purge does not finish", r.Spec.Object, "it is still in %s: %s", member, describeRecord(r))
		}
		return
	}
}

// settle approves and promotes whatever waits, until the engine stops writing.
func (w *World) settle() {
	w.lastWrite = w.now
	for end := w.now + patience; w.now < w.lastWrite+rest && w.violation == nil; w.wait(20 * time.Second) {
		if w.now > end {
			w.fail("7 writes do not stop", w.lastWritten, "it was written %s after the faults had ended", patience)
		}
		for _, r := range w.oracle.allRecords() {
			switch state := r.Spec.Rollout; {
			case r.Spec.Hold != nil && r.Annotations[hubapi.AnnotationApprove] != record.Approval(r.Spec.Hold):
				w.act(Approve())
			case r.Annotations[hubapi.AnnotationRolloutPaused] != "":
				w.annotate(recordRef(r), hubapi.AnnotationRolloutPaused, nil)
			case state != nil && state.Phase == v1alpha1.RolloutAwaitingApproval && !r.Spec.Deleted:
				w.act(Promote(r.Spec.Object))
			}
		}
	}
}

// repair replaces broken images and failed revisions, and deletes broken overrides. It reports whether there were any.
func (w *World) repair() bool {
	before := w.hub.Revision()
	for _, o := range w.hub.Objects() {
		r := w.oracle.records[o.Ref]
		switch {
		case o.Terminating():
		case o.Resource == kube.Overrides && strings.Contains(string(o.JSON()), brokenPath):
			w.act(Delete(o.Ref))
		case synced(o.Ref) && !runsOnce(o.Ref) && (broken(o) || faulty(o) || r != nil && failed(r.Spec.Rollout) && versionOf(o) != ""):
			w.act(Edit(o.Ref))
		case r != nil && r.Spec.Unit != nil:
			w.act(Retry(o.Ref))
		}
	}
	return w.hub.Revision() != before
}

// checkAtRest compares the members with the records, and the records with the hub.
func (o *oracle) checkAtRest() {
	o.w.process.Pending(func(work engine.Work) { o.w.fail("7 work stays pending", work.Object, "%v", work) })
	for _, r := range o.allRecords() {
		if r.Spec.Unit != nil {
			o.checkWholeRelease(r)
		} else {
			o.checkRecordAtRest(r)
		}
	}
	for _, object := range o.w.hub.Objects() {
		if object.Terminating() && !o.blocked(object.Ref) {
			o.w.fail("7 deletion does not finish", object.Ref, "it is still on the hub, and no record says why")
		}
	}
	for _, name := range memberNames {
		if o.clusters[name] != nil {
			o.checkStrays(o.w.members[name])
		}
	}
}

// blocked reports whether the record of a deleted object, or of something in it, says what it waits for.
func (o *oracle) blocked(ref Ref) bool {
	return slices.ContainsFunc(o.allRecords(), func(r *v1alpha1.Distribution) bool {
		return (r.Spec.Object == ref || slices.Contains(containersOf(r.Spec.Object), ref)) && r.Spec.Deleted &&
			slices.ContainsFunc(r.Status.Copies, func(c v1alpha1.Copy) bool { return c.Message != "" })
	})
}

func (o *oracle) checkRecordAtRest(r *v1alpha1.Distribution) {
	ref, object := r.Spec.Object, o.w.hub.Lookup(r.Spec.Object)
	switch {
	case r.Spec.Hold != nil:
		o.w.fail("7 still held", ref, "its approval has had no effect: %s", describeRecord(r))
	case !r.Spec.Deleted && (object == nil || object.UID != r.Spec.UID):
		o.w.fail("7 record without an object", ref, "%s", describeRecord(r))
	case r.Spec.Deleted && len(r.Spec.Removing) == 0 && !o.unfinished(r):
		o.w.fail("7 deletion does not finish", ref, "its record is left: %s", describeRecord(r))
	}
	for _, member := range memberNames {
		status, held := copyStatus(r, member), o.w.members[member].Lookup(ref)
		switch {
		case !lists(r, member):
		case o.clusters[member] == nil:
			o.w.fail("7 record is out of date", ref, "it lists %s, which has left", member)
		case status.State == v1alpha1.CopyUnreachable || status.State == v1alpha1.CopyPaused || status.State == "":
			o.w.fail("7 record is out of date", ref, "it gives %s as %q", member, status.State)
		case r.Spec.Deleted && (o.unfinished(r) && belongs(r, member) || o.keptForRelease(ref) && status.Message != ""):
			// A release may keep it.
		case removes(r, member) && (status.Message == "" || !isCopy(held)):
			o.w.fail("7 deletion does not finish", ref, "its removal from %s is open, with the message %q", member, status.Message)
		case removes(r, member) || object == nil:
		case status.State == v1alpha1.CopyReady:
			// What has had its run is not created again.
			if (isCopy(held) || !runsOnce(ref)) && (!isCopy(held) || !healthy(held) || versionOf(held) != versionOf(object)) {
				o.w.fail("7 member differs from its record", ref, "%s is Ready, and has %q where the hub has %q", member, versionOf(held), versionOf(object))
			}
		case status.Message == "":
			o.w.fail("7 record is out of date", ref, "it gives %s as %s, and no cause", member, status.State)
		case status.State == v1alpha1.CopyProgressing && isCopy(held) && healthy(held):
			o.w.fail("7 record is out of date", ref, "it gives %s as Progressing, where it is healthy", member)
		}
	}
}

func (o *oracle) checkStrays(m *member) {
	for _, object := range m.Objects() {
		ref, h := object.Ref, o.copy(m.Name, object.Ref)
		if !isCopy(object) {
			continue
		}
		listed := slices.ContainsFunc(o.clusters[m.Name].Status.Strays, func(s v1alpha1.Stray) bool { return s.UID == object.UID })
		recorded := lists(o.records[ref], m.Name) || lists(o.tombstones[ref], m.Name)
		// The hub forgets a member that leaves, and all that came after a backup. A Namespace or CRD that holds other objects is kept.
		forgotten := o.restoredAt.was || o.member(m.Name).unjoined.since(h.written)
		switch live := o.w.hub.Lookup(ref); {
		case recorded && listed:
			o.w.fail("7 stray without cause", ref, "%s lists it as a stray, and it has a record", m.Name)
		case recorded || isContainer(ref):
		case !forgotten:
			o.w.fail("7 stray without cause", ref, "%s has a copy that no record lists", m.Name)
		case listed && runsOnce(ref) && versionOf(live) == versionOf(object) && !o.restoredAt.was && o.goesEverywhere(m.Name, ref):
			o.w.fail("7 stray without cause", ref, "%s lists the copy of a live object as a stray", m.Name)
		}
	}
}

// goesEverywhere reports whether nothing has ever kept an object out of a member, but its being away.
func (o *oracle) goesEverywhere(member string, ref Ref) bool {
	r := o.records[ref]
	return r != nil && r.Spec.Placement == "" && o.w.settings.DefaultPlacement == "All" && !o.barred(member, ref) && !o.member(member).tainted.was
}

// stuck reports whether an object, or one that it moves with, has a copy that can never be ready.
// diff shows where a change ends, and this one does not end.
func (o *oracle) stuck(ref Ref) bool {
	if r := o.records[ref]; r != nil && slices.ContainsFunc(r.Spec.References, func(needed Ref) bool { return o.unfinished(o.records[needed]) }) {
		return true
	}
	for name, r := range o.tombstones {
		if (name == ref || slices.Contains(r.Spec.References, ref)) && o.unfinished(r) {
			return true
		}
	}
	for name, r := range o.records {
		related := name == ref || slices.Contains(r.Spec.References, ref) ||
			slices.ContainsFunc(r.Spec.FormerReferences, func(f v1alpha1.FormerReference) bool { return f.ObjectRef == ref }) || kube.Autoscalers.Has(ref) && name.Name == ref.Name
		if related && o.unfinished(r) || related && (failed(r.Spec.Rollout) || slices.ContainsFunc(r.Status.Copies, func(c v1alpha1.Copy) bool {
			return c.State == v1alpha1.CopyConflict || c.State == v1alpha1.CopyFailed || c.State == v1alpha1.CopyUnhealthy
		})) && !meta.IsStatusConditionTrue(r.Status.Conditions, v1alpha1.ConditionReady) {
			return true
		}
	}
	return false
}

// checkProblems reads what the engine says keeps failing. A panic is never in order, and at rest nothing is.
func (o *oracle) checkProblems(atRest bool) {
	if problems := apiserver.At[string](o.w.fleet(), hubapi.FleetProblems); strings.Contains(problems, "panic") || atRest && problems != "" {
		o.w.fail("7 the engine reports a problem", Ref{}, "%s", problems)
	}
}
