package preview

import (
	"context"
	"maps"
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
	return (&call{server: s, ctx: ctx, caller: &user.DefaultInfo{}, now: now, engine: e}).pending("")
}

// pending compares what the hub has stored with the members. It passes over what the engine has delivered.
func (c *call) pending(namespace string) (*hubapi.Diff, error) {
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
	if e := c.engine; e != nil && e.AwaitCurrent(c.ctx, c.hub) == nil {
		for name, m := range members {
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
	lagging := slices.DeleteFunc(slices.Sorted(maps.Keys(members)), func(name string) bool { return members[name].err == nil && e.CaughtUp(name) })
	var mu sync.Mutex
	left, moving = sets.New[objectRef](), sets.New[objectRef]()
	onEveryCore(c.ctx, len(refs), func(i int) {
		ref, stands, held := refs[i], false, false
		_ = panics.Recover("previewing", ref, func() { stands, held = delivered(e, ref, members, lagging) }) // and then it is neither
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
// lagging are the members whose results may be out of date, sorted.
func delivered(e *engine.Engine, ref objectRef, members map[string]*reach, lagging []string) (stands, held bool) {
	if r, _ := e.Records().Get(ref); r != nil && e.Delivered(ref) {
		return true, !slices.ContainsFunc(lagging, func(name string) bool {
			return record.Lists(&r.Spec, name) && (members[name].err != nil || !e.Holds(name, ref, nil))
		})
	}
	targets, stands := plan.Settle(*e.Snapshot(ref))
	return stands, !slices.ContainsFunc(targets, func(t plan.Target) bool {
		m := members[t.Member]
		if m == nil || m.err != nil || t.Broken != nil || t.Assignment == nil || t.Desired.Action.Removes() {
			return true
		}
		// The result is at hand, and a look at the watch costs as much as the step.
		_, lags := slices.BinarySearch(lagging, t.Member)
		return t.Desired.Copy != nil && (lags || t.Lacking()) && !m.holds(ref, t.Desired.Copy)
	})
}
