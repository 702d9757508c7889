package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"sync/atomic"
	"time"

	json "github.com/go-json-experiment/json/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/cli/overview"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// fleet follows as much of the hub as the user may watch.
type fleet struct {
	Options
	records, clusterRecords followed[row]
	// elsewhere has the records of all namespaces while one is shown, for the rest of its held changes.
	elsewhere followed[row]
	clusters  followed[v1alpha1.Cluster]
	state     followed[corev1.ConfigMap]
	// version counts changes, so that an idle stream does no work.
	version atomic.Uint64
}

// row is one record, encoded once for every browser. It is empty for an object that is neither in scope nor held.
type row struct{ json json.RawMessage }

func watch(ctx context.Context, o Options) *fleet {
	f := &fleet{Options: o}
	changed := func() { f.version.Add(1) }
	f.records.start(ctx, f.Hub, kube.Query{Resource: kube.Distributions, Namespace: o.Namespace}, f.rowOf, changed)
	f.clusterRecords.start(ctx, f.Hub, kube.Query{Resource: kube.ClusterDistributions}, f.rowOf, changed)
	f.clusters.start(ctx, f.Hub, kube.Query{Resource: kube.Clusters}, kube.Decode[v1alpha1.Cluster], changed)
	f.state.start(ctx, f.Hub, kube.Query{Resource: kube.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + hubapi.FleetConfigMap},
		kube.Decode[corev1.ConfigMap], changed)
	if o.Namespace != "" {
		f.elsewhere.start(ctx, f.Hub, kube.Query{Resource: kube.Distributions}, f.rowOf, changed)
	}
	return f
}

func (f *fleet) rowOf(o *kube.Object) (*row, error) {
	// The browser expands a large fleet's record, so it is not decoded with kube.Decode.
	r := &v1alpha1.Distribution{}
	err := json.Unmarshal(o.Raw, r)
	ref := r.Spec.Object
	outside := f.Namespace != "" && ref.Namespace != f.Namespace && ref != kube.Namespaces.Ref("", f.Namespace)
	if err != nil || outside && r.Spec.Hold == nil {
		return &row{}, err
	}
	var others []string
	for _, a := range r.Spec.Clusters {
		if r.Status.Others != nil && record.Copy(&r.Status, a.Name).State == "" {
			others = append(others, a.Name)
		}
	}
	kind := kinds.Of(ref)
	encoded, err := json.Marshal(struct {
		overview.Object
		Hold     *v1alpha1.Hold `json:"hold,omitempty"`
		Outside  bool           `json:"outside,omitempty"`
		Stateful bool           `json:"stateful,omitempty"`
		Claim    bool           `json:"claim,omitempty"`
		// Others is the state of the copies in OtherClusters.
		Others        *v1alpha1.OtherCopies `json:"others,omitempty"`
		OtherClusters []string              `json:"otherClusters,omitempty"`
	}{overview.ObjectOf(r), r.Spec.Hold, outside, kind.Stateful, kind.Immovable, r.Status.Others, others})
	return &row{encoded}, err
}

// rows returns the objects to send, by a key that is stable.
func (f *fleet) rows() map[string]*row {
	rows := map[string]*row{}
	for _, records := range []*followed[row]{&f.elsewhere, &f.records, &f.clusterRecords} {
		for name, r := range records.all() {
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
	// PartialHolds says that a held change may have parts which the user cannot see.
	PartialHolds bool `json:"partialHolds"`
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
	for _, stored := range f.state.all() {
		state = stored.Data
	}
	clusters := slices.SortedFunc(maps.Values(f.clusters.all()), func(a, b *v1alpha1.Cluster) int { return cmp.Compare(a.Name, b.Name) })
	whole := overview.New(clusters, nil, state)
	s := summary{Title: f.Title, Namespace: f.Namespace, Paused: whole.Paused, Problems: whole.Problems}
	s.PartialHolds = f.clusterRecords.refused() || f.Namespace != "" && f.elsewhere.err() != nil
	for i, err := range []error{f.records.err(), f.clusterRecords.err(), f.clusters.err()} {
		if errors.Is(err, kube.ErrNotSynced) {
			s.Loading = true
		} else if err != nil && (i == 0 || !apierrors.IsForbidden(err)) {
			s.Error = cmp.Or(s.Error, err.Error())
		}
	}
	if !f.clusters.refused() {
		s.Members = []memberSummary{}
	}
	for _, c := range whole.Clusters {
		m := memberSummary{Cluster: c, Capacity: map[corev1.ResourceName]usage{}}
		for name, allocatable := range c.Allocatable {
			total, free := allocatable.AsApproximateFloat64(), c.Available[name]
			m.Capacity[name] = usage{Used: total - free.AsApproximateFloat64(), Total: total}
		}
		m.Conditions, m.Allocatable, m.Available = nil, nil, nil
		s.Members = append(s.Members, m)
	}
	return s
}

// tick bounds how often a browser is written to, however busy the fleet is.
const tick = 300 * time.Millisecond

// update is one server-sent event. The first of a stream has every object.
type update struct {
	Summary summary `json:"summary"`
	// Objects holds those that have changed, with null for one that is gone.
	Objects map[string]json.RawMessage `json:"objects"`
}

// stream sends what differs from the last event, so a slow browser skips states instead of queueing them.
func (f *fleet) stream(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "text/event-stream")
	var sent map[string]*row
	var version uint64
	for {
		if now := f.version.Load(); sent == nil || now != version {
			next := update{Summary: f.summary(), Objects: map[string]json.RawMessage{}}
			rows := f.rows()
			for key, row := range rows {
				if sent[key] != row {
					next.Objects[key] = row.json
				}
			}
			for key := range sent {
				if rows[key] == nil {
					next.Objects[key] = nil
				}
			}
			data, err := json.Marshal(next)
			if err == nil {
				_, err = fmt.Fprintf(w, "retry: 1000\ndata: %s\n\n", data)
			}
			if err != nil || http.NewResponseController(w).Flush() != nil {
				return
			}
			sent, version = rows, now
		}
		select {
		case <-r.Context().Done():
			return
		case <-time.After(tick):
		}
	}
}
