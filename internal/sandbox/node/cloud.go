package node

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
)

// bindClaims binds each claim, to a volume that exists only by name, and grows it on request.
func (s *simulator) bindClaims(ctx context.Context, client kubernetes.Interface) (errs []error) {
	for _, claim := range cached[corev1.PersistentVolumeClaim](s.factory.Core().V1().PersistentVolumeClaims().Informer()) {
		claims, size := client.CoreV1().PersistentVolumeClaims(claim.Namespace), claim.Spec.Resources.Requests
		var err error
		switch {
		case claim.DeletionTimestamp != nil:
		case claim.Spec.VolumeName == "":
			claim = claim.DeepCopy()
			claim.Spec.VolumeName = "pvc-" + string(claim.UID)
			metav1.SetMetaDataAnnotation(&claim.ObjectMeta, "pv.kubernetes.io/bind-completed", "yes")
			_, err = claims.Update(ctx, claim, metav1.UpdateOptions{})
		case claim.Status.Phase != corev1.ClaimBound || !claim.Status.Capacity.Storage().Equal(*size.Storage()):
			claim = claim.DeepCopy()
			claim.Status.Phase, claim.Status.AccessModes, claim.Status.Capacity = corev1.ClaimBound, claim.Spec.AccessModes, size
			_, err = claims.UpdateStatus(ctx, claim, metav1.UpdateOptions{})
		}
		errs = append(errs, err)
	}
	return errs
}

// exposeServices gives every LoadBalancer Service the member's address, from a range reserved for documentation.
func (s *simulator) exposeServices(ctx context.Context, client kubernetes.Interface) (errs []error) {
	for _, service := range cached[corev1.Service](s.factory.Core().V1().Services().Informer()) {
		if service.Spec.Type == corev1.ServiceTypeLoadBalancer && len(service.Status.LoadBalancer.Ingress) == 0 {
			service = service.DeepCopy()
			service.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: fmt.Sprintf("203.0.113.%d", s.Number)}}
			_, err := client.CoreV1().Services(service.Namespace).UpdateStatus(ctx, service, metav1.UpdateOptions{})
			errs = append(errs, err)
		}
	}
	return errs
}

// exposeIngresses does the same for Ingresses, from another such range.
func (s *simulator) exposeIngresses(ctx context.Context, client kubernetes.Interface) (errs []error) {
	for _, ingress := range cached[networkingv1.Ingress](s.factory.Networking().V1().Ingresses().Informer()) {
		if len(ingress.Status.LoadBalancer.Ingress) == 0 {
			ingress = ingress.DeepCopy()
			ingress.Status.LoadBalancer.Ingress = []networkingv1.IngressLoadBalancerIngress{{IP: fmt.Sprintf("198.51.100.%d", s.Number)}}
			_, err := client.NetworkingV1().Ingresses(ingress.Namespace).UpdateStatus(ctx, ingress, metav1.UpdateOptions{})
			errs = append(errs, err)
		}
	}
	return errs
}
