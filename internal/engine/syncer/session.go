package syncer

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// session is one connection to the member, with a watch of the copies of each kind in use.
type session struct {
	Writer
	syncer *Syncer
	// direct is not subject to a pause.
	direct kube.API
	ctx    context.Context
	close  context.CancelFunc
	// swept says that every kind with a copy is being watched.
	swept      atomic.Bool
	sweeps     int
	beginSweep sync.Once

	mu      sync.Mutex
	watches map[schema.GroupKind]*watch
}

type watch struct {
	kube.Cache[Observed]
	// served is nil where only strays are looked for.
	served  *kinds.Type
	started time.Time
	stop    context.CancelFunc
}

func newSession(syncer *Syncer, api kube.API) *session {
	s := &session{Writer: Writer{Client: pausable{api, syncer}, Member: syncer.Member, Federation: syncer.Federation, Hub: syncer.Hub},
		syncer: syncer, direct: api, watches: map[schema.GroupKind]*watch{}}
	s.ctx, s.close = context.WithCancel(syncer.ctx)
	return s
}

// watching returns the watch of a kind, or nil.
func (s *session) watching(kind schema.GroupKind) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.watches[kind]
}

// following reports whether every watch is open.
func (s *session) following() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, w := range s.watches {
		if w.Err() != nil {
			return false
		}
	}
	return true
}

// watch returns the watch of a resource, which it starts if need be. With t, it also follows health.
func (s *session) watch(r kube.Resource, t *kinds.Type) *watch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w := s.watches[r.GroupKind()]; w != nil {
		if t == nil || w.served != nil && w.served.Generation >= t.Generation {
			return w
		}
		w.stop()
	}
	w, kind := &watch{served: t, started: s.syncer.Runner.Now()}, t.Kind()
	w.Query = s.Copies(r)
	w.Query.MetadataOnly = !kind.HasHealth()
	w.Convert = func(o *kube.Object) (*Observed, error) {
		observed := Observe(o, kind, s.Federation)
		var err error
		// One copy's status must not stop the watch of all others.
		if failure := s.syncer.Recover(r.Ref(o.Namespace, o.Name), func() { err = observed.observe(o, r, kind) }); failure != nil {
			observed.observation = &kinds.Observation{Health: kinds.Failed, Message: failure.Error()}
		}
		return observed, err
	}
	w.Changed = func(name types.NamespacedName, _, after *Observed) {
		if r == kube.CRDs {
			s.retryGroup(kinds.DefinedGroup(name.Name))
		}
		s.syncer.observed(r.Ref(name.Namespace, name.Name), after)
	}
	w.StateChanged = func(error) { s.syncer.requeue(r.Has) }
	s.watches[r.GroupKind()] = w

	var ctx context.Context
	ctx, w.stop = context.WithCancel(s.ctx)
	s.Client.Watch(ctx, w.Query, w)
	return w
}

// retryGroup gives a group's kinds another try, now that a definition in it has changed.
func (s *session) retryGroup(group string) {
	s.mu.Lock()
	for kind, w := range s.watches {
		// The next use of a watch that is failing starts it anew, without its back-off.
		if kind.Group == group && apierrors.IsNotFound(w.Err()) {
			w.stop()
			delete(s.watches, kind)
		}
	}
	s.mu.Unlock()
	s.syncer.retry(group)
}

// copyOf returns the copy that the watch of its kind holds, or nil.
func (s *session) copyOf(ref v1alpha1.ObjectRef) *Observed {
	if w := s.watching(kube.KindOf(ref)); w != nil {
		if observed := w.Get(ref.Namespace, ref.Name); observed != nil && observed.Ours {
			return observed
		}
	}
	return nil
}

// refresh reads the copy from the member itself, brings the watch's cache up to that, and returns it or nil.
func (t *task) refresh(ctx context.Context, w *watch) (*Observed, error) {
	cached := w.Get(t.ref.Namespace, t.ref.Name)
	live, err := t.Client.Get(ctx, w.Query.Resource, t.ref.Namespace, t.ref.Name)
	if err != nil {
		return nil, err
	}
	t.doubtful = false
	if live != nil {
		if observed, err := w.Convert(live); err != nil {
			return nil, err
		} else if observed.Ours {
			w.NoteAs(live, observed)
			return observed, nil
		}
	}
	if cached != nil {
		w.NoteDeleted(t.ref.Namespace, t.ref.Name, cached.UID)
	}
	return nil, nil
}
