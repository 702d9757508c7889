package apiserver

import (
	"context"
	"slices"
	"strconv"

	"k8s.io/apimachinery/pkg/watch"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// Watch is one call of Client.Watch. Nothing reaches its store but through Step.
type Watch struct {
	Query   kube.Query
	Context context.Context
	// Delivered, if set, is told what the store is about to learn of an object.
	Delivered func(event watch.EventType, o *Object)

	client  Client
	store   kube.Store
	selects func(*Object) bool

	state    watchState
	listed   []*Object
	revision uint64
	backlog  []event
	// broken says that the store has yet to hear that the stream has ended.
	broken bool
}

type watchState int

const (
	toList watchState = iota
	toReplace
	streaming
	toResume
)

type event struct {
	kind   watch.EventType
	object *Object
}

// Watch implements kube.API.
func (c Client) Watch(ctx context.Context, q kube.Query, store kube.Store) {
	c.Server.Pending(&Watch{Query: q, Context: ctx, client: c, store: store})
}

// Pending reports whether Step has anything to do.
func (w *Watch) Pending() bool {
	return w.Context.Err() == nil && (w.broken || w.state != streaming || len(w.backlog) > 0)
}

// Break ends the stream. The watch then goes on where it was or, as when that has been compacted away, lists again.
func (w *Watch) Break(relist bool) {
	if w.state == toList {
		return
	}
	if w.broken = true; relist || w.state == toReplace {
		w.state, w.backlog = toList, nil
	} else {
		w.state = toResume
	}
	w.client.Server.Pending(w)
}

// end breaks the stream after the events that are on their way.
func (w *Watch) end() {
	w.backlog = append(w.backlog, event{kind: watch.Error})
	w.client.Server.Pending(w)
}

// Step makes one request or delivers one list or event. After an error, the caller should wait before the next.
func (w *Watch) Step() error {
	switch {
	case !w.Pending():
		return nil
	case w.broken:
		w.broken = false
		w.store.SetError(kube.ErrNotSynced)
		return nil
	case w.state == toList:
		w.store.Listing()
		return w.request(w.list)
	case w.state == toResume:
		err := w.request(func() error { return nil })
		if err == nil {
			w.state = streaming
			w.store.SetError(nil)
		}
		return err
	case w.state == toReplace:
		for _, o := range w.listed {
			w.delivering(event{watch.Added, o})
		}
		err := w.store.Page(replies(w.listed, w.Query))
		if w.state, w.listed = toList, nil; err == nil {
			w.state = streaming
			w.store.Replace(strconv.FormatUint(w.revision, 10))
		}
		w.store.SetError(err)
		return err
	}
	next := w.backlog[0]
	if w.backlog = w.backlog[1:]; next.kind == watch.Error {
		w.Break(true)
		return nil
	}
	w.delivering(next)
	err := w.store.Apply(next.kind, next.object.reply(w.Query.MetadataOnly))
	if err != nil {
		w.Break(true)
	}
	return err
}

func (w *Watch) delivering(e event) {
	if w.Delivered != nil {
		w.Delivered(e.kind, e.object)
	}
}

func (w *Watch) request(serve func() error) error {
	req := Request{Verb: List, Resource: w.Query.Resource, Namespace: w.Query.Namespace}
	before := w.state
	err := w.client.do(w.Context, req, func(Request) error { return serve() })
	if err != nil {
		w.state = before
		w.store.SetError(err)
	}
	return err
}

func (w *Watch) list() (err error) {
	s := w.client.Server
	if w.listed, err = s.list(w.Query); err != nil {
		return err
	}
	// The list has shown that the query compiles.
	w.selects, _ = compile(w.Query)
	w.state, w.revision, w.backlog = toReplace, s.revision, nil
	if c := s.collections[w.Query.Resource.GroupKind()]; !slices.Contains(c.watches, w) {
		c.watches = append(c.watches, w)
	}
	return nil
}

func (c *collection) notify(old, next *Object, revision uint64) {
	c.watches = slices.DeleteFunc(c.watches, func(w *Watch) bool { return w.Context.Err() != nil })
	var last *Object
	for _, w := range c.watches {
		switch was, is := w.selects(old), w.selects(next); {
		case w.state == toList || !was && !is:
			continue
		case !was:
			w.backlog = append(w.backlog, event{watch.Added, next})
		case is:
			w.backlog = append(w.backlog, event{watch.Modified, next})
		default:
			if last == nil {
				last = old.edit()
				last.Revision, last.ResourceVersion = revision, strconv.FormatUint(revision, 10)
			}
			w.backlog = append(w.backlog, event{watch.Deleted, last})
		}
		w.client.Server.Pending(w)
	}
}
