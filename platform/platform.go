// Package platform lets a downstream build adapt Flotilla to the clusters that it knows.
//
// A main function attaches its platforms to a context with [With] and passes
// that to app.Run. Flotilla then shows each platform every cluster that it is
// about to write to: the host during an install, and each member when the hub
// connects to it. A platform that takes a cluster answers with an [Extension].
package platform

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Platform is one vendor's or one site's behaviour.
type Platform struct {
	// Name identifies the platform in errors, conditions and `flotilla explain`.
	Name string
	// Extend looks at a cluster, and returns nil to decline it. An error stops
	// the install, or the writes to that member, until a later call succeeds.
	// It is called many times, and for several clusters at once.
	Extend func(ctx context.Context, cluster Cluster) (*Extension, error)
}

// Role is the part that a cluster plays.
type Role string

const (
	// Host is the cluster that the hub's pods are installed in.
	Host Role = "Host"
	// Member is a cluster that receives copies.
	Member Role = "Member"
)

// Cluster is what a platform is shown.
type Cluster struct {
	Role Role
	// Name and Labels are those of a member's Cluster object. A host has none.
	Name   string
	Labels map[string]string
	// Config reaches the cluster. It is nil for the host of `init --dry-run`, which has no cluster.
	Config *rest.Config
}

// Transformer edits an object in place before it is applied. It must give the
// same result for the same object, and be safe to call from several goroutines.
type Transformer func(object *unstructured.Unstructured) error

// Extension is what a platform does for a cluster that it has taken. Every field is optional.
type Extension struct {
	// Transform edits each object bound for the cluster, after everything that
	// users configure. It may not change a copy's apiVersion, kind, name or namespace.
	Transform Transformer
	// Manifests returns objects to add to an install. They are transformed,
	// applied and pruned like the built-in ones. It is not called for a member.
	Manifests func(ctx context.Context, federation *v1alpha1.Federation) ([]*unstructured.Unstructured, error)
	// Hooks join an install. They are not called for a member.
	Hooks Hooks
}

// Hooks are five points of an install, in the order in which they are reached.
// At each point, platforms run in the order in which they were attached. An
// error stops the install, and shows in the Federation's conditions.
type Hooks struct {
	// Start runs first, with the federation's name.
	Start func(ctx context.Context, name string) error
	// Fetched may change the federation's spec. The change lasts for this install, and is not stored.
	Fetched func(ctx context.Context, federation *v1alpha1.Federation) error
	// Transform returns transformers that depend on the federation. They run after [Extension.Transform].
	Transform func(ctx context.Context, federation *v1alpha1.Federation) ([]Transformer, error)
	// Applied runs once the objects are stored, and before their pods are ready.
	// It may set conditions in the federation's status. A dry run skips it.
	Applied func(ctx context.Context, federation *v1alpha1.Federation, objects []*unstructured.Unstructured) error
	// End runs last, however the install went. Result is its error, or nil.
	End func(ctx context.Context, name string, result error) error
}

type contextKey struct{}

// With returns a context that carries platforms after those that ctx already carries.
func With(ctx context.Context, platforms ...Platform) context.Context {
	return context.WithValue(ctx, contextKey{}, append(From(ctx), platforms...))
}

// From returns the platforms that ctx carries.
func From(ctx context.Context) []Platform {
	platforms, _ := ctx.Value(contextKey{}).([]Platform)
	return slices.Clone(platforms)
}
