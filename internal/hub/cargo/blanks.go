package cargo

import (
	"context"

	"k8s.io/apiserver/pkg/admission"
	"k8s.io/kubernetes/pkg/apis/core"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"

	"github.com/flotilla-k8s/flotilla/internal/ownership"
)

type blanks struct{ *admission.Handler }

// NewBlanks returns the admission plugin that keeps the hub's allocations from passing for what a user wrote.
// Who applies clusterIP: "" or nodePort: null would own the value that storage then allocates, and it would travel.
func NewBlanks() admission.Interface {
	return blanks{admission.NewHandler(admission.Create, admission.Update)}
}

func (blanks) Admit(_ context.Context, a admission.Attributes, _ admission.ObjectInterfaces) error {
	service, ok := a.GetObject().(*core.Service)
	if !ok || a.GetSubresource() != "" {
		return nil
	}
	spec, blank := service.Spec, fieldpath.NewSet()
	for name, isBlank := range map[string]bool{
		"clusterIP":           spec.ClusterIP == "",
		"clusterIPs":          len(spec.ClusterIPs) == 0,
		"ipFamilies":          len(spec.IPFamilies) == 0,
		"ipFamilyPolicy":      spec.IPFamilyPolicy == nil,
		"healthCheckNodePort": spec.HealthCheckNodePort == 0,
	} {
		if isBlank {
			blank.Insert(fieldpath.MakePathOrDie("spec", name))
		}
	}
	for _, port := range spec.Ports {
		if port.NodePort == 0 {
			key := fieldpath.KeyByFields("port", int64(port.Port), "protocol", string(port.Protocol))
			blank.Insert(fieldpath.MakePathOrDie("spec", "ports", key, "nodePort"))
		}
	}
	entries, err := ownership.Disown(service.ManagedFields, blank)
	if err == nil {
		service.ManagedFields = entries
	}
	return err
}
