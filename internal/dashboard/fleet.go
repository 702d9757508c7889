package dashboard

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/overview"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// fleet follows as much of the hub as the user may watch.
type fleet struct {
	Options
	records, clusterRecords wire.Mirror[row]
	clusters                wire.Mirror[v1alpha1.Cluster]
	state                   wire.Mirror[corev1.ConfigMap]
	// version counts changes, so that an idle stream does no work.
	version atomic.Uint64
}

// row is one record, encoded once for every browser. It is empty for an object that is out of scope.
type row struct{ json json.RawMessage }

func watch(ctx context.Context, o Options) *fleet {
	f := &fleet{Options: o}
	follow(ctx, f, &f.records, wire.Query{Resource: wire.Distributions, Namespace: o.Namespace}, f.rowOf)
	follow(ctx, f, &f.clusterRecords, wire.Query{Resource: wire.ClusterDistributions}, f.rowOf)
	follow(ctx, f, &f.clusters, wire.Query{Resource: wire.Clusters}, wire.Decode[v1alpha1.Cluster])
	follow(ctx, f, &f.state, wire.Query{Resource: wire.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + api.FleetConfigMap},
		wire.Decode[corev1.ConfigMap])
	return f
}

func follow[T any](ctx context.Context, f *fleet, m *wire.Mirror[T], q wire.Query, convert func(*wire.Object) (*T, error)) {
	m.Query, m.Convert = q, convert
	m.Changed = func(types.NamespacedName, *T, *T) { f.version.Add(1) }
	m.StateChanged = func(error) { f.version.Add(1) }
	go m.Run(ctx, f.Hub)
}

func (f *fleet) rowOf(o *wire.Object) (*row, error) {
	r, err := wire.Decode[v1alpha1.Distribution](o)
	if ref := r.Spec.Object; err != nil || f.Namespace != "" && ref.Namespace != f.Namespace && ref != wire.Namespaces.Ref("", f.Namespace) {
		return &row{}, err
	}
	encoded, err := json.Marshal(struct {
		overview.Object
		Hold *v1alpha1.Hold `json:"hold,omitempty"`
	}{overview.ObjectOf(r), r.Spec.Hold})
	return &row{encoded}, err
}

// permitted returns nothing of what the user may not read, or no longer may.
func permitted[T any](m *wire.Mirror[T]) map[types.NamespacedName]*T {
	if apierrors.IsForbidden(m.Err()) {
		return nil
	}
	return m.All()
}

// rows returns the objects in scope, by a key that is stable.
func (f *fleet) rows() map[string]*row {
	rows := map[string]*row{}
	for _, mirror := range []*wire.Mirror[row]{&f.records, &f.clusterRecords} {
		for name, r := range permitted(mirror) {
			if r.json != nil {
				rows[name.String()] = r
			}
		}
	}
	return rows
}

// summary is all that the page shows but the objects.
type summary struct {
	Title     string `json:"title"`
	Namespace string `json:"namespace"`
	Loading   bool   `json:"loading"`
	// Error says why what is shown may be out of date.
	Error    string   `json:"error,omitempty"`
	Paused   bool     `json:"paused"`
	Problems []string `json:"problems,omitempty"`
	// Members is nil for a user who may not list Clusters.
	Members []memberSummary `json:"members"`
}

type memberSummary struct {
	overview.Cluster
	Capacity map[corev1.ResourceName]usage `json:"capacity"`
}

type usage struct {
	Used  float64 `json:"used"`
	Total float64 `json:"total"`
}

func (f *fleet) summary() summary {
	var state map[string]string
	for _, stored := range permitted(&f.state) {
		state = stored.Data
	}
	clusters := slices.SortedFunc(maps.Values(permitted(&f.clusters)), func(a, b *v1alpha1.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	whole := overview.New(clusters, nil, state)
	s := summary{Title: f.Title, Namespace: f.Namespace, Paused: whole.Paused, Problems: whole.Problems}
	for i, err := range []error{f.records.Err(), f.clusterRecords.Err(), f.clusters.Err()} {
		if errors.Is(err, wire.ErrNotListed) {
			s.Loading = true
		} else if err != nil && (i == 0 || !apierrors.IsForbidden(err)) {
			s.Error = cmp.Or(s.Error, err.Error())
		}
	}
	if !apierrors.IsForbidden(f.clusters.Err()) {
		s.Members = []memberSummary{}
	}
	for _, c := range whole.Clusters {
		m := memberSummary{Cluster: c, Capacity: map[corev1.ResourceName]usage{}}
		for name, allocatable := range c.Allocatable {
			total, free := allocatable.AsApproximateFloat64(), c.Available[name]
			m.Capacity[name] = usage{Used: total - free.AsApproximateFloat64(), Total: total}
		}
		m.Strays, m.Conditions, m.Allocatable, m.Available = nil, nil, nil, nil
		s.Members = append(s.Members, m)
	}
	return s
}
