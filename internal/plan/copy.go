package plan

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"unique"

	json "github.com/go-json-experiment/json/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/kube/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/render"
)

// Copy is exactly what is applied to a member. It is never changed, so members can share one.
type Copy struct {
	*Handling
	// JSON, joined, is what Hash was made from. A hub holds one for each copy that an override changes,
	// so it is no map, and shares its start and its end with the object's other copies.
	JSON [3]string
	Hash string

	covering atomic.Pointer[string]
}

// Handling is how a Copy is written. An object's copies mostly share one.
type Handling struct {
	Resource kube.Resource
	// Ceded are the fields that are written when the copy is created, and are the member's from then on.
	Ceded []ownership.Path
	// Changes are filled in when the Snapshot asks for explanations.
	Changes []render.Change
	// Reviews must pass the hub's admission before the copy is written.
	Reviews []render.Review

	// tenants wrote the overrides that changed it, or the objects that it has keys of.
	tenants []string
}

// Object decodes the copy anew, with Flotilla's marks.
func (c *Copy) Object() map[string]any {
	object, _ := kube.DecodeMap([]byte(strings.Join(c.JSON[:], ""))) // it was encoded from a map
	return withMark(object, "annotations", v1alpha1.AnnotationHash, c.Hash)
}

// sharing splits text into the start and the end that it has in common with like, and the rest between them.
func sharing(text []byte, like string) [3]string {
	start, end, most := 0, 0, min(len(text), len(like))
	for start < most && text[start] == like[start] {
		start++
	}
	for end < most-start && text[len(text)-1-end] == like[len(like)-1-end] {
		end++
	}
	return [3]string{like[:start], string(text[start : len(text)-end]), like[len(like)-end:]}
}

// CoveredBy reports whether a member's record of Flotilla's fields includes all of the copy.
func (c *Copy) CoveredBy(fields string) bool {
	// Members nearly always answer alike, so the last answer is kept.
	if last := c.covering.Load(); last != nil && *last == fields {
		return true
	}
	if !ownership.Covers([]byte(fields), ownership.Without(c.Object(), c.Ceded...)) {
		return false
	}
	c.covering.Store(&fields)
	return true
}

// share returns a key that is equal for assignments with the same part of a workload.
func share(a v1alpha1.Assignment) string {
	if a.Hard != nil {
		hard, _ := json.Marshal(a.Hard)
		return string(hard)
	} else if a.Replicas == nil {
		return ""
	}
	share, _ := json.Marshal([]*int32{a.Replicas, a.MinReplicas, a.Completions})
	return string(share)
}

// renderings keeps an object's copies from step to step, since most steps are about status.
type renderings struct {
	from      written
	overrides []*policy.Override
	epoch     uint64
	byKey     map[renderKey]rendering
	// first is the JSON of the first copy, and handling that of the last.
	first    string
	handling *Handling
}

// written is what a copy takes from the hub's object.
type written struct {
	served      *kinds.Type
	fields      *UserFields
	annotations map[string]string
}

// same holds for two versions that differ in status alone.
func (w written) same(other written) bool {
	return w.fields == other.fields ||
		w.served == other.served && maps.Equal(w.annotations, other.annotations) && reflect.DeepEqual(w.fields.Object, other.fields.Object)
}

type renderKey struct {
	member  string
	version unique.Handle[renderVersion]
}

type renderVersion struct{ revision, share, sources string }

type rendering struct {
	copy *Copy
	err  error
}

// render returns a member's copy. Members that get the same copy share one rendering.
func (p *planner) render(a v1alpha1.Assignment, c content) (*Copy, error) {
	member := p.Members[a.Name]
	if member.Err != nil {
		return nil, member.Err
	}
	fields, err := p.object.UserFields()
	if err != nil {
		return nil, err
	}
	key, version := renderKey{}, renderVersion{share: share(a)}
	if len(member.Transformers)+len(c.overrides) > 0 {
		key.member, version.sources = a.Name, p.sourceVersions(c.overrides, a.Name)
	}
	if c.revision != nil {
		version.revision = c.revision.ID
	}
	key.version = unique.Make(version)
	kept, from := &p.plan.Memo.renderings, written{p.object.Type, fields, p.object.Annotations}
	// Shares and revisions come and go, which the bound on size allows for.
	if !kept.from.same(from) || kept.epoch != p.Epoch || !slices.Equal(kept.overrides, p.placed.Overrides) || len(kept.byKey) > 4*len(p.Clusters) {
		*kept, p.ownsRenderings = renderings{overrides: p.placed.Overrides, epoch: p.Epoch, byKey: map[renderKey]rendering{}}, true
	}
	kept.from = from
	r, ok := kept.byKey[key]
	if !ok {
		if !p.ownsRenderings {
			kept.byKey, p.ownsRenderings = maps.Clone(kept.byKey), true
		}
		r.copy, r.err = p.newCopy(fields.Object, a, c)
		kept.byKey[key] = r
	}
	return r.copy, r.err
}

func (p *planner) newCopy(present *unstructured.Unstructured, a v1alpha1.Assignment, from content) (*Copy, error) {
	object := present
	if from.revision != nil {
		object = from.revision.Object.DeepCopy()
		p.keepValues(object, present)
		// Scaling is not staged.
		if path := p.kind.ReplicasPath; path != nil {
			if replicas, ok, _ := unstructured.NestedFieldNoCopy(present.Object, path...); ok {
				if err := unstructured.SetNestedField(object.Object, replicas, path...); err != nil {
					return nil, err
				}
			}
		}
	}
	if a.Replicas != nil || a.Hard != nil {
		object = object.DeepCopy()
		p.kind.SetShare(object, a)
	}
	ceded, errs := policy.ParseCeded(p.object.Annotations)
	if len(errs) > 0 {
		return nil, errs.ToAggregate()
	}
	c, err := p.transform(object, a, from.overrides, ceded)
	if path := p.kind.ReplicasPath; err == nil && a.Replicas != nil && path != nil {
		// The hub's policies are about the whole workload, and a member's share is not an override's doing.
		whole, stated, _ := unstructured.NestedInt64(present.Object, path...)
		for i, review := range c.Reviews {
			if replicas, _, _ := unstructured.NestedInt64(review.Object, path...); stated && replicas == int64(*a.Replicas) {
				c.Reviews[i].Object = runtime.DeepCopyJSON(review.Object)
				err = errors.Join(err, unstructured.SetNestedField(c.Reviews[i].Object, whole, path...))
			}
		}
	}
	return c, err
}

// renderAhead renders the chosen members' copies, and reports whether it got through them all. After costly ones
// it stops, so that other namespaces have their turn. The next step goes on from there.
func (p *planner) renderAhead(spec *v1alpha1.DistributionSpec) bool {
	if len(p.placed.Overrides) == 0 || p.Settled || p.Explain {
		return true
	}
	for _, a := range spec.Clusters {
		if p.cost > render.MaxCost {
			return false
		}
		_, _ = p.render(a, p.presentContent()) // it is kept, and so is an error
	}
	return true
}

// transform applies the overrides and the member's transformers, and adds Flotilla's marks.
func (p *planner) transform(object *unstructured.Unstructured, a v1alpha1.Assignment, overrides []*policy.Override, ceded []ownership.Path) (c *Copy, err error) {
	c = &Copy{Handling: &Handling{Resource: p.Type.Resource}}
	c.Resource.Version = object.GroupVersionKind().Version
	in := render.Input{Object: object, Cluster: p.Clusters[a.Name], Overrides: overrides, Transformers: p.Members[a.Name].Transformers, Explain: p.Explain,
		Source: p.source}
	out, err := render.Render(in)
	if p.cost += out.Cost; err != nil {
		return nil, err
	}
	object, c.Changes, c.Reviews, c.tenants = out.Object, out.Changes, out.Reviews, out.Tenants
	// A member's share is the hub's to say, or a drain would never end.
	c.Ceded = slices.DeleteFunc(render.Ceded(in, object, ceded), func(path ownership.Path) bool {
		return a.Hard != nil && path[0] == "spec" || a.Replicas != nil && len(path) <= len(p.kind.ReplicasPath) && slices.Equal(path, p.kind.ReplicasPath[:len(path)])
	})
	text, err := json.Marshal(withMark(p.kind.ClaimStrategy(object.Object), "labels", v1alpha1.LabelFederation, p.Settings.Name))
	if err != nil {
		return nil, fmt.Errorf("encoding the copy: %w", err)
	}
	kept := &p.plan.Memo.renderings
	if kept.first == "" {
		kept.first = string(text)
	}
	if len(c.Reviews) == 0 && reflect.DeepEqual(kept.handling, c.Handling) {
		c.Handling = kept.handling
	}
	c.JSON, kept.handling = sharing(text, kept.first), c.Handling
	digest := sha256.New()
	digest.Write(text)
	digest.Write([]byte("\n"))
	for _, path := range c.Ceded {
		digest.Write([]byte(policy.Pointer(path) + ","))
	}
	c.Hash = hex.EncodeToString(digest.Sum(nil)[:12])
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
