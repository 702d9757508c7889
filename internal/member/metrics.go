package member

import (
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
)

var (
	readyMetric = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "flotilla_member_ready",
		Help: "1 while the member is Ready, otherwise 0.",
	}, []string{"cluster"})
	expiryMetric = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "flotilla_member_credential_expiry_timestamp_seconds",
		Help: "When the hub's token for the member, or the agent's for the hub, expires. Absent for one that does not.",
	}, []string{"cluster"})
)

func init() {
	legacyregistry.MustRegister(readyMetric, expiryMetric)
}
