package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/restmapper"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// hubWire returns a client of the hub for objects of any kind.
func (g *Globals) hubWire() (*wire.Client, error) {
	config, err := g.Hub()
	if err != nil {
		return nil, err
	}
	return wire.NewClient(config, nil)
}

// notAHub explains the error that a cluster without Flotilla's kinds gives.
func notAHub(err error) error {
	if apierrors.IsNotFound(err) {
		return fmt.Errorf("%w; this context is not a Flotilla hub: choose the hub's with --kubeconfig or --context", err)
	}
	return err
}

// inWidestScope calls read with the namespace that -n or the context names. If they
// name none it tries "", for all namespaces, and falls back to "default" for a tenant.
func (g *Globals) inWidestScope(all bool, read func(namespace string) error) error {
	namespace, named, err := g.ToRawKubeConfigLoader().Namespace()
	if err != nil {
		return err
	}
	if all || !named && namespace == "default" {
		if err := read(""); all || !apierrors.IsForbidden(err) {
			return err
		}
	}
	return read(namespace)
}

// target is the hub object that a command is about.
type target struct {
	hub      *wire.Client
	ref      v1alpha1.ObjectRef
	resource wire.Resource
}

// target resolves KIND/NAME or KIND NAME as kubectl does, short names included.
func (g *Globals) target(args []string) (*target, error) {
	kind, name, _ := strings.Cut(strings.Join(args, "/"), "/")
	if kind == "" || name == "" || strings.Contains(name, "/") {
		return nil, errors.New("name one object as KIND/NAME, such as deployment/web")
	}
	config, err := g.Hub()
	if err != nil {
		return nil, err
	}
	server, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return nil, err
	}
	cached := memory.NewMemCacheClient(server)
	mapper := restmapper.NewShortcutExpander(restmapper.NewDeferredDiscoveryRESTMapper(cached), cached, nil)
	gvk, err := mapper.KindFor(schema.ParseGroupResource(strings.ToLower(kind)).WithVersion(""))
	if meta.IsNoMatchError(err) {
		return nil, fmt.Errorf("the hub has no kind %q; `kubectl api-resources` lists them", kind)
	} else if err != nil {
		return nil, err
	}
	mapping, err := mapper.RESTMapping(gvk.GroupKind(), gvk.Version)
	if err != nil {
		return nil, err
	}
	t := &target{resource: wire.Resource{GroupVersionResource: mapping.Resource, Kind: gvk.Kind, Namespaced: mapping.Scope.Name() == meta.RESTScopeNameNamespace}}
	t.ref = t.resource.Ref("", name)
	if t.resource.Namespaced {
		if t.ref.Namespace, err = g.CurrentNamespace(); err != nil {
			return nil, err
		}
	}
	t.hub, err = wire.NewClient(config, nil)
	return t, err
}

// record returns the target's Distribution, or its tombstone, or an error that says why there is neither.
func (t *target) record(ctx context.Context) (*v1alpha1.Distribution, error) {
	r, err := record.Get(ctx, t.hub, t.ref)
	if r != nil || err != nil {
		return r, err
	}
	if tombstone, _ := t.hub.Get(ctx, wire.ClusterDistributions, "", record.TombstoneName(t.ref)); tombstone != nil {
		return wire.Decode[v1alpha1.Distribution](tombstone)
	}
	if o, err := t.hub.Get(ctx, t.resource, t.ref.Namespace, t.ref.Name); o == nil && err == nil {
		return nil, fmt.Errorf("the hub has no %s; check the name, and the namespace with -n", t.ref)
	}
	return nil, fmt.Errorf("%s %w", t.ref, errNoRecord)
}

var errNoRecord = errors.New("is not being sent to any member; `flotilla explain` says why")
