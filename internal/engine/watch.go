package engine

import (
	"context"
	"maps"
	"reflect"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// kind is the hub's objects of one kind.
type kind struct {
	*catalog.Type
	wire.Mirror[plan.Source]
	stop context.CancelFunc
}

// input is a collection that decisions rest on.
type input interface {
	Err() error
	CatchUp(context.Context, *wire.Client) (uint64, error)
	Run(context.Context, *wire.Client)
}

func (e *Engine) inputs() []input {
	inputs := []input{&e.clusters, e.kind(wire.Namespaces.GroupKind()), e.kind(wire.CRDs.GroupKind())}
	for _, mirror := range e.policies {
		inputs = append(inputs, mirror)
	}
	return inputs
}

func follow[T any](e *Engine, m *wire.Mirror[T], q wire.Query, convert func(*wire.Object) (*T, error), changed func(types.NamespacedName, *T, *T)) {
	m.Query, m.Convert, m.Changed = q, convert, changed
	m.StateChanged = func(err error) { e.problem("listing "+q.Resource.Resource, err) }
}

// watchHub sets every mirror up before it starts any, since their callbacks read one another.
func (e *Engine) watchHub(builtin []*catalog.Type) {
	follow(e, &e.clusters, wire.Query{Resource: wire.Clusters}, decodeLean[v1alpha1.Cluster], e.clusterChanged)
	follow(e, &e.records, wire.Query{Resource: wire.Distributions}, decodeLean[v1alpha1.Distribution], e.recordChanged)
	follow(e, &e.clusterRecords, wire.Query{Resource: wire.ClusterDistributions}, decodeLean[v1alpha1.Distribution], e.recordChanged)
	follow(e, &e.fleet, wire.Query{Resource: wire.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + api.FleetConfigMap},
		wire.Decode[corev1.ConfigMap], e.fleetChanged)
	mirrors := []input{&e.clusters, &e.records, &e.clusterRecords, &e.fleet}
	for _, r := range []wire.Resource{wire.Placements, wire.ClusterPlacements, wire.Overrides, wire.ClusterOverrides} {
		mirror := &wire.Mirror[storedPolicy]{}
		follow(e, mirror, wire.Query{Resource: r}, func(o *wire.Object) (*storedPolicy, error) { return decodePolicy(r, o) }, e.policyChanged)
		e.policies, mirrors = append(e.policies, mirror), append(mirrors, mirror)
	}
	for _, mirror := range mirrors {
		go mirror.Run(e.ctx, e.hub)
	}
	for _, t := range builtin {
		e.startKind(t)
	}
}

func decodeLean[T any, P interface {
	*T
	SetManagedFields([]metav1.ManagedFieldsEntry)
}](o *wire.Object) (*T, error) {
	value, err := wire.Decode[T](o)
	P(value).SetManagedFields(nil)
	return value, err
}

func (e *Engine) startKind(t *catalog.Type) {
	k := &kind{Type: t}
	k.Query = wire.Query{Resource: t.Resource}
	k.Convert = func(o *wire.Object) (*plan.Source, error) { return plan.NewSource(t, o, e.defaulter) }
	k.Changed = func(name types.NamespacedName, before, after *plan.Source) {
		e.sourceChanged(k, t.Resource.Ref(name.Namespace, name.Name), before, after)
	}
	k.StateChanged = func(err error) {
		if err == nil {
			e.touchKind(t.Resource)
		}
		// A new CRD is served a moment after it says so.
		if apierrors.IsNotFound(err) {
			err = nil
		}
		e.problem("listing "+t.Resource.GroupResource().String(), err)
	}
	var ctx context.Context
	ctx, k.stop = context.WithCancel(e.ctx)
	e.mu.Lock()
	e.kinds[t.Resource.GroupKind()] = k
	e.mu.Unlock()
	go k.Run(ctx, e.hub)
}

func (e *Engine) touchKind(r wire.Resource) {
	for _, ref := range e.refs("") {
		if r.Has(ref) {
			e.touch(ref, queue.Bulk)
		}
	}
}

func (e *Engine) sourceChanged(k *kind, ref objectRef, before, after *plan.Source) {
	if wire.CRDs.Has(ref) {
		e.definitionChanged(ref.Name, after)
	}
	if onlyStatus(before, after) {
		e.queue.Add(ref, queue.Background)
		return
	}
	priority := queue.Fresh
	if k.Err() != nil {
		priority = queue.Bulk
	}
	e.autoscalerChanged(ref, before, after)
	e.touchWithDependents(ref, priority)
}

func onlyStatus(before, after *plan.Source) bool {
	return before != nil && after != nil && before.UID == after.UID && after.Generation > 0 && before.Generation == after.Generation &&
		!after.Deleting() && maps.Equal(before.Labels, after.Labels) && maps.Equal(before.Annotations, after.Annotations)
}

// definitionChanged starts, replaces or stops the watch of a custom kind.
func (e *Engine) definitionChanged(name string, s *plan.Source) {
	var t *catalog.Type
	if s != nil {
		crd, err := wire.Decode[apiextensionsv1.CustomResourceDefinition](s.Object)
		if e.problem("reading the CRD "+name, err); err != nil {
			return
		}
		t = catalog.Custom(crd)
	}
	var old *kind
	e.mu.Lock()
	for gk, k := range e.kinds {
		if k.CRD != name {
			continue
		}
		if t != nil && t.Same(k.Type) {
			e.mu.Unlock()
			return
		}
		old = k
		old.stop()
		if t == nil || t.Resource.GroupKind() != gk {
			delete(e.kinds, gk)
		}
	}
	e.mu.Unlock()
	if t != nil {
		e.startKind(t)
	} else if old != nil {
		e.problem("listing "+old.Resource.GroupResource().String(), nil)
		e.touchKind(old.Resource)
	}
}

func (e *Engine) recordChanged(_ types.NamespacedName, before, after *v1alpha1.Distribution) {
	var was, is v1alpha1.DistributionSpec
	var ref objectRef
	if before != nil {
		was, ref = before.Spec, before.Spec.Object
	}
	if after != nil {
		is, ref = after.Spec, after.Spec.Object
	}
	// The engine's own writes need no further turn; records found at the start, and steering, do.
	if after == nil || before == nil && after.CreationTimestamp.Time.Before(e.started.Add(time.Second)) || e.recordsIn(after.Namespace).Err() != nil {
		e.touch(ref, queue.Bulk)
	} else if before != nil && !maps.Equal(before.Annotations, after.Annotations) {
		e.touch(ref, queue.Fresh)
	}
	if wire.Namespaces.Has(ref) && after != nil &&
		(was.UID != is.UID || was.Placement != is.Placement || !slices.Equal(record.Chosen(&was), record.Chosen(&is))) {
		e.touchAll(ref.Name)
	}
	e.sharesChanged(ref, &was, &is)
	if len(was.References)+len(is.References) > 0 {
		e.referencesChanged(ref, &was, &is)
	}
}

// referencesChanged updates the index of referrers, and touches what has to follow.
func (e *Engine) referencesChanged(referrer objectRef, was, is *v1alpha1.DistributionSpec) {
	e.mu.Lock()
	for _, ref := range was.References {
		if e.referrers[ref].Delete(referrer).Len() == 0 {
			delete(e.referrers, ref)
		}
	}
	for _, ref := range is.References {
		if e.referrers[ref] == nil {
			e.referrers[ref] = sets.New[objectRef]()
		}
		e.referrers[ref].Insert(referrer)
	}
	e.mu.Unlock()

	members := record.Members(is)
	staged := !reflect.DeepEqual(pins(was), pins(is))
	shrunk := slices.ContainsFunc(record.Members(was), func(name string) bool { return !record.Lists(is, name) })
	for _, ref := range slices.Concat(was.References, is.References) {
		// One ConfigMap that a thousand workloads share is not planned again for each.
		there := e.Record(ref)
		lacking := there == nil && e.Source(ref) != nil && e.Source(ref).Travels ||
			there != nil && slices.ContainsFunc(members, func(name string) bool { return record.Assignment(&there.Spec, name) == nil })
		if staged || shrunk || lacking || !slices.Contains(is.References, ref) {
			e.touch(ref, queue.Fresh)
		}
	}
}

// pins is the part of a rollout's state that its ConfigMaps and Secrets go by.
func pins(spec *v1alpha1.DistributionSpec) []string {
	if spec.Rollout == nil {
		return nil
	}
	state := []string{spec.Rollout.Revision, string(spec.Rollout.Phase)}
	for _, a := range spec.Clusters {
		state = append(state, a.Name, a.Revision)
	}
	return state
}
