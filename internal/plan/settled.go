package plan

import (
	"math"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// Settle returns what the members are asked for once every hold is approved and every stage and handover is over.
// stands says that the object's record has that decision already. Without it, the targets may be missing.
func Settle(s Snapshot) (targets []Target, stands bool) {
	own := s.Entries[s.Ref]
	switch r := own.Record; {
	case own.Tombstone != nil || own.Object.Deleting() || r != nil && len(r.Spec.Removing)+len(r.Spec.FormerReferences) > 0:
		return nil, false
	case record.IsRelease(s.Ref):
		return nil, r == nil || r.Spec.Rollout != nil && r.Spec.Rollout.Phase == v1alpha1.RolloutComplete
	case own.Object == nil:
		return nil, r == nil
	}
	s.Settled, s.Fresh, s.Refreshed = true, math.MaxUint64, true
	p := Step(&s)
	return p.Targets, p.Decided && !p.Changed && !p.DropRecord && p.Err == nil
}

// Lacking reports whether the member's result leaves any doubt that it has all of a copy that is to stay.
func (t Target) Lacking() bool {
	return t.Assignment == nil || t.Desired.Copy == nil || !t.result.Holds(t.Desired.Copy)
}
