package preview

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math"
	"runtime"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-k8s/flotilla/internal/engine/revisions"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/util/workqueue"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/hubapi/settings"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/revision"
)

type objectRef = v1alpha1.ObjectRef

var policyResources = []kube.Resource{kube.Placements, kube.ClusterPlacements, kube.Overrides, kube.ClusterOverrides}

// snapshot is the hub as one call sees it, and a plan.Reader. Objects are read as they are needed.
type snapshot struct {
	*call
	settings  settings.Settings
	revisions *revisions.Store

	types    map[schema.GroupKind]*kinds.Type
	clusters map[string]*v1alpha1.Cluster
	policies map[objectRef]*kube.Object
	rules    map[string]*kinds.Rule
	objects  map[objectRef]*plan.Object // nil for one known to be absent
	records  *record.Index
	// names holds the objects by namespace and kind.
	names map[string]map[schema.GroupKind][]objectRef
	// planned holds the revisions that would be stored.
	planned map[string]*revision.Revision
	// only, unless it is nil, has the objects to plan. The records of the others stand.
	only sets.Set[objectRef]
	// err is the first failure to read an object, after which no result may be trusted.
	err error
}

// newSnapshot reads all but the objects and the namespaced records and policies.
func (c *call) newSnapshot() (*snapshot, error) {
	s := &snapshot{call: c, settings: settings.Defaults(), revisions: revisions.NewStore(c.hub),
		types: map[schema.GroupKind]*kinds.Type{}, clusters: map[string]*v1alpha1.Cluster{}, policies: map[objectRef]*kube.Object{},
		rules: map[string]*kinds.Rule{}, objects: map[objectRef]*plan.Object{}, records: &record.Index{}, names: map[string]map[schema.GroupKind][]objectRef{}, planned: map[string]*revision.Revision{}}
	builtin, err := kinds.Discover(c.hub)
	if err != nil {
		return nil, err
	}
	for _, t := range builtin {
		s.types[t.Resource.GroupKind()] = t
	}
	fleet := kube.Query{Resource: kube.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + hubapi.FleetConfigMap}
	return s, s.load([]kube.Query{fleet, {Resource: kube.Clusters}, {Resource: kube.CRDs}, {Resource: kube.ClusterDistributions},
		{Resource: kube.ClusterPlacements}, {Resource: kube.ClusterOverrides}, {Resource: kube.KindRules}})
}

// loadNamespace reads the records and policies of a namespace or, with "", of all; and the objects too if asked.
func (s *snapshot) loadNamespace(namespace string, objects bool) error {
	queries := []kube.Query{{Resource: kube.Distributions, Namespace: namespace}, {Resource: kube.Placements, Namespace: namespace}, {Resource: kube.Overrides, Namespace: namespace}}
	for _, t := range s.types {
		if (objects || t.Kind().Autoscaler || t.Kind().HasPods()) && t.Enabled(s.settings) && (namespace == "" || t.Resource.Namespaced) {
			queries = append(queries, kube.Query{Resource: t.Resource, Namespace: namespace})
		}
	}
	return s.load(queries)
}

func (s *snapshot) load(queries []kube.Query) error {
	var mu sync.Mutex
	group, ctx := errgroup.WithContext(s.ctx)
	group.SetLimit(32)
	for _, q := range queries {
		group.Go(func() error {
			if q.Resource == kube.Distributions || q.Resource == kube.ClusterDistributions {
				return s.loadRecords(ctx, q)
			}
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

// loadRecords reads and decodes on every core, and only those that the engine lacks, since records are most of what a large fleet has.
func (s *snapshot) loadRecords(ctx context.Context, q kube.Query) error {
	q.MetadataOnly = s.engine != nil
	objects, _, err := s.hub.List(ctx, q)
	if err != nil {
		return fmt.Errorf("listing the hub's %s: %w", q.Resource.Resource, err)
	}
	errs := make([]error, len(objects))
	onEveryCore(ctx, len(objects), func(i int) {
		var stored *v1alpha1.Distribution
		if o := objects[i]; s.engine == nil {
			stored, errs[i] = kube.Decode[v1alpha1.Distribution](o)
		} else if stored = s.engine.Record(o); stored == nil {
			stored, errs[i] = kube.GetAs[v1alpha1.Distribution](ctx, s.hub, q.Resource, o.Namespace, o.Name)
		}
		if stored != nil {
			s.records.Replace(nil, stored)
		}
	})
	return cmp.Or(cmp.Or(errs...), ctx.Err())
}

func onEveryCore(ctx context.Context, pieces int, work func(int)) {
	workqueue.ParallelizeUntil(ctx, runtime.GOMAXPROCS(0), pieces, work)
}

// put takes an object into the snapshot, in place of any of its name.
func (s *snapshot) put(r kube.Resource, o *kube.Object) error {
	ref := r.Ref(o.Namespace, o.Name)
	switch {
	case r == kube.Clusters:
		cluster, err := kube.Decode[v1alpha1.Cluster](o)
		s.clusters[o.Name] = cluster
		return err
	case slices.Contains(policyResources, r):
		s.policies[ref] = o
		return nil
	case r == kube.KindRules:
		return s.putRule(o)
	case ref == kube.ConfigMaps.Ref(v1alpha1.SystemNamespace, hubapi.FleetConfigMap):
		// The controller manager may be another process, so it publishes what it goes by.
		fleet, err := kube.Decode[corev1.ConfigMap](o)
		if text := fleet.Data[hubapi.FleetSettings]; text != "" && err == nil {
			err = json.Unmarshal([]byte(text), &s.settings)
		}
		return err
	case r == kube.CRDs:
		crd, err := kube.Decode[apiextensionsv1.CustomResourceDefinition](o)
		if err != nil {
			return err
		}
		crd.Status.Conditions = []apiextensionsv1.CustomResourceDefinitionCondition{{Type: apiextensionsv1.Established, Status: apiextensionsv1.ConditionTrue}}
		if t := kinds.Custom(crd); t != nil {
			s.types[t.Resource.GroupKind()] = t.With(slices.Collect(maps.Values(s.rules)))
		}
	}
	t := s.types[r.GroupKind()]
	if t == nil {
		return nil
	}
	if s.objects[ref] == nil {
		if s.names[o.Namespace] == nil {
			s.names[o.Namespace] = map[schema.GroupKind][]objectRef{}
		}
		s.names[o.Namespace][r.GroupKind()] = append(s.names[o.Namespace][r.GroupKind()], ref)
	}
	var err error
	s.objects[ref], err = plan.NewObject(t, o, s.defaulter)
	return err
}

// putRule takes a KindRule in, and reads the objects of the kinds that it concerns anew.
func (s *snapshot) putRule(o *kube.Object) (err error) {
	if s.rules[o.Name], err = kinds.DecodeRule(o); err != nil {
		return err
	}
	rules := slices.Collect(maps.Values(s.rules))
	for kind, t := range s.types {
		if next := t.With(rules); next.Rule != t.Rule {
			s.types[kind] = next
		}
	}
	for ref, x := range s.objects {
		if t := s.types[kube.KindOf(ref)]; x != nil && x.Type.Rule != t.Rule {
			if s.objects[ref], err = plan.NewObject(t, x.Object, s.defaulter); err != nil {
				return err
			}
		}
	}
	return nil
}

// clone returns a snapshot that can be changed apart from this one.
func (s *snapshot) clone() *snapshot {
	c := *s
	c.types, c.clusters, c.policies, c.objects = maps.Clone(s.types), maps.Clone(s.clusters), maps.Clone(s.policies), maps.Clone(s.objects)
	c.rules, c.records, c.names = maps.Clone(s.rules), &record.Index{}, map[string]map[schema.GroupKind][]objectRef{}
	for namespace, byKind := range s.names {
		c.names[namespace] = map[schema.GroupKind][]objectRef{}
		for gk, refs := range byKind {
			c.names[namespace][gk] = slices.Clip(refs)
		}
	}
	for _, r := range s.records.All() {
		c.records.Replace(nil, r)
	}
	return &c
}

func (s *snapshot) world(reached map[string]*reach) (*plan.World, error) {
	var placements []*policy.Placement
	var overrides []*policy.Override
	for ref, o := range s.policies {
		placement, override, err := plan.Compile(s.resource(kube.KindOf(ref)), o)
		if err != nil {
			return nil, err
		} else if placement != nil {
			placements = append(placements, placement)
		} else {
			overrides = append(overrides, override)
		}
	}
	members := map[string]plan.Member{}
	for name, cluster := range s.clusters {
		m := plan.Member{Unreachable: meta.IsStatusConditionFalse(cluster.Status.Conditions, v1alpha1.ConditionReady)}
		if reached[name] != nil {
			m.Transformers = reached[name].transformers
		}
		members[name] = m
	}
	return plan.NewWorld(s.settings, time.Time{}, slices.Collect(maps.Values(s.clusters)), members, placements, overrides), nil
}

// gather returns the engine's snapshot of one object. All in it has just been read from the hub.
func (s *snapshot) gather(w *plan.World, ref objectRef) *plan.Snapshot {
	gathered := plan.Gather(w, s, ref, s.now)
	gathered.Fresh, gathered.Refreshed = math.MaxUint64, true
	return gathered
}

// resource returns the zero Resource for a kind that can have no effect on members.
func (s *snapshot) resource(kind schema.GroupKind) kube.Resource {
	for _, r := range append([]kube.Resource{kube.Clusters, kube.KindRules}, policyResources...) {
		if r.GroupKind() == kind {
			return r
		}
	}
	if t := s.types[kind]; t != nil {
		return t.Resource
	}
	return kube.Resource{}
}

// Object implements plan.Reader.
func (s *snapshot) Object(ref objectRef) *plan.Object {
	if _, known := s.objects[ref]; !known && s.types[kube.KindOf(ref)] != nil && s.err == nil {
		r := s.resource(kube.KindOf(ref))
		var o *kube.Object
		if o, s.err = s.hub.Get(s.ctx, r, ref.Namespace, ref.Name); o != nil && s.err == nil {
			s.err = s.put(r, o)
		} else {
			s.objects[ref] = nil
		}
	}
	return s.objects[ref]
}

// Type implements plan.Reader.
func (s *snapshot) Type(kind schema.GroupKind) *kinds.Type { return s.types[kind] }

// Records implements plan.Reader.
func (s *snapshot) Records() *record.Index { return s.records }

// Find implements plan.Reader, with the objects that have been read.
func (s *snapshot) Find(namespace string, pick func(schema.GroupKind) bool) (refs []objectRef) {
	for gk, names := range s.names[namespace] {
		if pick(gk) {
			refs = append(refs, names...)
		}
	}
	slices.SortFunc(refs, record.Compare)
	return refs
}

// Autoscalers implements plan.Reader, with all those in the namespace.
func (s *snapshot) Autoscalers(ref objectRef) []objectRef {
	return s.names[ref.Namespace][kube.Autoscalers.GroupKind()]
}

// Revision implements plan.Reader.
func (s *snapshot) Revision(id string) (*revision.Revision, error) {
	if r := s.planned[id]; r != nil {
		return r, nil
	}
	return s.revisions.Get(s.ctx, id)
}

// Result implements plan.Reader, with what the record says.
func (s *snapshot) Result(ref objectRef, member string) (plan.Result, bool) {
	r, _ := s.records.Get(ref)
	return plan.RecordedResult(r, member)
}
