package install

import (
	"cmp"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/settings"
)

// dnsService is the part that exposes the controller managers' DNS server.
const dnsService = "dns"

// dnsListen returns where the pods serve DNS, or "" if they do not.
// Federation v1's way to serve the zone without a cloud was CoreDNS, which the built-in server replaces.
func dnsListen(dns v1alpha1.DNS) string {
	if dns.Zone != "" && (dns.Provider == "builtin" || dns.Provider == "coredns") {
		return cmp.Or(dns.Listen, ":5353")
	}
	return dns.Listen
}

func configureDNS(dns v1alpha1.DNS, object *unstructured.Unstructured) error {
	port, err := settings.Port(cmp.Or(dnsListen(dns), ":5353"))
	if err != nil {
		return err
	}
	object.SetAnnotations(dns.Service.Annotations)
	return edit(object, func(service *corev1.ServiceSpec) {
		service.Type = cmp.Or(dns.Service.Type, service.Type)
		for i := range service.Ports {
			service.Ports[i].TargetPort, service.Ports[i].NodePort = intstr.FromInt32(port), dns.Service.NodePort
		}
	}, "spec")
}
