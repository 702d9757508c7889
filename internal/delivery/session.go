package delivery

import (
	"context"
	"sync"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// session is one connection to the member, with a watch of the copies of each kind in use.
type session struct {
	Writer
	link  *Link
	ctx   context.Context
	close context.CancelFunc
	// swept says that every kind with a copy is being watched.
	swept atomic.Bool

	mu      sync.Mutex
	watches map[schema.GroupKind]*watch
}

type watch struct {
	wire.Mirror[Seen]
	// kind is nil where only strays are looked for.
	kind *catalog.Type
	stop context.CancelFunc
}

func newSession(ctx context.Context, l *Link, client *wire.Client) *session {
	s := &session{Writer: Writer{Client: client, Federation: l.Federation}, link: l, watches: map[schema.GroupKind]*watch{}}
	s.ctx, s.close = context.WithCancel(ctx)
	go s.sweep()
	return s
}

// watching returns the watch of a kind, or nil.
func (s *session) watching(kind schema.GroupKind) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[kind]
}

// watch returns the watch of a resource, which it starts if need be. With t, it also follows health.
func (s *session) watch(r wire.Resource, t *catalog.Type) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[r.GroupKind()]; w != nil {
		if t == nil || w.kind != nil && w.kind.Generation >= t.Generation {
			return w
		}
		w.stop()
	}
	var kind kinds.Kind
	if t != nil {
		kind = t.Kind
	}
	w := &watch{kind: t}
	w.Query = s.Copies(r)
	w.Query.MetadataOnly = !kind.HasStatus
	w.Convert = func(o *wire.Object) (*Seen, error) {
		seen := See(o, kind, s.Federation)
		return seen, seen.observe(o, r, kind)
	}
	w.Changed = func(name types.NamespacedName, _, after *Seen) {
		s.link.observed(r.Ref(name.Namespace, name.Name), after)
		if r == wire.CRDs {
			s.retryGroup(catalog.DefinedGroup(name.Name))
		}
	}
	w.StateChanged = func(error) { s.link.requeue(r.Has) }
	s.watches[r.GroupKind()] = w

	var ctx context.Context
	ctx, w.stop = context.WithCancel(s.ctx)
	go w.Run(ctx, s.Client)
	return w
}

// retryGroup gives a group's kinds another try, now that a definition in it has changed.
func (s *session) retryGroup(group string) {
	s.mu.Lock()
	for kind, w := range s.watches {
		if kind.Group == group {
			w.Retry()
		}
	}
	s.mu.Unlock()
	s.link.retryFailed(group)
}

// seen returns the copy that the watch of its kind holds, or nil.
func (s *session) seen(ref v1alpha1.ObjectRef) *Seen {
	if w := s.watching(wire.KindOf(ref)); w != nil {
		if seen := w.Get(ref.Namespace, ref.Name); seen != nil && seen.Ours {
			return seen
		}
	}
	return nil
}
