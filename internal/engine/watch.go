package engine

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// kind is the hub's objects of one kind.
type kind struct {
	*kinds.Type
	kube.Cache[plan.Object]
	start, stop func()
	// previous is what this replaces, until it has listed.
	previous atomic.Pointer[kind]
}

// object does not let a change of the CRD or the rule read as the absence of every object.
func (k *kind) object(namespace, name string) *plan.Object {
	previous := k.previous.Load()
	if x := k.Get(namespace, name); x != nil || previous == nil {
		return x
	}
	return previous.object(namespace, name)
}

// follow sets a cache up, and returns what starts it.
func follow[T any](ctx context.Context, e *Engine, c *kube.Cache[T], q kube.Query, convert func(*kube.Object) (*T, error), changed func(types.NamespacedName, *T, *T)) func() {
	c.Query, c.Convert, c.Changed = q, convert, changed
	c.StateChanged = func(err error) {
		if err == nil {
			e.enqueueAll("", q.Resource.Has)
			e.resume()
		}
		// A new CRD is served a moment after it says so, and a watch that ends is opened again.
		if apierrors.IsNotFound(err) || errors.Is(err, kube.ErrNotSynced) {
			err = nil
		}
		e.problem("listing "+q.Resource.GroupResource().String(), err)
	}
	return func() { e.Hub.Watch(ctx, q, c) }
}

// watchHub sets every cache up before it starts any, since their callbacks read one another.
func (e *Engine) watchHub(builtin []*kinds.Type) {
	fleet := kube.Query{Resource: kube.ConfigMaps, Namespace: v1alpha1.SystemNamespace, FieldSelector: "metadata.name=" + hubapi.FleetConfigMap}
	starts := []func(){
		follow(e.ctx, e, &e.clusters, kube.Query{Resource: kube.Clusters}, decodeLean[v1alpha1.Cluster], e.clusterChanged),
		follow(e.ctx, e, &e.records, kube.Query{Resource: kube.Distributions}, recordDecoder(), e.recordChanged),
		follow(e.ctx, e, &e.clusterRecords, kube.Query{Resource: kube.ClusterDistributions}, recordDecoder(), e.recordChanged),
		follow(e.ctx, e, &e.fleet, fleet, kube.Decode[corev1.ConfigMap], func(types.NamespacedName, *corev1.ConfigMap, *corev1.ConfigMap) {
			e.applyPause()
			e.wakeFleet()
		}),
		e.followRules(),
	}
	addInput(e, &e.clusters)
	for _, r := range []kube.Resource{kube.Placements, kube.ClusterPlacements, kube.Overrides, kube.ClusterOverrides} {
		cache := &kube.Cache[storedPolicy]{}
		decode := func(o *kube.Object) (*storedPolicy, error) { return decodePolicy(r, o) }
		e.policies, starts = append(e.policies, cache), append(starts, follow(e.ctx, e, cache, kube.Query{Resource: r}, decode, e.policyChanged))
		addInput(e, cache)
	}
	for _, t := range builtin {
		k := e.addKind(t)
		if starts = append(starts, k.start); t.Kind().Container {
			addInput(e, &k.Cache)
		}
	}
	for _, start := range starts {
		start()
	}
}

func decodeLean[T any, P interface {
	*T
	SetManagedFields([]metav1.ManagedFieldsEntry)
}](o *kube.Object) (*T, error) {
	value, err := kube.Decode[T](o)
	P(value).SetManagedFields(nil)
	return value, err
}

// recordDecoder has records with the same assignments share them, as most do.
func recordDecoder() func(*kube.Object) (*v1alpha1.Distribution, error) {
	var last atomic.Pointer[[]v1alpha1.Assignment]
	return func(o *kube.Object) (*v1alpha1.Distribution, error) {
		r, err := decodeLean[v1alpha1.Distribution](o)
		if known := last.Load(); known != nil && reflect.DeepEqual(*known, r.Spec.Clusters) {
			r.Spec.Clusters = *known
		} else {
			last.Store(new(slices.Clip(r.Spec.Clusters)))
		}
		return r, err
	}
}

func (e *Engine) addKind(t *kinds.Type) *kind {
	ctx, stop := context.WithCancel(e.ctx)
	k := &kind{Type: t, stop: stop}
	convert := func(o *kube.Object) (*plan.Object, error) { return plan.NewObject(t, o, e.Default) }
	k.start = follow(ctx, e, &k.Cache, kube.Query{Resource: t.Resource}, convert, func(name types.NamespacedName, before, after *plan.Object) {
		ref, priority := t.Resource.Ref(name.Namespace, name.Name), queue.Fresh
		if k.Err() != nil {
			priority = queue.Bulk
		}
		_ = e.recovering("reading", ref, func() { // which reports it
			if kube.CRDs.Has(ref) {
				e.definitionChanged(ref.Name, after)
			}
			e.objectChanged(ref, before, after, priority)
		})
	})
	stateChanged := k.StateChanged
	k.StateChanged = func(err error) {
		if err == nil {
			k.previous.Store(nil)
		}
		stateChanged(err)
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	k.previous.Store(e.kinds[t.Resource.GroupKind()])
	e.kinds[t.Resource.GroupKind()] = k
	return k
}

// unlisted reports whether the hub may have the object although no cache does.
func (e *Engine) unlisted(ref objectRef) bool {
	if k := e.kind(kube.KindOf(ref)); k != nil {
		return k.Err() != nil
	}
	// A CRD that serves no version still has its objects.
	if r, _ := e.index.Get(ref); r != nil && !record.IsRelease(ref) {
		for name := range e.kind(kube.CRDs.GroupKind()).All() {
			if kinds.DefinedGroup(name.Name) == ref.Group && e.definedBy(name.Name) == nil {
				return true
			}
		}
	}
	return false
}
