package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"maps"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/render"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Copy is exactly what is applied to a member. It is never changed, so members can share one.
type Copy struct {
	Resource wire.Resource
	// Object carries Flotilla's marks.
	Object map[string]any
	Hash   string
	// Changes are filled in when the Planner explains.
	Changes []render.Change

	covering atomic.Pointer[string]
}

// CoveredBy reports whether a member's record of Flotilla's fields includes all of the copy.
func (c *Copy) CoveredBy(fields string) bool {
	// Members nearly always answer alike, so the last answer is kept.
	if last := c.covering.Load(); last != nil && *last == fields {
		return true
	}
	if !ownership.Covers([]byte(fields), c.Object) {
		return false
	}
	c.covering.Store(&fields)
	return true
}

// Share returns a key that is equal for assignments with the same part of a workload.
func Share(a v1alpha1.Assignment) string {
	if a.Replicas == nil {
		return ""
	}
	share, _ := json.Marshal([]*int32{a.Replicas, a.MinReplicas, a.Completions})
	return string(share)
}

// Uniform reports whether the content renders alike for all members that have no transformers.
func (c Content) Uniform() bool { return len(c.overrides) == 0 }

// Render returns the copy of s for one member.
func (p Planner) Render(s *Source, content Content, a v1alpha1.Assignment, transformers []render.Transformer) (*Copy, error) {
	written, err := s.Written()
	if err != nil {
		return nil, err
	}
	object, kind := written.Object, s.Type.Kind
	if content.Revision != nil {
		object = content.Revision.Object.DeepCopy()
		if kind.ReplicasPath != nil {
			if replicas, ok, _ := unstructured.NestedFieldNoCopy(written.Object.Object, kind.ReplicasPath...); ok {
				if err := unstructured.SetNestedField(object.Object, replicas, kind.ReplicasPath...); err != nil {
					return nil, err
				}
			}
		}
	}
	if a.Replicas != nil {
		object = object.DeepCopy()
		kind.SetShare(object, a)
	}
	c := &Copy{Resource: s.Type.Resource}
	c.Resource.Version = object.GroupVersionKind().Version
	object, c.Changes, err = render.Render(render.Input{
		Object: object, Cluster: p.Clusters[a.Name], Overrides: content.overrides, Transformers: transformers, Explain: p.Explain,
	})
	if err != nil {
		return nil, err
	}

	c.Object = withMark(kind.ClaimStrategy(object.Object), "labels", v1alpha1.LabelFederation, p.Settings.Name)
	digest := sha256.New()
	if err := json.NewEncoder(digest).Encode(c.Object); err != nil {
		return nil, fmt.Errorf("encoding the copy: %w", err)
	}
	c.Hash = hex.EncodeToString(digest.Sum(nil)[:12])
	c.Object = withMark(c.Object, "annotations", v1alpha1.AnnotationHash, c.Hash)
	return c, nil
}

func withMark(object map[string]any, field, key, value string) map[string]any {
	metadata, _ := object["metadata"].(map[string]any)
	marks := map[string]any{}
	if existing, ok := metadata[field].(map[string]any); ok {
		maps.Copy(marks, existing)
	}
	marks[key] = value
	return WithMetadata(object, field, marks)
}

// WithMetadata returns object with one metadata field set, sharing all the rest.
func WithMetadata(object map[string]any, field string, value any) map[string]any {
	metadata := map[string]any{}
	if existing, ok := object["metadata"].(map[string]any); ok {
		maps.Copy(metadata, existing)
	}
	metadata[field] = value
	object = maps.Clone(object)
	object["metadata"] = metadata
	return object
}
