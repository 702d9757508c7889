// Package scope says where an object takes effect: on the hub, in the members, or both.
// The API server and the sync engine both ask it, so that they cannot disagree.
package scope

import (
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Object is what decides an object's scope.
type Object struct {
	v1alpha1.ObjectRef
	Labels map[string]string
	// SecretType is set for a Secret.
	SecretType string
	// Subjects is set for a role binding.
	Subjects []rbacv1.Subject
}

// homeKinds describe the cluster that stores them, so they mean nothing in another.
var homeKinds = []schema.GroupKind{
	{Kind: "Event"},
	{Kind: "Node"},
	{Kind: "ComponentStatus"},
	{Group: "events.k8s.io", Kind: "Event"},
	{Group: "coordination.k8s.io", Kind: "Lease"},
	{Group: "coordination.k8s.io", Kind: "LeaseCandidate"},
	{Group: "certificates.k8s.io", Kind: "CertificateSigningRequest"},
	{Group: "certificates.k8s.io", Kind: "PodCertificateRequest"},
	{Group: "networking.k8s.io", Kind: "IPAddress"},
	{Group: "resource.k8s.io", Kind: "ResourceSlice"},
	{Group: "storage.k8s.io", Kind: "CSINode"},
	{Group: "storage.k8s.io", Kind: "CSIStorageCapacity"},
	{Group: "storage.k8s.io", Kind: "VolumeAttachment"},
	{Group: "storagemigration.k8s.io", Kind: "StorageVersionMigration"},
	{Group: "internal.apiserver.k8s.io", Kind: "StorageVersion"},
}

// KindTravels reports whether any object of this kind may be sent to members.
func KindTravels(kind schema.GroupKind) bool {
	return kind.Group != v1alpha1.GroupName && !slices.Contains(homeKinds, kind)
}

// HomeNamespace reports whether a namespace and all in it always stay on the hub.
func HomeNamespace(name string) bool {
	return name == v1alpha1.SystemNamespace || name == "federation-only"
}

// BuiltinNamespace reports whether every cluster has this namespace. Its contents travel; it does not.
func BuiltinNamespace(name string) bool {
	return name == "default" || name == "kube-system" || name == "kube-public" || name == "kube-node-lease"
}

// Target returns v1alpha1.TargetHub, TargetMembers or TargetBoth, judging by the object alone.
// A Namespace's label can still keep the object home.
func Target(o Object) string {
	if neverSent(o) {
		return v1alpha1.TargetHub
	}
	switch target := o.Labels[v1alpha1.LabelTarget]; target {
	case v1alpha1.TargetHub, v1alpha1.TargetMembers, v1alpha1.TargetBoth:
		return target
	}
	if slices.ContainsFunc(o.Subjects, IsPerson) {
		return v1alpha1.TargetHub
	}
	return v1alpha1.TargetMembers
}

// IsPerson reports whether a binding's subject is a User or Group outside "system:".
func IsPerson(s rbacv1.Subject) bool {
	return s.Kind != rbacv1.ServiceAccountKind && !strings.HasPrefix(s.Name, "system:")
}

func neverSent(o Object) bool {
	kind := schema.GroupKind{Group: o.Group, Kind: o.Kind}
	if !KindTravels(kind) || HomeNamespace(o.Namespace) {
		return true
	}
	switch kind.String() {
	case "Namespace":
		return HomeNamespace(o.Name) || BuiltinNamespace(o.Name)
	case "Secret":
		return o.SecretType == "helm.sh/release.v1"
	case "ConfigMap":
		return o.Name == "kube-root-ca.crt"
	case "Service", "Endpoints", "EndpointSlice.discovery.k8s.io":
		return o.Namespace == "default" && o.Name == "kubernetes"
	case "CustomResourceDefinition.apiextensions.k8s.io":
		return strings.HasSuffix(o.Name, "."+v1alpha1.GroupName)
	}
	return false
}
