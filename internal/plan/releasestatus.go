package plan

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

// releasePause spaces out the writes that only say what a member is waiting for.
const releasePause = 2 * time.Second

// reportRelease writes the release's record. Its copies are the members that it waits for; the objects' records have the rest.
func (p *planner) reportRelease(spec v1alpha1.DistributionSpec, members map[string]rollout.Member) {
	status, state := v1alpha1.DistributionStatus{Conditions: slices.Clone(p.previous.Status.Conditions)}, spec.Rollout
	for _, a := range spec.Unit.Clusters {
		if m := members[a.Name]; a.Since != nil && !m.Healthy {
			c := v1alpha1.Copy{Cluster: a.Name, State: v1alpha1.CopyProgressing, Message: hubapi.Truncate(m.Message, min(MaxMessage, messageBudget/len(members)))}
			if m.Failed {
				c.State = v1alpha1.CopyUnhealthy
			}
			status.Copies = append(status.Copies, c)
		}
	}
	switch {
	case spec.Unit.Problem != "":
		setReady(&status, "Invalid", "no release can begin, so the members stay as they are: "+spec.Unit.Problem, p.Now)
	case spec.Unit.Settling:
		setReady(&status, "RollingOut", "waiting for the changes on the hub to settle", p.Now)
	case rollout.Failed(state):
		setReady(&status, "RolloutFailed", state.Message, p.Now)
	case state.Phase != v1alpha1.RolloutComplete:
		setReady(&status, "RollingOut", state.Message, p.Now)
	default:
		setReady(&status, reasonReady, fmt.Sprintf("revision %s has been through every stage", rollout.Short(state.Revision)), p.Now)
	}
	memo := p.plan.Memo.release
	if at := memo.wrote.Add(releasePause); p.Now.Before(at) && record.SameSpec(spec, p.previous.Spec) {
		if !equality.Semantic.DeepEqual(status, p.previous.Status) {
			p.recheckAt(at)
		}
	} else if p.writeRecord(spec, status) {
		memo.wrote = p.Now
	}
}

// wakeParts has the objects planned again for which the release has something new.
func (p *planner) wakeParts(spec *v1alpha1.DistributionSpec) {
	seen := p.plan.Memo.release.seen
	p.plan.Memo.release.seen = spec
	is := ptr.Deref(spec.Rollout, v1alpha1.RolloutState{})
	if seen == nil || outline(seen) != outline(spec) {
		p.plan.Wake = p.withReferences(p.Dependents)
		if restored := p.Revisions[is.Restored]; restored != nil {
			for _, part := range restored.Parts {
				p.plan.Wake = append(p.plan.Wake, part.ObjectRef)
			}
		} else if is.Restored != p.release(p.Ref).state.Restored {
			// The next step has read it.
			p.plan.Memo.release.seen = nil
		}
		return
	}
	moved := !slices.EqualFunc(seen.Unit.Clusters, spec.Unit.Clusters, func(a, b v1alpha1.Assignment) bool { return a.Name == b.Name && a.Revision == b.Revision })
	if !moved && slices.Equal(seen.Unit.Written, spec.Unit.Written) {
		return
	}
	// A member that moves changes nothing for an object that is the same in every release.
	releases := append(deliverable(spec), is.LastGood)
	p.plan.Wake = p.withReferences(slices.DeleteFunc(slices.Clone(p.Dependents), func(ref objectRef) bool {
		return p.Entries[ref].Tombstone == nil && !slices.ContainsFunc(releases, func(id string) bool {
			part := p.partIn(id, ref)
			return part == "" || moved && part != p.partIn(is.Revision, ref)
		})
	}))
}

// outline returns what matters to all of a release's objects.
func outline(spec *v1alpha1.DistributionSpec) string {
	state := ptr.Deref(spec.Rollout, v1alpha1.RolloutState{})
	if !rollout.Failed(&state) {
		state.Message = ""
	}
	return fmt.Sprint(spec.Unit.Settling, spec.Unit.Problem, deliverable(spec), state.Revision, state.LastGood, state.Restored, state.Phase == v1alpha1.RolloutComplete, state.Message)
}

// withReferences returns these objects and what they refer to, which moves with them.
func (p *planner) withReferences(refs []objectRef) []objectRef {
	all := sets.New(refs...)
	for _, ref := range refs {
		for _, r := range p.Entries[ref].records() {
			all.Insert(r.Spec.References...)
		}
	}
	return slices.SortedFunc(slices.Values(all.UnsortedList()), record.Compare)
}
