package delivery

import (
	"context"
	"fmt"
	"slices"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// release unmarks the copy with that UID, which makes it the member's own.
func (w Writer) release(ctx context.Context, r wire.Resource, ref v1alpha1.ObjectRef, uid types.UID) error {
	live, err := w.Client.Get(ctx, r, ref.Namespace, ref.Name)
	if err != nil || live == nil || live.UID != uid || !See(live, kinds.Kind{}, w.Federation).Ours {
		return err
	}
	// Under another name the fields keep an owner, from which an adoption can take them back.
	entries := slices.Clone(live.ManagedFields)
	if i := slices.IndexFunc(entries, ownership.Ours); i >= 0 {
		entries[i].Manager = v1alpha1.FieldManager + "-released"
	}
	_, err = w.Client.Patch(ctx, r, ref.Namespace, ref.Name, types.MergePatchType, map[string]any{"metadata": map[string]any{
		"resourceVersion": live.ResourceVersion,
		"labels":          map[string]any{v1alpha1.LabelFederation: nil},
		"annotations":     map[string]any{v1alpha1.AnnotationHash: nil},
		"managedFields":   entries,
	}})
	return err
}

// CheckEmpty returns an Obstacle if deleting ref, a Namespace or a CRD, would take other objects with it.
// leaving says whether a copy inside is itself about to be removed. Other kinds pass.
func (w Writer) CheckEmpty(ctx context.Context, ref v1alpha1.ObjectRef, leaving func(v1alpha1.ObjectRef) bool) error {
	queries, local, err := w.contents(ctx, ref)
	if err != nil {
		return fmt.Errorf("cannot tell whether it is empty: %w", err)
	}
	var others []string
	var awaited *v1alpha1.ObjectRef
	for _, q := range queries {
		objects, _, err := w.Client.List(ctx, q)
		if err != nil && !apierrors.IsNotFound(err) {
			return fmt.Errorf("cannot tell whether it is empty: listing %s: %w", q.Resource.Resource, err)
		}
		for _, o := range objects {
			inside := q.Resource.Ref(o.Namespace, o.Name)
			switch ours := See(o, kinds.Kind{}, w.Federation).Ours; {
			case o.DeletionTimestamp != nil:
			case ours && leaving(inside):
				awaited = &inside
			case ours || local == nil || !incidental(inside, o, local):
				others = append(others, inside.String())
			}
		}
	}
	if awaited != nil {
		return &Obstacle{v1alpha1.CopyRemoving, "waiting for " + awaited.String() + " to go first"}
	}
	if len(others) == 0 {
		return nil
	}
	slices.Sort(others)
	if len(others) > 3 {
		others = append(others[:3], fmt.Sprintf("and %d more", len(others)-3))
	}
	return &Obstacle{v1alpha1.CopyKept, "kept, because it holds objects that the hub did not ask to delete: " + strings.Join(others, ", ")}
}

// contents returns the lists that hold all that would go with ref and, for a Namespace, the kinds that live in one.
func (w Writer) contents(ctx context.Context, ref v1alpha1.ObjectRef) ([]wire.Query, map[schema.GroupKind]bool, error) {
	switch {
	case wire.Namespaces.Has(ref):
		resources, err := w.Client.Resources()
		var queries []wire.Query
		local := map[schema.GroupKind]bool{}
		for _, r := range resources {
			if local[r.GroupKind()] = r.Namespaced; r.Namespaced && !slices.Contains(ephemeral, r.GroupKind().String()) {
				queries = append(queries, wire.Query{Resource: r, Namespace: ref.Name, MetadataOnly: true})
			}
		}
		return queries, local, err
	case wire.CRDs.Has(ref):
		o, err := w.Client.Get(ctx, wire.CRDs, "", ref.Name)
		if o == nil {
			return nil, nil, err
		}
		crd, err := wire.Decode[apiextensionsv1.CustomResourceDefinition](o)
		if err != nil {
			return nil, nil, err
		}
		// The stored version can be listed while a conversion webhook is down.
		var query *wire.Query
		for _, v := range crd.Spec.Versions {
			if v.Served && (query == nil || v.Storage) {
				query = &wire.Query{Resource: wire.NewResource(crd.Spec.Group, v.Name, crd.Spec.Names.Plural, crd.Spec.Names.Kind, false), MetadataOnly: true}
			}
		}
		if query == nil {
			return nil, nil, fmt.Errorf("no version of %s is served", ref.Name)
		}
		return []wire.Query{*query}, nil, nil
	}
	return nil, nil, nil
}

// ephemeral kinds hold nothing that anyone would miss.
var ephemeral = []string{"Event", "Event.events.k8s.io", "Lease.coordination.k8s.io"}

// incidental reports whether the member's own controllers made o, for the namespace or for something in it.
func incidental(ref v1alpha1.ObjectRef, o *wire.Object, local map[schema.GroupKind]bool) bool {
	// An owner in the namespace answers for it, being listed itself or gone.
	ownedHere := len(o.OwnerReferences) > 0 && !slices.ContainsFunc(o.OwnerReferences, func(owner metav1.OwnerReference) bool {
		return !local[schema.FromAPIVersionAndKind(owner.APIVersion, owner.Kind).GroupKind()]
	})
	switch wire.KindOf(ref).String() {
	case "PersistentVolumeClaim", "Pod", "ReplicaSet.apps", "Job.batch":
		// Without an owner, these were meant to outlive it: a StatefulSet's claims, orphaned pods.
		return ownedHere
	case "ServiceAccount":
		return ownedHere || o.Name == "default"
	case "ConfigMap":
		return ownedHere || o.Name == "kube-root-ca.crt"
	}
	return ownedHere || len(o.OwnerReferences) == 0 && len(o.ManagedFields) > 0 &&
		!slices.ContainsFunc(o.ManagedFields, func(e metav1.ManagedFieldsEntry) bool { return e.Manager != "kube-controller-manager" })
}
