package delivery

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

var autoscalers = wire.NewResource("autoscaling", "v1", "horizontalpodautoscalers", "HorizontalPodAutoscaler", true)

// Writer makes single writes to one member. With a dry-run client, it previews them.
type Writer struct {
	Client     *wire.Client
	Federation string
}

// Copies selects the metadata of all that has the federation's label.
func (w Writer) Copies(r wire.Resource) wire.Query {
	return wire.Query{Resource: r, LabelSelector: v1alpha1.LabelFederation + "=" + w.Federation, MetadataOnly: true}
}

// Order is one copy to be written.
type Order struct {
	Ref   v1alpha1.ObjectRef
	Kind  kinds.Kind
	Copy  *plan.Copy
	Adopt bool
}

// Obstacle is a reason not to write that is not an error.
type Obstacle struct {
	State   v1alpha1.CopyState
	Message string
}

func (o *Obstacle) Error() string { return o.Message }

func terminating(ref v1alpha1.ObjectRef) *Obstacle {
	return &Obstacle{v1alpha1.CopyPending, "an earlier " + ref.Kind + " of this name is still terminating"}
}

// Create makes the copy, and fails with a conflict if the member has an object of that name.
func (w Writer) Create(ctx context.Context, o Order) (*wire.Object, error) {
	// No stored object has this version, and a creation ignores it.
	return w.apply(ctx, o, plan.WithMetadata(o.Copy.Object, "resourceVersion", "1"))
}

// update changes the object with that UID, and never creates one.
func (w Writer) update(ctx context.Context, o Order, object map[string]any, uid types.UID) (*wire.Object, error) {
	return w.apply(ctx, o, plan.WithMetadata(object, "uid", uid))
}

func (w Writer) apply(ctx context.Context, o Order, body map[string]any) (*wire.Object, error) {
	return w.Client.Patch(ctx, o.Copy.Resource, o.Ref.Namespace, o.Ref.Name, types.ApplyPatchType, body)
}

// ErrUnchanged says that the member's object needs no write.
var ErrUnchanged = errors.New("nothing to write")

// Replace makes live, which the member has under the copy's name, into the copy, if it may.
func (w Writer) Replace(ctx context.Context, o Order, live *wire.Object) (*wire.Object, error) {
	object, err := w.Prepare(ctx, o, live)
	if err != nil {
		return nil, err
	}
	if !See(live, o.Kind, w.Federation).Ours && o.Adopt {
		if err := w.takeFields(ctx, o, object, live); err != nil {
			return nil, err
		}
	}
	return w.update(ctx, o, object, live.UID)
}

// Prepare returns what to apply over live, or an Obstacle, or ErrUnchanged. It writes nothing.
func (w Writer) Prepare(ctx context.Context, o Order, live *wire.Object) (map[string]any, error) {
	seen := See(live, o.Kind, w.Federation)
	owner := live.Labels[v1alpha1.LabelFederation]
	// A release takes Flotilla's fields away with the label, so this is drift.
	unlabelled := owner == "" && seen.Hash != "" && seen.fields.Value() != ""
	isNamespace := wire.Namespaces.Has(o.Ref)
	switch {
	case seen.Terminating && (seen.Ours || isNamespace):
		return nil, terminating(o.Ref)
	case seen.Ours || unlabelled:
	case isNamespace && (!o.Adopt || owner != "" && owner != w.Federation):
		return nil, &Obstacle{v1alpha1.CopyShared, "the member already had this Namespace; it is used, and never changed or deleted"}
	case owner != "" && owner != w.Federation:
		return nil, &Obstacle{v1alpha1.CopyConflict, fmt.Sprintf("the member's %s belongs to the federation %q", o.Ref.Kind, owner)}
	case !o.Adopt:
		return nil, &Obstacle{v1alpha1.CopyConflict, fmt.Sprintf("the member has its own %s of this name; annotate the hub's with %s=true to take it over", o.Ref.Kind, v1alpha1.AnnotationAdopt)}
	case seen.Terminating:
		return nil, terminating(o.Ref)
	}
	object, err := w.cede(ctx, o, live)
	if err != nil {
		return nil, err
	}
	if seen.Ours && seen.Hash == o.Copy.Hash && intact(o, object, live, seen) {
		return nil, ErrUnchanged
	}
	return object, nil
}

// intact reports whether live still has every field of object. Without managedFields, it compares their values.
func intact(o Order, object map[string]any, live *wire.Object, seen *Seen) bool {
	if len(live.ManagedFields) > 0 {
		return ownership.Covers([]byte(seen.fields.Value()), object)
	}
	whole, err := live.Unstructured(o.Copy.Resource)
	return err == nil && equality.Semantic.DeepDerivative(object, whole.Object)
}

// takeFields takes over the previous applier's fields, so that the next apply removes those that the hub's object lacks.
func (w Writer) takeFields(ctx context.Context, o Order, object map[string]any, live *wire.Object) error {
	// An object that the member would refuse to change keeps its managers too.
	dry := Writer{Client: w.Client.DryRun(), Federation: w.Federation}
	if _, err := dry.update(ctx, o, object, live.UID); err != nil {
		return err
	}
	entries, err := ownership.Adopt(live.ManagedFields, o.Copy.Resource.GroupVersion().String())
	if err != nil || len(entries) == 0 {
		return err
	}
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": entries}}
	_, err = w.Client.Patch(ctx, o.Copy.Resource, o.Ref.Namespace, o.Ref.Name, types.MergePatchType, patch)
	return err
}

// cede returns the copy without the fields that are the member's even when the user wrote them.
func (w Writer) cede(ctx context.Context, o Order, live *wire.Object) (map[string]any, error) {
	object := ownership.Cede(wire.KindOf(o.Ref), o.Copy.Object, live.ManagedFields)
	path := o.Kind.ReplicasPath
	if path == nil || !ownership.Taken(live.ManagedFields, path...) {
		return object, nil
	}
	// Zero stops an autoscaler on one cluster, and must here: it is how a member is drained.
	if replicas, found, _ := unstructured.NestedInt64(object, path...); !found || replicas == 0 {
		return object, nil
	}
	scalers, err := wire.ListAs[autoscalingv1.HorizontalPodAutoscaler](ctx, w.Client, wire.Query{Resource: autoscalers, Namespace: o.Ref.Namespace})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(scalers, func(hpa *autoscalingv1.HorizontalPodAutoscaler) bool {
		target := hpa.Spec.ScaleTargetRef
		return target.Name == o.Ref.Name && schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind() == wire.KindOf(o.Ref)
	}) {
		object = runtime.DeepCopyJSON(object)
		unstructured.RemoveNestedField(object, path...)
	}
	return object, nil
}

// Refusal words a member's answer to a write. lasting says that the same write would meet it again.
func Refusal(err error, c *plan.Copy) (message string, lasting bool) {
	message = plan.Redact(err.Error(), c.Object)
	switch {
	case strings.Contains(message, "field not declared in schema"):
		return "the member's Kubernetes version or CRD lacks a field: " + message, true
	case apierrors.IsInvalid(err) && (strings.Contains(message, "immutable") || strings.Contains(message, "Forbidden: updates to")):
		return "the change is to an immutable field, and Flotilla never deletes a copy to make one; undo it, or delete and recreate the object: " + message, true
	}
	return message, apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}

// MissingNamespace reports whether a write failed because its namespace is absent or on its way out.
func MissingNamespace(err error) bool {
	var status apierrors.APIStatus
	if !errors.As(err, &status) {
		return false
	}
	details := status.Status().Details
	return apierrors.IsNotFound(err) && details != nil && details.Kind == "namespaces" || apierrors.HasStatusCause(err, "NamespaceTerminating")
}

// NotServed words the lack of an API.
func NotServed(r wire.Resource) string {
	return fmt.Sprintf("the member does not serve %s %s", r.GroupVersion(), r.Kind)
}
