package plan

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/wire"
	"github.com/flotilla-k8s/flotilla/internal/written"
)

// Source is one version of a hub object.
type Source struct {
	*wire.Object
	Ref  v1alpha1.ObjectRef
	Type *catalog.Type
	// Travels is false for an object that, by its own account, stays on the hub.
	Travels bool

	written atomic.Pointer[func() (*Written, error)]
}

// Written is what the user wrote of an object, and what follows from that. It is never changed.
type Written struct {
	Object     *unstructured.Unstructured
	References []v1alpha1.ObjectRef
	// Workload is nil for a kind without replicas.
	Workload *placement.Workload
	// Scales is nil unless the object is an autoscaler.
	Scales *Scales
}

// NewSource wraps a stored object. What the user wrote is worked out when first asked for.
func NewSource(t *catalog.Type, o *wire.Object, defaulter func(runtime.Object)) (*Source, error) {
	s := &Source{Object: o, Ref: t.Resource.Ref(o.Namespace, o.Name), Type: t}
	o.ManagedFields = nil // Raw has them

	subject := scope.Object{ObjectRef: s.Ref, Labels: o.Labels}
	if wire.Secrets.Has(s.Ref) || s.Ref.Group == rbacv1.GroupName {
		var fields struct {
			Type     string           `json:"type"`
			Subjects []rbacv1.Subject `json:"subjects"`
		}
		if err := json.Unmarshal(o.Raw, &fields); err != nil {
			return nil, err
		}
		subject.SecretType, subject.Subjects = fields.Type, fields.Subjects
	}
	s.Travels = scope.Target(subject) != v1alpha1.TargetHub

	// The closure drops o once it has run, so that an heir does not keep old versions alive.
	s.written.Store(new(sync.OnceValues(func() (*Written, error) { return extract(t, o, defaulter) })))
	return s, nil
}

// Written returns what the user wrote.
func (s *Source) Written() (*Written, error) { return (*s.written.Load())() }

// Inherit saves the work of Written when s differs from earlier in status alone.
func (s *Source) Inherit(earlier *Source) { s.written.Store(earlier.written.Load()) }

func extract(t *catalog.Type, o *wire.Object, defaulter func(runtime.Object)) (*Written, error) {
	stored, err := o.Unstructured(t.Resource)
	if err != nil {
		return nil, err
	}
	version := writtenVersion(stored)
	w := &Written{}
	if w.Object, err = written.Extract(stored, defaulter); err != nil {
		return nil, fmt.Errorf("working out what was written: %w", err)
	}
	// The hub only relabels between such versions, so the fields mean what the written one says.
	if t.Converted && version != "" {
		w.Object.SetAPIVersion(version)
	}
	w.References = t.Kind.References(w.Object)
	if replicas, completions, indivisible, requests, ok := t.Kind.Workload(stored); ok {
		w.Workload = &placement.Workload{Replicas: replicas, Completions: completions, Job: t.Kind.RunOnce, Indivisible: indivisible, Requests: requests}
	}
	if target, least, most, ok := t.Kind.Autoscaler(stored); ok {
		w.Scales = &Scales{Target: target, Min: least, Max: most}
	}
	return w, nil
}

// writtenVersion returns the API version of the user's largest write.
func writtenVersion(stored *unstructured.Unstructured) string {
	version, size := "", 0
	for _, entry := range stored.GetManagedFields() {
		if entry.Subresource == "" && entry.Manager != v1alpha1.FieldManager && entry.FieldsV1 != nil && entry.FieldsV1.Size() > size {
			version, size = entry.APIVersion, entry.FieldsV1.Size()
		}
	}
	return version
}

// Subject is the object as policies see it.
func (s *Source) Subject() policy.Subject { return policy.Subject{ObjectRef: s.Ref, Labels: s.Labels} }

// Deleting reports whether the object has been deleted on the hub and is held by finalizers.
func (s *Source) Deleting() bool { return s.DeletionTimestamp != nil }

// Held reports whether the object has Flotilla's finalizer.
func (s *Source) Held() bool { return slices.Contains(s.Finalizers, v1alpha1.Finalizer) }

// Says reports whether an annotation is "true". A nil Source says nothing.
func (s *Source) Says(annotation string) bool { return s != nil && s.Annotations[annotation] == "true" }

// Released reports whether the object has been deleted in a way that leaves its copies: kept, or with --cascade=orphan.
func (s *Source) Released() bool {
	return s != nil && s.Deleting() &&
		(s.Says(v1alpha1.AnnotationKeep) || s.Says(v1alpha1.AnnotationOrphan) || slices.Contains(s.Finalizers, metav1.FinalizerOrphanDependents))
}

// Redact returns message without any of the values of secret. Other kinds' messages pass unchanged.
func Redact(message string, object map[string]any) string {
	if object["kind"] != "Secret" || object["apiVersion"] != corev1.SchemeGroupVersion.String() {
		return message
	}
	data, _ := object["data"].(map[string]any)
	plain, _ := object["stringData"].(map[string]any)
	for _, value := range slices.AppendSeq(slices.Collect(maps.Values(data)), maps.Values(plain)) {
		encoded, _ := value.(string)
		decoded, _ := base64.StdEncoding.DecodeString(encoded)
		quoted := strconv.Quote(string(decoded))
		for _, form := range []string{encoded, quoted[1 : len(quoted)-1], strings.TrimSpace(string(decoded))} {
			if form != "" {
				message = strings.ReplaceAll(message, form, "***")
			}
		}
	}
	return message
}
