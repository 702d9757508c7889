// Package plan works out what each member should hold: which clusters get an
// object, which revision of it, and its exact content there.
//
// It only reads. The engine carries its plans out; diff and explain show them.
package plan

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/settings"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// World is the clusters and the policies at one moment. It is never changed.
type World struct {
	Settings settings.Settings
	Clusters map[string]*v1alpha1.Cluster

	fleet      *placement.Fleet
	placements map[string][]*policy.Placement // by namespace, with the cluster-scoped ones
	overrides  map[string][]*policy.Override
}

// NewWorld indexes clusters and policies.
func NewWorld(s settings.Settings, clusters []*v1alpha1.Cluster, placements []*policy.Placement, overrides []*policy.Override) *World {
	w := &World{
		Settings:   s,
		Clusters:   make(map[string]*v1alpha1.Cluster, len(clusters)),
		fleet:      placement.NewFleet(clusters),
		placements: byNamespace(placements, func(p *policy.Placement) string { return p.Namespace }),
		overrides:  byNamespace(overrides, func(o *policy.Override) string { return o.Namespace }),
	}
	for _, c := range clusters {
		w.Clusters[c.Name] = c
	}
	return w
}

// Compile returns the placement or the override that o, an object of resource r, holds.
func Compile(r wire.Resource, o *wire.Object) (*policy.Placement, *policy.Override, error) {
	if r == wire.Placements || r == wire.ClusterPlacements {
		p, err := wire.Decode[v1alpha1.Placement](o)
		return policy.NewPlacement(o.Namespace, o.Name, p.Spec), nil, err
	}
	override, err := wire.Decode[v1alpha1.Override](o)
	return nil, policy.NewOverride(o.Namespace, o.Name, override.Spec), err
}

func byNamespace[T any](all []T, namespace func(T) string) map[string][]T {
	index := map[string][]T{}
	for _, item := range all {
		index[namespace(item)] = append(index[namespace(item)], item)
	}
	for name := range index {
		if name != "" {
			index[name] = append(index[name], index[""]...)
		}
	}
	return index
}

func inScope[T any](index map[string][]T, namespace string) []T {
	if items, ok := index[namespace]; ok {
		return items
	}
	return index[""]
}

// Placements returns the placements that could match an object in that namespace.
func (w *World) Placements(namespace string) []*policy.Placement {
	return inScope(w.placements, namespace)
}

// Overrides returns the overrides that match, in the order in which they apply.
func (w *World) Overrides(s *Source) []*policy.Override {
	return policy.Overrides(inScope(w.overrides, s.Namespace), s.Subject())
}

// ClusterNames returns the members' names, sorted.
func (w *World) ClusterNames() []string { return slices.Sorted(maps.Keys(w.Clusters)) }

// Hub is how a plan reads other objects than its own. Each method returns nil for what does not exist.
type Hub interface {
	Source(v1alpha1.ObjectRef) *Source
	Record(v1alpha1.ObjectRef) *v1alpha1.Distribution
	// Referrers returns the records whose references include the object, sorted.
	Referrers(v1alpha1.ObjectRef) []*v1alpha1.Distribution
	// Autoscalers returns the hub's autoscalers that may scale the object. It may return others too.
	Autoscalers(v1alpha1.ObjectRef) []*Source
	Revision(ctx context.Context, id string) (*revision.Revision, error)
}

// Planner plans against one World and one Hub.
type Planner struct {
	*World
	Hub Hub
	Now time.Time
	// Explain asks for the reasons along with each result.
	Explain bool
	// Settled asks where handovers end, as if every replacement were ready.
	Settled bool
}

// Namespace returns the Namespace that holds s, or nil.
func (p Planner) Namespace(s *Source) *Source {
	if s.Namespace == "" {
		return nil
	}
	return p.Hub.Source(wire.Namespaces.Ref("", s.Namespace))
}

// Adopts reports whether s may take over a member's own object.
func (p Planner) Adopts(s *Source) bool {
	return s.Says(v1alpha1.AnnotationAdopt) || p.Namespace(s).Says(v1alpha1.AnnotationAdopt)
}

// Previous returns the stored decision about s. A record left by an earlier object of that name is none.
func (p Planner) Previous(s *Source) *v1alpha1.Distribution {
	if r := p.Hub.Record(s.Ref); r != nil && r.Spec.UID == s.UID {
		return r
	}
	return nil
}
