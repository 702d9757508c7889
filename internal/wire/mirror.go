package wire

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"math/rand/v2"
	"strconv"
	"sync"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
)

// ErrNotListed is a Mirror's state until its first list has ended.
var ErrNotListed = errors.New("not listed yet")

// Mirror holds a collection's objects, each converted to a T, and follows their changes.
type Mirror[T any] struct {
	Query   Query
	Convert func(*Object) (*T, error)
	// Changed is called after each change, one call at a time. Either value may be nil.
	Changed func(name types.NamespacedName, before, after *T)
	// StateChanged, if set, is called when Err changes, or its text.
	StateChanged func(error)

	// writing serialises changes with their callbacks, which may read the mirror.
	writing sync.Mutex
	noted   map[types.NamespacedName]bool // since the running list began

	mu     sync.RWMutex
	items  map[types.NamespacedName]mirrored[T]
	seen   uint64 // every change up to this revision is in items
	listed bool
	err    error
	retry  chan struct{}
}

type mirrored[T any] struct {
	value    *T
	revision uint64
}

// Get returns the object of that name, or nil.
func (m *Mirror[T]) Get(namespace, name string) *T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	return m.items[types.NamespacedName{Namespace: namespace, Name: name}].value
}

// All returns the objects by name.
func (m *Mirror[T]) All() map[types.NamespacedName]*T {
	m.mu.RLock()
	defer m.mu.RUnlock()
	all := make(map[types.NamespacedName]*T, len(m.items))
	for name, item := range m.items {
		all[name] = item.value
	}
	return all
}

// Err is nil while the mirror follows the server. Otherwise an absent object proves nothing.
func (m *Mirror[T]) Err() error {
	m.mu.RLock()
	defer m.mu.RUnlock()
	if !m.listed && m.err == nil {
		return ErrNotListed
	}
	return m.err
}

// Retry ends the wait after a failed list.
func (m *Mirror[T]) Retry() {
	m.mu.RLock()
	defer m.mu.RUnlock()
	select {
	case m.retry <- struct{}{}:
	default:
	}
}

// Note takes in the reply to a write, so that the writer reads it before the watch reports it.
func (m *Mirror[T]) Note(o *Object) {
	// If it does not convert, the watch meets the same error and reports it.
	if value, err := m.Convert(o); err == nil {
		m.NoteAs(o, value)
	}
}

// NoteAs is Note for a reply that has been converted already.
func (m *Mirror[T]) NoteAs(o *Object, value *T) {
	m.writing.Lock()
	defer m.writing.Unlock()
	// The watch has passed this write, and may have passed the object's deletion too.
	if Revision(o.ResourceVersion) <= max(m.seen, m.items[nameOf(o)].revision) {
		return
	}
	if m.noted != nil {
		m.noted[nameOf(o)] = true
	}
	m.store(o, value)
}

// CatchUp returns once the mirror holds every object that was stored before the
// call, and returns a revision up to which that is so.
func (m *Mirror[T]) CatchUp(ctx context.Context, c *Client) (uint64, error) {
	query := m.Query
	query.MetadataOnly = true
	objects, version, err := c.List(ctx, query)
	if err != nil {
		return 0, err
	}
	var newest uint64
	for _, o := range objects {
		newest = max(newest, Revision(o.ResourceVersion))
	}
	for {
		// Taking this lock waits for the callbacks of what has been seen.
		m.writing.Lock()
		done := m.seen >= newest
		m.writing.Unlock()
		if done {
			return Revision(version), nil
		}
		select {
		case <-ctx.Done():
			return 0, ctx.Err()
		case <-time.After(5 * time.Millisecond):
		}
	}
}

// Run lists and watches until ctx ends, and lists again after any error.
func (m *Mirror[T]) Run(ctx context.Context, c *Client) {
	const shortest, longest = 100 * time.Millisecond, 15 * time.Second
	retry := make(chan struct{}, 1)
	m.mu.Lock()
	m.retry = retry
	m.mu.Unlock()
	for wait := shortest; ; wait = min(2*wait, longest) {
		began := time.Now()
		version, err := m.list(ctx, c)
		if ctx.Err() != nil {
			return
		}
		m.setState(err)
		for err == nil {
			version, err = m.watch(ctx, c, version)
		}
		if time.Since(began) > longest {
			wait = shortest
		}
		select {
		case <-ctx.Done():
			return
		case <-retry:
			wait = shortest
		case <-time.After(wait):
		}
	}
}

func (m *Mirror[T]) setState(err error) {
	before := m.Err()
	m.mu.Lock()
	m.listed, m.err = m.listed || err == nil, err
	m.mu.Unlock()
	same := before == nil && err == nil || before != nil && err != nil && before.Error() == err.Error()
	if !same && m.StateChanged != nil {
		m.StateChanged(err)
	}
}

func (m *Mirror[T]) list(ctx context.Context, c *Client) (string, error) {
	m.writing.Lock()
	m.noted = map[types.NamespacedName]bool{}
	m.writing.Unlock()

	objects, version, err := c.List(ctx, m.Query)
	if err != nil {
		return "", err
	}

	m.writing.Lock()
	defer m.writing.Unlock()
	defer func() { m.noted = nil }()
	gone := maps.Clone(m.items)
	for _, o := range objects {
		delete(gone, nameOf(o))
		// The list is the truth even if revisions went back, as they do when a server is restored.
		if err := m.put(o, !m.noted[nameOf(o)]); err != nil {
			return "", err
		}
	}
	for name, item := range gone {
		if !m.noted[name] || item.revision <= Revision(version) {
			m.remove(name)
		}
	}
	m.seen = Revision(version)
	return version, nil
}

// watch follows changes after version until the server ends the stream, and returns how far it came.
func (m *Mirror[T]) watch(ctx context.Context, c *Client, version string) (string, error) {
	seconds := 300 + rand.IntN(300)
	ctx, cancel := context.WithTimeout(ctx, time.Duration(seconds)*time.Second+requestTimeout)
	defer cancel()
	began := time.Now()
	stream, err := c.query(m.Query, "PartialObjectMetadata").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", version).Param("timeoutSeconds", strconv.Itoa(seconds)).Stream(ctx)
	if err != nil {
		return "", err
	}
	defer stream.Close()
	for decoder := jsontext.NewDecoder(stream, lenient); ; {
		var event struct {
			Type   watch.EventType `json:"type"`
			Object jsontext.Value  `json:"object"`
		}
		if err := jsonv2.UnmarshalDecode(decoder, &event); err != nil {
			if errors.Is(err, io.EOF) && time.Since(began) > time.Second {
				return version, nil
			}
			return "", err
		}
		if event.Type == watch.Error {
			var status metav1.Status
			if err := json.Unmarshal(event.Object, &status); err != nil {
				return "", err
			}
			return "", apierrors.FromObject(&status)
		}
		o, err := Parse(event.Object)
		if err != nil {
			return "", err
		}
		if err := m.take(event.Type, o); err != nil {
			return "", err
		}
		version = o.ResourceVersion
	}
}

func (m *Mirror[T]) take(event watch.EventType, o *Object) error {
	m.writing.Lock()
	defer m.writing.Unlock()
	revision := Revision(o.ResourceVersion)
	switch event {
	case watch.Added, watch.Modified:
		if err := m.put(o, false); err != nil {
			return err
		}
	case watch.Deleted:
		if m.items[nameOf(o)].revision <= revision {
			m.remove(nameOf(o))
		}
	}
	m.seen = revision
	return nil
}

// put stores o unless the mirror has that revision or, without evenIfOlder, a later one.
func (m *Mirror[T]) put(o *Object, evenIfOlder bool) error {
	before, revision := m.items[nameOf(o)], Revision(o.ResourceVersion)
	if revision != 0 && (before.revision == revision || before.revision > revision && !evenIfOlder) {
		return nil
	}
	after, err := m.Convert(o)
	if err == nil {
		m.store(o, after)
	}
	return err
}

func (m *Mirror[T]) store(o *Object, after *T) {
	name := nameOf(o)
	before := m.items[name]
	m.mu.Lock()
	if m.items == nil {
		m.items = map[types.NamespacedName]mirrored[T]{}
	}
	m.items[name] = mirrored[T]{after, Revision(o.ResourceVersion)}
	m.mu.Unlock()
	m.Changed(name, before.value, after)
}

func (m *Mirror[T]) remove(name types.NamespacedName) {
	before, ok := m.items[name]
	if !ok {
		return
	}
	m.mu.Lock()
	delete(m.items, name)
	m.mu.Unlock()
	m.Changed(name, before.value, nil)
}

func nameOf(o *Object) types.NamespacedName {
	return types.NamespacedName{Namespace: o.Namespace, Name: o.Name}
}
