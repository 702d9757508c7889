package engine

import (
	"strings"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// consultGuard returns the verdict on a proposal. A hold in the record stands until it is approved or the proposal changes.
func (t *turn) consultGuard(p guard.Proposal, r *v1alpha1.Distribution) (decided bool, hold *v1alpha1.Hold) {
	switch {
	case p.Empty():
		t.guard.Withdraw(t.ref)
		return true, nil
	case !p.Is(r.Spec.Hold):
		p.Causes = t.causes(p, &r.Spec)
		return t.guard.Propose(p, t.planner.Now)
	case approved(r):
		t.guard.Withdraw(t.ref)
		return true, nil
	}
	return true, r.Spec.Hold
}

// causes names what may have been edited to bring a proposal about: something in
// the object's namespace, a ClusterPlacement, or a Cluster that has just been relabelled.
func (t *turn) causes(p guard.Proposal, previous *v1alpha1.DistributionSpec) []string {
	causes := []string{"Namespace/" + t.ref.Namespace}
	if wire.Namespaces.Has(t.ref) {
		causes[0] += t.ref.Name
	}
	for _, s := range []*plan.Source{t.source, t.planner.Namespace(t.source)} {
		if s == nil {
			continue
		}
		if winner := policy.Winner(t.planner.Placements(""), s.Subject()); winner != nil {
			causes = append(causes, winner.Ref())
		}
	}
	for _, ref := range []string{previous.Placement, previous.BoundBy} {
		if strings.HasPrefix(ref, "Cluster") {
			causes = append(causes, ref)
		}
	}
	for _, name := range p.Remove {
		if m := t.member(name); m != nil && time.Since(time.Unix(m.relabelled.Load(), 0)) < time.Minute {
			causes = append(causes, "Cluster/"+name)
		}
	}
	return causes
}

func approved(r *v1alpha1.Distribution) bool {
	return r.Annotations[api.AnnotationApprove] == record.Approval(r.Spec.Hold)
}
