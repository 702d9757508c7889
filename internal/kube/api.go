package kube

import (
	"context"
	"net/url"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// API is one API server. Client is the real one, and the simulation has its own.
type API interface {
	// Get returns an object, or nil if the server says that there is none.
	Get(ctx context.Context, r Resource, namespace, name string) (*Object, error)
	// List returns all that q selects, no older than the call, and the list's resource version.
	List(ctx context.Context, q Query) ([]*Object, string, error)
	// Watch keeps store in step with all that q selects, in the background, until ctx ends.
	Watch(ctx context.Context, q Query, store Store)
	// Create stores a new object.
	Create(ctx context.Context, r Resource, namespace string, body any) (*Object, error)
	// Update replaces an object or its subresource.
	Update(ctx context.Context, r Resource, namespace, name string, body any, subresource ...string) (*Object, error)
	// Patch patches an object or its subresource. An apply is forced.
	Patch(ctx context.Context, r Resource, namespace, name string, kind types.PatchType, body any, subresource ...string) (*Object, error)
	// Delete deletes the object with this UID, and in the background what it owns. Most callers want EnsureDeleted.
	Delete(ctx context.Context, r Resource, namespace, name string, uid types.UID) error
	// Proxy sends a GET to a Service, given as NAME:PORT, and returns the body. It does so with an error too, if there was an answer.
	Proxy(ctx context.Context, namespace, service, path string, query url.Values) ([]byte, error)
	// Resources returns the kinds that can be listed, watched and deleted, each in its preferred version.
	// With an error, it still returns those of the groups that answered.
	Resources() ([]Resource, error)
	// DryRun returns an API whose writes are checked by the server and not stored.
	DryRun() API
}

// Store takes in what a watch learns. Its methods are called one at a time.
type Store interface {
	// Listing says that a list is about to be requested.
	Listing()
	// Page takes in a part of that list, which counts only at Replace. After an error, the watch starts over.
	Page(objects []*Object) error
	// Replace says that the pages since Listing are all that there is.
	Replace(resourceVersion string)
	// Apply takes in one event. After an error, the watch starts over.
	Apply(event watch.EventType, o *Object) error
	// SetError says why changes are not arriving: ErrNotSynced if the watch broke, or the answer to a request.
	// With nil, it says that they are again.
	SetError(err error)
}

// EnsureDeleted deletes the object with this UID. It is no error if that object is gone or terminating.
func EnsureDeleted(ctx context.Context, api API, r Resource, namespace, name string, uid types.UID) error {
	err := api.Delete(ctx, r, namespace, name, uid)
	if !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
		return err
	}
	// A webhook can answer with these codes too, so only a read shows that the object has gone.
	live, readErr := api.Get(ctx, r, namespace, name)
	if readErr == nil && (live == nil || live.UID != uid || live.DeletionTimestamp != nil) {
		return nil
	}
	return err
}

// Terminal reports whether a server would give the same write the same refusal again.
func Terminal(err error) bool {
	return apierrors.IsInvalid(err) || apierrors.IsBadRequest(err) || apierrors.IsRequestEntityTooLargeError(err)
}
