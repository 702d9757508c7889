package syncer

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/kube/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

var autoscalers = kube.NewResource("autoscaling", "v1", "horizontalpodautoscalers", "HorizontalPodAutoscaler", true)

// Writer makes single writes to one member. With a dry-run client, it previews them.
type Writer struct {
	Client     kube.API
	Member     string
	Federation string
	// Hub judges a Copy's Reviews.
	Hub kube.API
	// Preview makes up for what dry runs do not store: a tenant's role in the member, and the fields taken for an adoption.
	Preview bool
}

// Copies selects the metadata of all that has the federation's label.
func (w Writer) Copies(r kube.Resource) kube.Query {
	return kube.Query{Resource: r, LabelSelector: v1alpha1.LabelFederation + "=" + w.Federation, MetadataOnly: true}
}

// Write is one copy to be written.
type Write struct {
	*plan.Desired
	Ref  v1alpha1.ObjectRef
	Kind kinds.Kind
	// Object is the Copy, decoded. It is never changed.
	Object map[string]any
}

// NewWrite returns the write of d's copy.
func NewWrite(ref v1alpha1.ObjectRef, d *plan.Desired) Write {
	return Write{Desired: d, Ref: ref, Kind: d.Type.Kind(), Object: d.Copy.Object()}
}

// enforced returns the copy without its ceded fields.
func (o Write) enforced() map[string]any { return ownership.Without(o.Object, o.Copy.Ceded...) }

// Dropped names the fields that a member has accepted, and that stored lacks.
func (o Write) Dropped(stored map[string]any) string {
	if fields := ownership.Dropped(o.enforced(), stored); len(fields) > 0 {
		return "the member dropped fields that it does not support: " + strings.Join(fields, ", ")
	}
	return ""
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
func (w Writer) Create(ctx context.Context, o Write) (*kube.Object, error) {
	// No stored object has this version, and a creation ignores it.
	return w.patch(ctx, o, plan.WithMetadata(o.Object, "resourceVersion", "1"))
}

// update changes the object with that UID, and never creates one.
func (w Writer) update(ctx context.Context, o Write, object map[string]any, uid types.UID) (*kube.Object, error) {
	return w.patch(ctx, o, plan.WithMetadata(object, "uid", uid))
}

func (w Writer) patch(ctx context.Context, o Write, body map[string]any) (reply *kube.Object, err error) {
	if err := w.review(ctx, o); err != nil {
		return nil, err
	}
	err = w.onBehalfOf(ctx, o.Tenants, o.Ref.Namespace, func(ctx context.Context, api kube.API) (err error) {
		reply, err = w.with(api).send(ctx, o, body)
		return err
	})
	return reply, err
}

func (w Writer) with(api kube.API) Writer {
	w.Client = api
	return w
}

func (w Writer) send(ctx context.Context, o Write, body map[string]any) (*kube.Object, error) {
	reply, err := w.Client.Patch(ctx, o.Copy.Resource, o.Ref.Namespace, o.Ref.Name, types.ApplyPatchType, body)
	if err != nil {
		return w.applyRepeats(ctx, o, body, err)
	}
	return reply, nil
}

// ErrUnchanged says that the member's object needs no write.
var ErrUnchanged = errors.New("nothing to write")

// Replace makes live, which the member has under the copy's name, into the copy, if it may.
func (w Writer) Replace(ctx context.Context, o Write, live *kube.Object) (*kube.Object, error) {
	object, err := w.Prepare(ctx, o, live)
	if err != nil {
		return nil, err
	}
	if !Observe(live, o.Kind, w.Federation).Ours && o.Adopt {
		return w.adopt(ctx, o, object, live)
	}
	return w.update(ctx, o, object, live.UID)
}

// Prepare returns what to apply over live, or an Obstacle, or ErrUnchanged. It writes nothing.
func (w Writer) Prepare(ctx context.Context, o Write, live *kube.Object) (map[string]any, error) {
	observed := Observe(live, o.Kind, w.Federation)
	owner := live.Labels[v1alpha1.LabelFederation]
	// A release takes Flotilla's fields away with the label, so this is drift.
	unlabelled := owner == "" && observed.Hash != "" && observed.fields.Value() != ""
	switch {
	case observed.Terminating && (observed.Ours || o.Kind.Shareable):
		return nil, terminating(o.Ref)
	case observed.Ours || unlabelled:
	case o.Kind.Shareable && (!o.Adopt || owner != "" && owner != w.Federation):
		return nil, &Obstacle{v1alpha1.CopyShared, "the member already had this " + o.Ref.Kind + "; it is used, and never changed or deleted"}
	case owner != "" && owner != w.Federation:
		return nil, &Obstacle{v1alpha1.CopyConflict, fmt.Sprintf("the member's %s belongs to the federation %q", o.Ref.Kind, owner)}
	case !o.Adopt && !w.madeForCopy(ctx, o, live):
		return nil, &Obstacle{v1alpha1.CopyConflict, fmt.Sprintf("the member has its own %s of this name; annotate the hub's with %s=true to take it over", o.Ref.Kind, v1alpha1.AnnotationAdopt)}
	case observed.Terminating:
		return nil, terminating(o.Ref)
	}
	object, err := w.cede(ctx, o, live)
	if err != nil {
		return nil, err
	}
	if observed.Ours && observed.Hash == o.Copy.Hash && intact(o, object, live, observed) {
		return nil, ErrUnchanged
	}
	return object, nil
}

// madeForCopy reports whether live is only what Kubernetes has put into a Namespace that is itself a copy.
func (w Writer) madeForCopy(ctx context.Context, o Write, live *kube.Object) bool {
	if !o.Kind.Untouched(live.ObjectMeta) {
		return false
	}
	namespace, _ := w.Client.Get(ctx, kube.Namespaces, "", o.Ref.Namespace)
	return namespace != nil && Observe(namespace, kinds.Kind{}, w.Federation).Ours
}

// intact reports whether live still has every field of object. Without managedFields, it compares their values.
func intact(o Write, object map[string]any, live *kube.Object, observed *Observed) bool {
	if len(live.ManagedFields) > 0 {
		return ownership.Covers([]byte(observed.fields.Value()), ownership.Without(object, o.Copy.Ceded...))
	}
	whole, err := live.Unstructured(o.Copy.Resource)
	return err == nil && equality.Semantic.DeepDerivative(object, whole.Object)
}

// repairManagers mends a copy's managedFields where they, and not its contents, made the member refuse a write. It reports whether it did.
func (w Writer) repairManagers(ctx context.Context, o Write, refusal error) bool {
	if !lacksField(refusal) && !apierrors.IsInvalid(refusal) {
		return false
	}
	live, err := w.Client.Get(ctx, o.Copy.Resource, o.Ref.Namespace, o.Ref.Name)
	if live == nil || !Observe(live, o.Kind, w.Federation).Ours {
		return false
	}
	entries := ownership.InVersion(live.ManagedFields, o.Copy.Resource.GroupVersion().String())
	if !lacksField(refusal) {
		entries, err = ownership.Reclaim(live.ManagedFields, o.Object)
	}
	if err != nil || entries == nil {
		return false
	}
	_, err = w.setManagers(ctx, o, live, entries)
	return err == nil
}

func (w Writer) setManagers(ctx context.Context, o Write, live *kube.Object, entries []metav1.ManagedFieldsEntry) (*kube.Object, error) {
	patch := map[string]any{"metadata": map[string]any{"resourceVersion": live.ResourceVersion, "managedFields": entries}}
	return w.Client.Patch(ctx, o.Copy.Resource, o.Ref.Namespace, o.Ref.Name, types.MergePatchType, patch)
}

// cede returns the copy without the fields that are the member's even when the user wrote them.
func (w Writer) cede(ctx context.Context, o Write, live *kube.Object) (map[string]any, error) {
	object, entries := o.Object, live.ManagedFields
	observed := Observe(live, o.Kind, w.Federation)
	if len(o.Copy.Ceded) > 0 {
		whole, err := live.Unstructured(o.Copy.Resource)
		if err != nil {
			return nil, err
		}
		owners := entries
		if !observed.Ours {
			// An adoption takes fields from their owners, so they must all be applied.
			owners = nil
		}
		// The values are the member's, and must not be put back once it has changed them again.
		object = plan.WithMetadata(ownership.Cede(object, whole.Object, owners, o.Copy.Ceded...), "resourceVersion", live.ResourceVersion)
	}
	if o.Kind.CABundlePath != nil {
		object = ownership.WithoutTaken(object, entries, "", o.Kind.CABundlePath)
	}
	for manager, path := range o.Kind.Adjusted {
		// A change on the hub is written whole, and adjusted anew.
		if observed.Hash == o.Copy.Hash {
			object = ownership.WithoutTaken(object, entries, manager, path)
		}
	}
	path := o.Kind.ReplicasPath
	if path == nil {
		return object, nil
	}
	taken := ownership.Taken(entries, path...)
	// Whoever scales to zero does not come to own the field, since a Scale leaves zero out.
	if !taken && (!observed.Ours || ownership.Of(entries, ownership.Ours).Field(path...).Owned()) {
		return object, nil
	}
	// Zero stops an autoscaler on one cluster, and must here: it is how a member is drained.
	if replicas, found, _ := unstructured.NestedInt64(object, path...); !found || replicas == 0 {
		return object, nil
	}
	scalers, err := kube.ListAs[autoscalingv1.HorizontalPodAutoscaler](ctx, w.Client, kube.Query{Resource: autoscalers, Namespace: o.Ref.Namespace})
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(scalers, func(hpa *autoscalingv1.HorizontalPodAutoscaler) bool {
		target := hpa.Spec.ScaleTargetRef
		return (taken || ptr.Deref(hpa.Spec.MinReplicas, 1) == 0) &&
			target.Name == o.Ref.Name && schema.FromAPIVersionAndKind(target.APIVersion, target.Kind).GroupKind() == kube.KindOf(o.Ref)
	}) {
		object = runtime.DeepCopyJSON(object)
		unstructured.RemoveNestedField(object, path...)
	}
	return object, nil
}

// Refusal words a member's answer to a write. terminal says that the same write would meet it again.
func Refusal(err error, c *plan.Copy) (message string, terminal bool) {
	message = plan.Redact(err.Error(), c.Object())
	switch {
	case lacksField(err):
		return "the member's Kubernetes version or CRD lacks a field: " + message, true
	case immutable(err):
		return "the change is to an immutable field, and Flotilla never deletes a copy to make one; undo it, or delete and recreate the object: " + message, true
	}
	return message, kube.Terminal(err)
}

func says(err error, phrases ...string) bool {
	return err != nil && slices.ContainsFunc(phrases, func(phrase string) bool { return strings.Contains(err.Error(), phrase) })
}

func lacksField(err error) bool { return says(err, "field not declared in schema") }

func immutable(err error) bool {
	return apierrors.IsInvalid(err) && says(err, "immutable", "Forbidden: updates to", "may not change once set", "cannot change roleRef")
}

// denied reports whether a member's admission has refused the copy, as opposed to its authorizer refusing the hub.
func denied(err error) bool {
	return apierrors.IsForbidden(err) && !says(err, "cannot patch resource", "cannot create resource", "cannot get resource") || says(err, "denied the request") ||
		refusedToTenant(err)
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
func NotServed(r kube.Resource) string {
	return fmt.Sprintf("the member does not serve %s %s", r.GroupVersion(), r.Kind)
}
