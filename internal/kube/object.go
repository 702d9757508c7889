// Package kube reads, writes and watches objects of any kind as JSON.
//
// It exists beside client-go's dynamic informers for two reasons: an object is
// kept as the bytes that arrived, several times smaller than a map, and a failed
// list is the caller's to see, so that it is never mistaken for an empty one.
package kube

import (
	"bytes"
	"path"
	"strconv"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	json "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Resource is a kind as one version of an API serves it.
type Resource struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
}

// NewResource returns the Resource with these names.
func NewResource(group, version, plural, kind string, namespaced bool) Resource {
	return Resource{schema.GroupVersionResource{Group: group, Version: version, Resource: plural}, kind, namespaced}
}

// Resources that more than one package names.
var (
	Namespaces  = NewResource("", "v1", "namespaces", "Namespace", false)
	ConfigMaps  = NewResource("", "v1", "configmaps", "ConfigMap", true)
	Secrets     = NewResource("", "v1", "secrets", "Secret", true)
	Autoscalers = NewResource("autoscaling", "v2", "horizontalpodautoscalers", "HorizontalPodAutoscaler", true)
	CRDs        = NewResource("apiextensions.k8s.io", "v1", "customresourcedefinitions", "CustomResourceDefinition", false)

	Clusters             = own("clusters", "Cluster", false)
	Placements           = own("placements", "Placement", true)
	ClusterPlacements    = own("clusterplacements", "ClusterPlacement", false)
	Overrides            = own("overrides", "Override", true)
	ClusterOverrides     = own("clusteroverrides", "ClusterOverride", false)
	KindRules            = own("kindrules", "KindRule", false)
	Distributions        = own("distributions", "Distribution", true)
	ClusterDistributions = own("clusterdistributions", "ClusterDistribution", false)
)

func own(plural, kind string, namespaced bool) Resource {
	return NewResource(v1alpha1.GroupName, v1alpha1.GroupVersion.Version, plural, kind, namespaced)
}

// GroupKind names the kind in any version.
func (r Resource) GroupKind() schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

// Ref names one object of the kind.
func (r Resource) Ref(namespace, name string) v1alpha1.ObjectRef {
	return v1alpha1.ObjectRef{Group: r.Group, Kind: r.Kind, Namespace: namespace, Name: name}
}

// Has reports whether ref is of this kind.
func (r Resource) Has(ref v1alpha1.ObjectRef) bool {
	return ref.Group == r.Group && ref.Kind == r.Kind
}

// KindOf returns the kind of ref.
func KindOf(ref v1alpha1.ObjectRef) schema.GroupKind {
	return schema.GroupKind{Group: ref.Group, Kind: ref.Kind}
}

func (r Resource) prefix() string {
	if r.Group == "" {
		return path.Join("/api", r.Version)
	}
	return path.Join("/apis", r.Group, r.Version)
}

// Object is an object's metadata, and all of it as JSON.
type Object struct {
	metav1.ObjectMeta `json:"metadata"`
	Raw               []byte `json:"-"`
}

// GetObjectKind implements runtime.Object. The caller knows the kind.
func (*Object) GetObjectKind() schema.ObjectKind { return schema.EmptyObjectKind }

// DeepCopyObject implements runtime.Object. Raw is never changed, so the copy shares it.
func (o *Object) DeepCopyObject() runtime.Object { return &Object{*o.DeepCopy(), o.Raw} }

// lenient accepts what encoding/json does. Version 2 reads all that a server sends, since it skips twice as fast.
var lenient = jsonv2.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// Parse reads the metadata of raw, which it keeps.
func Parse(raw []byte) (*Object, error) {
	o := &Object{Raw: raw}
	return o, jsonv2.Unmarshal(raw, o, lenient)
}

// embedded is an object within a list or an event. It is parsed in the one pass over those, and then cut out of them.
type embedded struct {
	object     *Object
	start, end int64
}

func (e *embedded) UnmarshalJSONFrom(d *jsontext.Decoder) error {
	e.object, e.start = &Object{}, d.InputOffset()
	err := jsonv2.UnmarshalDecode(d, e.object)
	e.end = d.InputOffset()
	return err
}

// from returns the object, given the decoder's input from an offset on.
func (e embedded) from(input []byte, offset int64) *Object {
	// start is the end of the token before it.
	e.object.Raw = bytes.Clone(bytes.TrimLeft(input[e.start-offset:e.end-offset], ":, \t\r\n"))
	return e.object
}

// Decode returns the object as a T. A record has all its copies listed, whatever its size.
func Decode[T any](o *Object) (*T, error) {
	value := new(T)
	err := json.Unmarshal(o.Raw, value)
	if record, ok := any(value).(*v1alpha1.Distribution); ok {
		record.Expand()
	}
	return value, err
}

// Revision orders resource versions. It is 0 where a server's are not numbers.
func Revision(resourceVersion string) uint64 {
	n, _ := strconv.ParseUint(resourceVersion, 10, 64)
	return n
}
