package admit

import (
	"context"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// checkOwnKind validates a write to one of Flotilla's kinds.
func (r *request) checkOwnKind(ctx context.Context) error {
	if r.kind.Kind == "Distribution" || r.kind.Kind == "ClusterDistribution" {
		return r.checkDistribution(ctx)
	}
	if r.GetOperation() == admission.Delete || reflect.DeepEqual(spec(r.GetObject()), spec(r.GetOldObject())) {
		return nil
	}
	switch r.kind.Kind {
	case "Placement", "ClusterPlacement":
		var p v1alpha1.Placement
		if err := r.convert(r.GetObject(), &p); err != nil {
			return err
		}
		return r.invalid(policy.NewPlacement(r.GetNamespace(), p.Name, p.Spec).Invalid)
	case "Override", "ClusterOverride":
		var o v1alpha1.Override
		if err := r.convert(r.GetObject(), &o); err != nil {
			return err
		}
		return r.invalid(policy.NewOverride(r.GetNamespace(), o.Name, o.Spec).Invalid)
	}
	return nil
}

// content returns the fields of a custom resource, not a copy of them.
func content(object runtime.Object) map[string]any {
	if u, ok := object.(*unstructured.Unstructured); ok {
		return u.Object
	}
	return nil
}

func spec(object runtime.Object) map[string]any {
	spec, _ := content(object)["spec"].(map[string]any)
	return spec
}

// checkDistribution lets others steer a record, but not write it: the engine deletes copies on its word.
func (r *request) checkDistribution(ctx context.Context) error {
	unsteered := func(object runtime.Object) []any {
		m := metadata(object)
		annotations := map[string]string{}
		maps.Copy(annotations, m.GetAnnotations())
		for _, key := range []string{api.AnnotationApprove, api.AnnotationRolloutPaused, api.AnnotationRolloutRequest} {
			delete(annotations, key)
		}
		return []any{spec(object), content(object)["status"], annotations, m.GetLabels(), m.GetFinalizers(), m.GetOwnerReferences()}
	}
	if r.GetOperation() != admission.Update || !reflect.DeepEqual(unsteered(r.GetObject()), unsteered(r.GetOldObject())) {
		return r.forbidden("only Flotilla writes this record; change the object that it describes, or that object's Placement")
	}
	if differs(r.object.GetAnnotations(), r.old.GetAnnotations(), api.AnnotationApprove) &&
		!r.can(ctx, "approve", schema.GroupResource{Group: v1alpha1.GroupName, Resource: "clusterdistributions"}, "", "") {
		return r.forbidden("approving a held change needs the RBAC verb \"approve\" on clusterdistributions.%s; ask an administrator", v1alpha1.GroupName)
	}
	return r.checkSteering(ctx)
}

// checkSteering keeps a rollout with those who may change its ClusterPlacement, where that is
// enforced or the object confines tenants: to pause or undo it would be to undo the policy.
func (r *request) checkSteering(ctx context.Context) error {
	now, before := r.object.GetAnnotations(), r.old.GetAnnotations()
	var record v1alpha1.Distribution
	if err := r.convert(r.GetObject(), &record); err != nil {
		return err
	}
	name, global := strings.CutPrefix(record.Spec.Placement, "ClusterPlacement/")
	if !global || !differs(now, before, api.AnnotationRolloutRequest) && !differs(now, before, api.AnnotationRolloutPaused) {
		return nil
	}
	var placements v1alpha1.ClusterPlacementList
	if err := r.listUnlessOwner(ctx, "clusterplacements", &placements); err != nil {
		return err
	}
	fence := policy.Fence(wire.KindOf(record.Spec.Object))
	if slices.ContainsFunc(placements.Items, func(p v1alpha1.ClusterPlacement) bool { return fence || p.Name == name && p.Spec.Enforce }) {
		return r.forbidden("steering this rollout of %s needs the right to update clusterplacements; ask an administrator", record.Spec.Placement)
	}
	return nil
}

// recordReach confines an override to the kinds that its author may update, as the engine applies it with every right.
// The author is whoever last changed its spec.
func (r *request) recordReach(ctx context.Context) error {
	next := spec(r.GetObject())
	if r.kind.Kind != "Override" && r.kind.Kind != "ClusterOverride" || next == nil || r.byHub() || r.GetSubresource() != "" {
		return nil
	}
	before := maps.Clone(spec(r.GetOldObject()))
	reach := before["reach"]
	delete(before, "reach")
	delete(next, "reach")
	if reflect.DeepEqual(next, before) {
		if reach != nil {
			next["reach"] = runtime.DeepCopyJSONValue(reach)
		}
		return nil
	}
	if r.GetNamespace() != "" && r.canChange(ctx, everything, r.GetNamespace(), "") || r.can(ctx, "*", everything, "", "") {
		return nil
	}
	var override v1alpha1.Override
	if err := r.convert(r.GetObject(), &override); err != nil {
		return err
	}
	if err := r.invalid(policy.NewOverride(r.GetNamespace(), override.Name, override.Spec).Invalid); err != nil {
		return err
	}
	kinds, err := r.reach(ctx, override.Spec.Resources)
	if err != nil {
		return err
	}
	return unstructured.SetNestedStringSlice(next, kinds, "reach")
}

// reach returns the kinds that entries select and the user may update. Each entry must leave some.
func (r *request) reach(ctx context.Context, entries []v1alpha1.ResourceSelector) ([]string, error) {
	lists, err := r.Client.Discovery().ServerPreferredResources()
	if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
		return nil, r.forbidden("cannot list the hub's kinds; try again: %w", err)
	}
	var updatable []schema.GroupKind
	for _, list := range lists {
		group := schema.FromAPIVersionAndKind(list.GroupVersion, "").Group
		for _, resource := range list.APIResources {
			kind := schema.GroupKind{Group: group, Kind: resource.Kind}
			// The right to update RBAC objects does not include the right to widen them.
			inScope := group != rbacv1.GroupName && (r.GetNamespace() == "" || resource.Namespaced && !policy.Fence(kind))
			if inScope && scope.KindTravels(kind) && r.canChange(ctx, schema.GroupResource{Group: group, Resource: resource.Name}, r.GetNamespace(), "") {
				updatable = append(updatable, kind)
			}
		}
	}
	if len(entries) == 0 {
		entries = []v1alpha1.ResourceSelector{{}}
	}
	reach := sets.New[string]()
	for i, entry := range entries {
		selected := slices.DeleteFunc(slices.Clone(updatable), func(kind schema.GroupKind) bool {
			return entry.Group != nil && *entry.Group != kind.Group || entry.Kind != "" && entry.Kind != kind.Kind
		})
		if len(selected) == 0 {
			what := "any kind that it selects"
			if entry.Kind != "" {
				what = fmt.Sprintf("the kind %s, or the hub does not serve it", entry.Kind)
			}
			return nil, r.forbidden("%s: an override changes objects on your behalf, and you may not update %s", field.NewPath("spec", "resources").Index(i), what)
		}
		for _, kind := range selected {
			reach.Insert(kind.String())
		}
	}
	return sets.List(reach), nil
}
