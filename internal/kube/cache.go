package kube

import (
	"context"
	"errors"
	"maps"
	"sync"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// ErrNotSynced is a Cache's state before its first list, and from a broken watch until the next one is open.
var ErrNotSynced = errors.New("the watch is not open")

// Cache is a Store that holds each object converted to a T, and lets a writer read its own writes.
type Cache[T any] struct {
	Query   Query
	Convert func(*Object) (*T, error)
	// Changed is called after each change, one call at a time. Either value may be nil.
	Changed func(name types.NamespacedName, before, after *T)
	// StateChanged, if set, is called when Err changes, or its text.
	StateChanged func(error)

	// writing serialises changes with their callbacks, which may read the cache.
	writing sync.Mutex
	noted   map[types.NamespacedName]bool // since the running list began
	seen    uint64                        // every change up to this revision is in items

	// listed is the running list so far. Only the methods of Store touch it.
	listed []listed[T]

	mu      sync.RWMutex
	items   map[types.NamespacedName]cached[T]
	started bool
	err     error
}

// cached has no value for an object whose deletion has been noted, and which the watch may still report.
type cached[T any] struct {
	value    *T
	uid      types.UID
	revision uint64
}

type listed[T any] struct {
	name types.NamespacedName
	cached[T]
}

// Get returns the object of that name, or nil.
func (c *Cache[T]) Get(namespace, name string) *T { return c.item(namespace, name).value }

func (c *Cache[T]) item(namespace, name string) cached[T] {
	c.mu.RLock()
	defer c.mu.RUnlock()
	return c.items[types.NamespacedName{Namespace: namespace, Name: name}]
}

// All returns the objects by name.
func (c *Cache[T]) All() map[types.NamespacedName]*T {
	c.mu.RLock()
	defer c.mu.RUnlock()
	all := make(map[types.NamespacedName]*T, len(c.items))
	for name, item := range c.items {
		if item.value != nil {
			all[name] = item.value
		}
	}
	return all
}

// Err is nil while the cache follows the server. Otherwise an absent object proves nothing.
func (c *Cache[T]) Err() error {
	c.mu.RLock()
	defer c.mu.RUnlock()
	if !c.started {
		return ErrNotSynced
	}
	return c.err
}

// Note takes in the reply to a request, so that the caller reads it before the watch reports it.
func (c *Cache[T]) Note(o *Object) {
	// If it does not convert, the watch meets the same error and reports it.
	if value, err := c.Convert(o); err == nil {
		c.NoteAs(o, value)
	}
}

// NoteAs is Note for a reply that has been converted already.
func (c *Cache[T]) NoteAs(o *Object, value *T) {
	c.writing.Lock()
	defer c.writing.Unlock()
	// The watch may have passed this write, and the object's deletion too.
	if Revision(o.ResourceVersion) > max(c.seen, c.items[nameOf(o)].revision) {
		c.note(nameOf(o), cached[T]{value, o.UID, Revision(o.ResourceVersion)})
	}
}

// NoteDeleted takes in that the object with this UID is gone.
func (c *Cache[T]) NoteDeleted(namespace, name string, uid types.UID) {
	c.writing.Lock()
	defer c.writing.Unlock()
	if item := c.item(namespace, name); item.value != nil && item.uid == uid {
		c.note(types.NamespacedName{Namespace: namespace, Name: name}, cached[T]{nil, uid, item.revision})
	}
}

func (c *Cache[T]) note(name types.NamespacedName, item cached[T]) {
	if c.noted != nil {
		c.noted[name] = true
	}
	c.store(name, &item)
}

// Refresh reads one object from the server, so that the cache is no older than the call for that name.
func (c *Cache[T]) Refresh(ctx context.Context, api API, namespace, name string) error {
	before := c.item(namespace, name)
	o, err := api.Get(ctx, c.Query.Resource, namespace, name)
	switch {
	case err != nil:
	case o == nil:
		c.NoteDeleted(namespace, name, before.uid)
	case Revision(o.ResourceVersion) != before.revision:
		c.Note(o)
	}
	return err
}

// Reflects reports whether the cache, with its callbacks, is at least as new as a list.
func (c *Cache[T]) Reflects(list []*Object, resourceVersion string) bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	listed := make(map[types.NamespacedName]bool, len(list))
	for _, o := range list {
		if listed[nameOf(o)] = true; Revision(o.ResourceVersion) > max(c.seen, c.items[nameOf(o)].revision) {
			return false
		}
	}
	for name, item := range c.items {
		if item.value != nil && !listed[name] && item.revision <= Revision(resourceVersion) {
			return false
		}
	}
	return true
}

// Listing implements Store.
func (c *Cache[T]) Listing() {
	c.writing.Lock()
	defer c.writing.Unlock()
	c.noted, c.listed = map[types.NamespacedName]bool{}, nil
}

// Page implements Store. It converts at once, since a T can be a small part of its object.
func (c *Cache[T]) Page(objects []*Object) (err error) {
	for _, o := range objects {
		item := c.item(o.Namespace, o.Name)
		if revision := Revision(o.ResourceVersion); revision == 0 || item.revision != revision || item.value == nil {
			item = cached[T]{nil, o.UID, revision}
			if item.value, err = c.Convert(o); err != nil {
				return err
			}
		}
		c.listed = append(c.listed, listed[T]{nameOf(o), item})
	}
	return nil
}

// Replace implements Store.
func (c *Cache[T]) Replace(resourceVersion string) {
	c.replace(Revision(resourceVersion))
	c.SetError(nil)
}

func (c *Cache[T]) replace(revision uint64) {
	c.writing.Lock()
	defer c.writing.Unlock()
	gone := maps.Clone(c.items)
	for _, item := range c.listed {
		delete(gone, item.name)
		// The list is the truth even if revisions went back, as they do when a server is restored.
		if c.isNews(item.name, item.uid, item.revision, !c.noted[item.name]) {
			c.store(item.name, &item.cached)
		}
	}
	for name, item := range gone {
		if !c.noted[name] || item.revision <= revision {
			c.store(name, nil)
		}
	}
	c.seen, c.noted, c.listed = revision, nil, nil
}

// Apply implements Store.
func (c *Cache[T]) Apply(event watch.EventType, o *Object) error {
	c.writing.Lock()
	defer c.writing.Unlock()
	name, revision := nameOf(o), Revision(o.ResourceVersion)
	switch {
	case event == watch.Deleted && c.items[name].revision <= revision:
		c.store(name, nil)
	case event != watch.Deleted && c.isNews(name, o.UID, revision, false):
		value, err := c.Convert(o)
		if err != nil {
			return err
		}
		c.store(name, &cached[T]{value, o.UID, revision})
	}
	c.seen = revision
	return nil
}

// SetError implements Store.
func (c *Cache[T]) SetError(err error) {
	before := c.Err()
	c.mu.Lock()
	c.started, c.err = true, err
	c.mu.Unlock()
	same := before == nil && err == nil || before != nil && err != nil && before.Error() == err.Error()
	if !same && c.StateChanged != nil {
		c.StateChanged(err)
	}
}

// isNews is false if the cache knows better than that version. With force, it knows better only if it has that very revision.
func (c *Cache[T]) isNews(name types.NamespacedName, uid types.UID, revision uint64, force bool) bool {
	before := c.items[name]
	same := before.revision == revision && before.value != nil
	superseded := before.revision > revision || before.value == nil && before.uid == uid
	return revision == 0 || !same && (force || !superseded)
}

// store sets an item or, with nil, removes it.
func (c *Cache[T]) store(name types.NamespacedName, item *cached[T]) {
	var after *T
	before := c.items[name].value
	c.mu.Lock()
	if c.items == nil {
		c.items = map[types.NamespacedName]cached[T]{}
	}
	if item == nil {
		delete(c.items, name)
	} else {
		c.items[name], after = *item, item.value
	}
	c.mu.Unlock()
	if before != nil || after != nil {
		c.Changed(name, before, after)
	}
}

func nameOf(o *Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}
