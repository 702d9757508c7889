// Package catalog finds the kinds that the hub serves and members can be sent.
package catalog

import (
	"fmt"
	"slices"
	"strings"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/settings"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Type is a kind that the hub serves.
type Type struct {
	Resource wire.Resource
	Kind     kinds.Kind
	// CRD names the definition of a custom kind.
	CRD string
	// Generation orders the Types that one kind has had as its CRD changed.
	Generation uint64
	// Converted says that members convert between the kind's versions, which the hub cannot.
	Converted bool
}

// Enabled reports whether --controllers leaves the kind on.
func (t *Type) Enabled(s settings.Settings) bool {
	if t.CRD != "" {
		return s.Enabled(t.CRD)
	}
	return s.Enabled(t.Resource.Resource)
}

// Same reports whether a CRD's change has left all that matters to syncing as it was.
func (t *Type) Same(other *Type) bool {
	return t.Resource == other.Resource && t.Converted == other.Converted &&
		t.Kind.HasStatus == other.Kind.HasStatus && slices.Equal(t.Kind.ReplicasPath, other.Kind.ReplicasPath)
}

// Builtin returns Kubernetes' own kinds. An aggregated API serves the hub alone, so it is left out.
func Builtin(hub *wire.Client) ([]*Type, error) {
	resources, err := hub.Resources()
	failed, partial := discovery.GroupDiscoveryFailedErrorGroups(err)
	for version := range failed {
		partial = partial && !builtin(version.Group)
	}
	if err != nil && !partial {
		return nil, fmt.Errorf("discovering the hub's kinds: %w", err)
	}
	var types []*Type
	for _, r := range resources {
		if builtin(r.Group) && scope.KindTravels(r.GroupKind()) {
			types = append(types, &Type{Resource: r, Kind: kinds.For(r.GroupKind())})
		}
	}
	return types, nil
}

func builtin(group string) bool {
	return api.Scheme.IsGroupRegistered(group) || group == "apiregistration.k8s.io"
}

// Custom returns the kind that crd defines, or nil while the hub does not serve it.
func Custom(crd *apiextensionsv1.CustomResourceDefinition) *Type {
	// The stored version comes first: reading another would prune the fields that it lacks.
	var version *apiextensionsv1.CustomResourceDefinitionVersion
	for i, v := range crd.Spec.Versions {
		if v.Served && (version == nil || v.Storage) {
			version = &crd.Spec.Versions[i]
		}
	}
	if version == nil || !apihelpers.IsCRDConditionTrue(crd, apiextensionsv1.Established) {
		return nil
	}
	r := wire.NewResource(crd.Spec.Group, version.Name, crd.Spec.Names.Plural, crd.Spec.Names.Kind,
		crd.Spec.Scope == apiextensionsv1.NamespaceScoped)
	if !scope.KindTravels(r.GroupKind()) {
		return nil
	}
	var hasStatus bool
	var scale apiextensionsv1.CustomResourceSubresourceScale
	if sub := version.Subresources; sub != nil {
		hasStatus = sub.Status != nil
		if sub.Scale != nil {
			scale = *sub.Scale
		}
	}
	return &Type{
		Resource:   r,
		Kind:       kinds.ForCustom(r.GroupKind(), hasStatus, scale.SpecReplicasPath, scale.StatusReplicasPath),
		CRD:        crd.Name,
		Generation: wire.Revision(crd.ResourceVersion),
		Converted:  crd.Spec.Conversion != nil && crd.Spec.Conversion.Strategy == apiextensionsv1.WebhookConverter,
	}
}

// DefinedGroup returns the API group of the CRD with this name.
func DefinedGroup(crdName string) string {
	_, group, _ := strings.Cut(crdName, ".")
	return group
}
