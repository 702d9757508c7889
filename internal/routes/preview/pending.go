package preview

import (
	"context"
	"maps"
	"math"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizerfactory"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine"
	"github.com/flotilla-k8s/flotilla/internal/engine/panics"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// Pending is `flotilla diff` without files, for a caller that has every right and a connection to each member. e may be nil.
func Pending(ctx context.Context, hub kube.API, members map[string]kube.API, e *engine.Engine, defaulter func(runtime.Object), now time.Time) (*hubapi.Diff, error) {
	s := &server{hub: hub, defaulter: defaulter, authorizer: authorizerfactory.NewAlwaysAllowAuthorizer(),
		dial: func(_ context.Context, cluster *v1alpha1.Cluster) (kube.API, *rest.Config, error) {
			if members[cluster.Name] == nil {
				return nil, nil, errUnreachable
			}
			return members[cluster.Name], nil, nil
		}}
	return (&call{server: s, ctx: ctx, caller: &user.DefaultInfo{}, now: now}).pending("", e)
}

// pending compares what the hub has stored with the members. An engine, unless it is nil, saves looking at what it has delivered.
func (c *call) pending(namespace string, e *engine.Engine) (*hubapi.Diff, error) {
	if err := c.require("list", kube.Distributions, namespace, ""); err != nil {
		return nil, err
	}
	s, err := c.newSnapshot()
	if err != nil {
		return nil, err
	}
	// Each member is asked, since the watch of one that has just gone silent still looks open.
	members := c.reachAll(s, s)
	var left, moving sets.Set[objectRef]
	if e != nil && e.AwaitCurrent(c.ctx, c.hub) == nil {
		for name, m := range members {
			m.caughtUp = e.CaughtUp(name)
			m.holds = func(ref objectRef, want *plan.Copy) bool { return e.Holds(name, ref, want) }
		}
		if left, moving = c.undelivered(e, namespace, members); left.Len() == 0 {
			return c.compare(s, nil, nil, true), c.ctx.Err()
		}
	}
	if err := s.loadNamespace(namespace, true); err != nil {
		return nil, err
	}
	if left != nil {
		if concerned := s.concerned(moving); concerned != nil {
			s.only = left.Union(concerned)
		}
	}
	outcomes, err := s.clone().outcomes(members)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(outcomes, func(ref objectRef, _ *outcome) bool {
		return namespace != "" && ref.Namespace != namespace && ref != kube.Namespaces.Ref("", namespace)
	})
	return c.compare(s, outcomes, members, true), nil
}

// undelivered returns the objects of which a member may lack something, and those among them that others may have to follow.
func (c *call) undelivered(e *engine.Engine, namespace string, members map[string]*reach) (left, moving sets.Set[objectRef]) {
	refs := e.Refs(namespace)
	if namespace != "" {
		refs = append(refs, kube.Namespaces.Ref("", namespace))
	}
	var mu sync.Mutex
	left, moving = sets.New[objectRef](), sets.New[objectRef]()
	onEveryCore(c.ctx, len(refs), func(i int) {
		ref, stands, held := refs[i], false, false
		_ = panics.Recover("previewing", ref, func() { stands, held = delivered(e.Snapshot(ref), members) }) // and then it is neither
		if stands && held {
			return
		}
		objects := []objectRef{ref}
		if record.IsRelease(ref) {
			objects = e.Records().Dependents(ref)
		}
		mu.Lock()
		defer mu.Unlock()
		// A container that is the member's own is not watched, and has no bearing on its contents.
		if left.Insert(objects...); !stands || !kinds.Of(ref).Container {
			moving.Insert(objects...)
		}
	})
	return left, moving
}

// delivered reports whether the object's record says where it ends, and whether each member's watch shows the copy for that.
func delivered(s *plan.Snapshot, members map[string]*reach) (stands, held bool) {
	own := s.Entries[s.Ref]
	switch r := own.Record; {
	case own.Tombstone != nil || own.Object.Deleting() || r != nil && len(r.Spec.Removing)+len(r.Spec.FormerReferences) > 0:
		return false, false
	case record.IsRelease(s.Ref):
		return r == nil || r.Spec.Rollout != nil && r.Spec.Rollout.Phase == v1alpha1.RolloutComplete, true
	case own.Object == nil:
		return r == nil, true
	}
	s.Settled, s.Fresh, s.Refreshed = true, math.MaxUint64, true
	p := plan.Step(s)
	return p.Decided && !p.Changed && !p.DropRecord && p.Err == nil, !slices.ContainsFunc(p.Targets, func(t plan.Target) bool {
		m := members[t.Member]
		if m == nil || m.err != nil || t.Broken != nil || t.Assignment == nil || t.Desired.Action.Removes() {
			return true
		}
		// The result is at hand, and a look at the watch costs as much as the step.
		want := t.Desired.Copy
		return want != nil && (!m.caughtUp || !own.Result(t.Member).Holds(want)) && !m.holds(s.Ref, want)
	})
}
