package delivery

import (
	"maps"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// sweep finds the kinds that have copies although the hub has no such object, as after its store was lost.
// Watching every kind in every member instead would cost some sixty watches each.
func (s *session) sweep() {
	for wait := time.Second; ; wait = min(2*wait, 10*time.Minute) {
		select {
		case <-s.ctx.Done():
			return
		case <-time.After(wait):
		}
		resources, err := s.Client.Resources()
		complete := err == nil
		for _, r := range resources {
			if !scope.KindTravels(r.GroupKind()) || s.watching(r.GroupKind()) != nil {
				continue
			}
			objects, _, err := s.Client.List(s.ctx, s.Copies(r))
			complete = complete && err == nil
			if slices.ContainsFunc(objects, func(o *wire.Object) bool { return See(o, kinds.Kind{}, s.Federation).Ours }) {
				s.watch(r, nil)
			}
		}
		// A broken aggregated API must not hide the strays of every other kind.
		if len(resources) > 0 {
			s.swept.Store(true)
		}
		if complete {
			return
		}
	}
}

// Strays returns the member's copies that have no record on the hub, sorted, if that can be told now.
func (l *Link) Strays() (strays []v1alpha1.Stray, known bool) {
	l.mu.Lock()
	s := l.session
	l.mu.Unlock()
	if s == nil || !s.swept.Load() {
		return nil, false
	}
	s.mu.Lock()
	watches := slices.Collect(maps.Values(s.watches))
	s.mu.Unlock()
	for _, w := range watches {
		r := w.Query.Resource
		if !l.Hub.Syncs(r.GroupKind()) || apierrors.IsNotFound(w.Err()) {
			continue
		}
		if w.Err() != nil {
			return nil, false
		}
		for name, seen := range w.All() {
			if ref := r.Ref(name.Namespace, name.Name); l.isStray(ref, seen) {
				strays = append(strays, v1alpha1.Stray{ObjectRef: ref, UID: seen.UID})
			}
		}
	}
	slices.SortFunc(strays, func(a, b v1alpha1.Stray) int { return record.Compare(a.ObjectRef, b.ObjectRef) })
	return strays, true
}

func (l *Link) isStray(ref v1alpha1.ObjectRef, seen *Seen) bool {
	if seen == nil || !seen.Ours || seen.Terminating {
		return false
	}
	l.mu.Lock()
	_, wanted := l.entries[ref]
	l.mu.Unlock()
	return !wanted && !l.Hub.Claims(ref, l.Member)
}

// Prune deletes a stray, if it still is one. A pause does not stop it: someone has asked for just this.
func (l *Link) Prune(ref v1alpha1.ObjectRef, uid types.UID) error {
	l.mu.Lock()
	s := l.session
	l.mu.Unlock()
	if s == nil {
		return &Obstacle{v1alpha1.CopyUnreachable, "the member cannot be reached"}
	}
	if seen := s.seen(ref); !l.isStray(ref, seen) || seen.UID != uid {
		return nil
	}
	return s.deleteAlone(s.ctx, s.watching(wire.KindOf(ref)).Query.Resource, ref, uid)
}
