package preview

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/settings"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

type objectRef = v1alpha1.ObjectRef

var policyResources = []wire.Resource{wire.Placements, wire.ClusterPlacements, wire.Overrides, wire.ClusterOverrides}

// snapshot is the hub as one call sees it. Objects are read as they are needed.
type snapshot struct {
	*call
	settings  settings.Settings
	revisions *revision.Store

	types      map[schema.GroupKind]*catalog.Type
	clusters   map[string]*v1alpha1.Cluster
	policies   map[objectRef]*wire.Object
	sources    map[objectRef]*plan.Source // nil for one known to be absent
	records    map[objectRef]*v1alpha1.Distribution
	tombstones map[objectRef]*v1alpha1.Distribution
	referrers  map[objectRef][]objectRef
	// autoscalers holds their names, by namespace.
	autoscalers map[string][]string
	// err is the first failure to read an object, after which no result may be trusted.
	err error
}

// newSnapshot reads all but the objects and the namespaced records and policies.
func (c *call) newSnapshot() (*snapshot, error) {
	s := &snapshot{call: c, settings: settings.Defaults(), revisions: revision.NewStore(c.hub),
		types: map[schema.GroupKind]*catalog.Type{}, clusters: map[string]*v1alpha1.Cluster{}, policies: map[objectRef]*wire.Object{},
		sources: map[objectRef]*plan.Source{}, records: map[objectRef]*v1alpha1.Distribution{},
		tombstones: map[objectRef]*v1alpha1.Distribution{}, referrers: map[objectRef][]objectRef{}, autoscalers: map[string][]string{}}
	builtin, err := catalog.Builtin(c.hub)
	if err != nil {
		return nil, err
	}
	for _, t := range builtin {
		s.types[t.Resource.GroupKind()] = t
	}
	fleet := wire.Query{Resource: wire.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + api.FleetConfigMap}
	return s, s.load([]wire.Query{fleet, {Resource: wire.Clusters}, {Resource: wire.CRDs}, {Resource: wire.ClusterDistributions},
		{Resource: wire.ClusterPlacements}, {Resource: wire.ClusterOverrides}})
}

// loadNamespace reads the records and policies of a namespace or, with "", of all; and the objects too if asked.
func (s *snapshot) loadNamespace(namespace string, objects bool) error {
	queries := []wire.Query{{Resource: wire.Distributions, Namespace: namespace}, {Resource: wire.Placements, Namespace: namespace}, {Resource: wire.Overrides, Namespace: namespace}}
	for _, t := range s.types {
		if (objects || t.Resource == wire.Autoscalers) && t.Enabled(s.settings) && (namespace == "" || t.Resource.Namespaced) {
			queries = append(queries, wire.Query{Resource: t.Resource, Namespace: namespace})
		}
	}
	return s.load(queries)
}

func (s *snapshot) load(queries []wire.Query) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(32)
	for _, q := range queries {
		group.Go(func() error {
			objects, _, err := s.hub.List(ctx, q)
			// A kind may be defined only in the files being compared.
			if err != nil && !apierrors.IsNotFound(err) {
				return fmt.Errorf("listing the hub's %s: %w", q.Resource.Resource, err)
			}
			mu.Lock()
			defer mu.Unlock()
			for _, o := range objects {
				if err := s.put(q.Resource, o); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return group.Wait()
}

// put takes an object into the snapshot, in place of any of its name.
func (s *snapshot) put(r wire.Resource, o *wire.Object) error {
	ref := r.Ref(o.Namespace, o.Name)
	switch {
	case r == wire.Clusters:
		cluster, err := wire.Decode[v1alpha1.Cluster](o)
		s.clusters[o.Name] = cluster
		return err
	case r == wire.Distributions || r == wire.ClusterDistributions:
		stored, err := wire.Decode[v1alpha1.Distribution](o)
		if o.Name == record.TombstoneName(stored.Spec.Object) {
			s.tombstones[stored.Spec.Object] = stored
		} else {
			s.setRecord(stored)
		}
		return err
	case slices.Contains(policyResources, r):
		s.policies[ref] = o
		return nil
	case ref == wire.ConfigMaps.Ref(v1alpha1.SystemNamespace, api.FleetConfigMap):
		// The controller manager may be another process, so it publishes what it goes by.
		fleet, err := wire.Decode[corev1.ConfigMap](o)
		if text := fleet.Data[api.FleetSettings]; text != "" && err == nil {
			err = json.Unmarshal([]byte(text), &s.settings)
		}
		return err
	case r == wire.CRDs:
		crd, err := wire.Decode[apiextensionsv1.CustomResourceDefinition](o)
		if err != nil {
			return err
		}
		crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}}
		if t := catalog.Custom(crd); t != nil {
			s.types[t.Resource.GroupKind()] = t
		}
	}
	t := s.types[r.GroupKind()]
	if t == nil {
		return nil
	}
	if wire.Autoscalers.Has(ref) && s.sources[ref] == nil {
		s.autoscalers[o.Namespace] = append(slices.Clip(s.autoscalers[o.Namespace]), o.Name)
	}
	var err error
	s.sources[ref], err = plan.NewSource(t, o, s.defaulter)
	return err
}

func (s *snapshot) setRecord(r *v1alpha1.Distribution) {
	ref := r.Spec.Object
	if old := s.records[ref]; old != nil {
		for _, used := range old.Spec.References {
			s.referrers[used] = slices.DeleteFunc(slices.Clone(s.referrers[used]), func(other objectRef) bool { return other == ref })
		}
	}
	s.records[ref] = r
	for _, used := range r.Spec.References {
		s.referrers[used] = append(slices.Clip(s.referrers[used]), ref)
	}
}

// clone returns a snapshot that can be changed apart from this one.
func (s *snapshot) clone() *snapshot {
	c := *s
	c.types, c.clusters, c.policies = maps.Clone(s.types), maps.Clone(s.clusters), maps.Clone(s.policies)
	c.sources, c.records, c.referrers = maps.Clone(s.sources), maps.Clone(s.records), maps.Clone(s.referrers)
	c.autoscalers = maps.Clone(s.autoscalers)
	return &c
}

func (s *snapshot) planner() (plan.Planner, error) {
	var placements []*policy.Placement
	var overrides []*policy.Override
	for ref, o := range s.policies {
		placement, override, err := plan.Compile(s.resource(wire.KindOf(ref)), o)
		if err != nil {
			return plan.Planner{}, err
		} else if placement != nil {
			placements = append(placements, placement)
		} else {
			overrides = append(overrides, override)
		}
	}
	return plan.Planner{World: plan.NewWorld(s.settings, slices.Collect(maps.Values(s.clusters)), placements, overrides), Hub: s, Now: time.Now()}, nil
}

// resource returns the zero Resource for a kind that can have no effect on members.
func (s *snapshot) resource(kind schema.GroupKind) wire.Resource {
	for _, r := range append([]wire.Resource{wire.Clusters}, policyResources...) {
		if r.GroupKind() == kind {
			return r
		}
	}
	if t := s.types[kind]; t != nil {
		return t.Resource
	}
	return wire.Resource{}
}

// Source returns an object, or nil.
func (s *snapshot) Source(ref objectRef) *plan.Source {
	if _, known := s.sources[ref]; !known && s.types[wire.KindOf(ref)] != nil && s.err == nil {
		r := s.resource(wire.KindOf(ref))
		var o *wire.Object
		if o, s.err = s.hub.Get(s.ctx, r, ref.Namespace, ref.Name); o != nil && s.err == nil {
			s.err = s.put(r, o)
		} else {
			s.sources[ref] = nil
		}
	}
	return s.sources[ref]
}

// Autoscalers returns those in the object's namespace.
func (s *snapshot) Autoscalers(ref objectRef) (sources []*plan.Source) {
	for _, name := range s.autoscalers[ref.Namespace] {
		sources = append(sources, s.sources[wire.Autoscalers.Ref(ref.Namespace, name)])
	}
	return sources
}

// Record returns an object's Distribution, or nil.
func (s *snapshot) Record(ref objectRef) *v1alpha1.Distribution { return s.records[ref] }

// Referrers returns the records that refer to an object, sorted.
func (s *snapshot) Referrers(ref objectRef) (records []*v1alpha1.Distribution) {
	for _, referrer := range slices.SortedFunc(slices.Values(s.referrers[ref]), record.Compare) {
		records = append(records, s.records[referrer])
	}
	return records
}

// Revision returns a stored revision.
func (s *snapshot) Revision(ctx context.Context, id string) (*revision.Revision, error) {
	return s.revisions.Get(ctx, id)
}
