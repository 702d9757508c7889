package install

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// maxNodeAddresses bounds the certificate of a NodePort hub in a large host.
const maxNodeAddresses = 32

// address is how clients reach a hub.
type address struct {
	// hosts go in the server's certificate.
	hosts []string
	// server is empty while there is none; pending then says why.
	server   string
	internal bool
	pending  []string
}

func apiServerService(name string) string { return name + "-apiserver" }

// internalHost leaves out the cluster's domain, which differs between hosts.
func internalHost(name, namespace string) string {
	return apiServerService(name) + "." + namespace + ".svc"
}

// address reads the Service as the host has it, since data or a transformer may have changed its type.
func (r *run) address(ctx context.Context) (address, error) {
	service := &corev1.Service{}
	if err := r.Host.client.Get(ctx, client.ObjectKey{Namespace: r.namespace, Name: apiServerService(r.name)}, service); err != nil {
		return address{}, fmt.Errorf("reading the API server's Service: %w", err)
	}
	if len(service.Spec.Ports) == 0 {
		return address{}, fmt.Errorf("the Service %s has no port", service.Name)
	}
	inside := internalHost(r.name, r.namespace)
	outside := slices.Clone(r.Federation.Spec.APIServer.Hostnames)
	port := service.Spec.Ports[0].Port
	var missing string
	switch service.Spec.Type {
	case corev1.ServiceTypeLoadBalancer:
		for _, ingress := range service.Status.LoadBalancer.Ingress {
			outside = append(outside, cmp.Or(ingress.Hostname, ingress.IP))
		}
		missing = "Service " + service.Name + " has no load balancer address" + r.Host.lastWarning(ctx, service) +
			"; if the host has no load balancers, use --api-server-service-type=NodePort"
	case corev1.ServiceTypeNodePort:
		port = service.Spec.Ports[0].NodePort
		missing = "no node of the host has an address; give one with --api-server-advertise-address"
		if len(outside) == 0 {
			var err error
			if outside, err = r.Host.nodeAddresses(ctx); err != nil {
				return address{}, err
			}
		}
	}

	a := address{hosts: append([]string{service.Name, service.Name + "." + r.namespace, inside, inside + ".cluster.local"}, outside...)}
	if i := slices.IndexFunc(outside, func(host string) bool { return !strings.HasPrefix(host, "*") }); i >= 0 {
		a.server = "https://" + net.JoinHostPort(outside[i], strconv.Itoa(int(port)))
	} else if missing == "" {
		a.server, a.internal = "https://"+net.JoinHostPort(inside, strconv.Itoa(int(port))), true
	} else {
		a.pending = []string{missing}
	}
	return a, nil
}

// nodeAddresses puts external addresses first, then the oldest nodes, so that the choice is stable.
func (h *Host) nodeAddresses(ctx context.Context) ([]string, error) {
	var nodes corev1.NodeList
	if err := h.client.List(ctx, &nodes); err != nil {
		return nil, fmt.Errorf("listing the host's nodes for an address: %w", err)
	}
	slices.SortStableFunc(nodes.Items, func(a, b corev1.Node) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	var addresses []string
	for _, kind := range []corev1.NodeAddressType{corev1.NodeExternalIP, corev1.NodeInternalIP} {
		for _, node := range nodes.Items {
			for _, a := range node.Status.Addresses {
				if a.Type == kind && len(addresses) < maxNodeAddresses {
					addresses = append(addresses, a.Address)
				}
			}
		}
	}
	return addresses, nil
}
