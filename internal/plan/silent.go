package plan

import (
	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
)

// doubtSilent keeps a custom resource's copy without a status from being ready while another copy reports its health:
// the kind does get a status, so the operator is missing in that member.
func doubtSilent(results map[string]*Result) {
	reported := false
	for _, r := range results {
		reported = reported || r.Observed != nil && r.Observed.Detail > 1 && r.Observed.Health == kinds.Healthy
	}
	if !reported {
		return
	}
	for _, r := range results {
		if r.State == v1alpha1.CopyReady && r.Observed != nil && r.Observed.Silent {
			waiting := *r.Observed
			waiting.Health, waiting.Message = kinds.Progressing, "it has no status, although another copy has; check its operator in this member"
			r.State, r.Message, r.Observed = v1alpha1.CopyProgressing, waiting.Message, &waiting
		}
	}
}
