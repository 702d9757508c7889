package kinds

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

func observeClaim(_ Kind, obj map[string]any, o *Observation) {
	status := statusOf(obj)
	o.carry(status, "accessModes", "capacity")
	switch corev1.PersistentVolumeClaimPhase(text(status, "phase")) {
	case corev1.ClaimBound:
	case corev1.ClaimLost:
		o.fail("the claim has lost its volume")
	default:
		o.waiting("the claim is not bound yet")
	}
}

// rollupClaim shows the smallest of the members' volumes.
func rollupClaim(_ *unstructured.Unstructured, f Fleet) (corev1.PersistentVolumeClaimStatus, []condition) {
	v := f.judge()
	if !v.ready() {
		return corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimPending}, v.conditions(probeStamp)
	}
	var s corev1.PersistentVolumeClaimStatus
	for i, m := range f.Members {
		if own := carriedBy[corev1.PersistentVolumeClaimStatus](m); i == 0 || own.Capacity.Storage().Cmp(*s.Capacity.Storage()) < 0 {
			s = own
		}
	}
	s.Phase = corev1.ClaimBound
	return s, nil
}
