package engine

import (
	"context"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/syncer"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/member/platforms"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/platform"
)

// memberState is the engine's side of one Cluster.
type memberState struct {
	// The engine's lock guards Member.
	plan.Member
	syncer *syncer.Syncer
	stop   context.CancelFunc
	// askPlatforms has the member's transformers looked up again.
	askPlatforms func()
}

// connection is how a member is reached. Its api is nil while it cannot be.
type connection struct {
	api    kube.API
	config *rest.Config
}

func (e *Engine) member(name string) *memberState {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.members[name]
}

func (e *Engine) countMembers() int { return int(e.memberCount.Load()) }

// Connect says how a member is reached or, with a nil api, that a probe has failed. config is for the platforms.
func (e *Engine) Connect(name string, api kube.API, config *rest.Config) {
	e.changeWorld(func(*plan.World) {
		e.connections[name] = connection{api, config}
		if m := e.members[name]; m != nil {
			m.connect(api)
		} else if api == nil && e.clusters.Err() == nil {
			delete(e.connections, name)
		}
	})
	e.enqueueAll("", e.concernsMembers)
}

// concernsMembers is false for an object that only ever was the hub's. Each member brings some, such as its credential.
func (e *Engine) concernsMembers(ref objectRef) bool {
	x := e.Object(ref)
	r, tombstone := e.index.Get(ref)
	return x == nil || x.Synced || x.Deleting() || r != nil || tombstone != nil
}

func (m *memberState) connect(api kube.API) {
	m.Unreachable = api == nil
	m.syncer.Connect(api)
	m.askPlatforms()
}

func (e *Engine) clusterChanged(name types.NamespacedName, before, after *v1alpha1.Cluster) {
	replaced := before == nil || after == nil || before.UID != after.UID
	// A policy or an annotation can depend on a label only if it names it.
	var words []string
	if !replaced {
		words = changedKeys(before.Labels, after.Labels)
	}
	e.changeWorld(func(next *plan.World) {
		if replaced {
			e.replaceMember(name.Name, after != nil)
		} else if m := e.members[name.Name]; len(words) > 0 {
			m.Relabelled = e.Runner.Now()
			m.askPlatforms()
		} else {
			return
		}
		if next.Epoch++; after != nil {
			next.Revision = max(next.Revision, kube.Revision(after.ResourceVersion))
		}
	})
	e.applyPause()
	e.wakePauses()

	if replaced || before.Spec.Paused != after.Spec.Paused || !equality.Semantic.DeepEqual(before.Spec.Taints, after.Spec.Taints) ||
		readiness(before) != readiness(after) || before.Annotations[hubapi.AnnotationPurge] != after.Annotations[hubapi.AnnotationPurge] {
		e.enqueueAll("", e.concernsMembers)
		return
	}
	if !equality.Semantic.DeepEqual(before.Status.Available, after.Status.Available) {
		words = append(words, `"`+string(v1alpha1.ReplicasCapacity)+`"`)
	}
	if len(words) > 0 {
		e.enqueueNaming(words)
	}
}

func readiness(c *v1alpha1.Cluster) (ready metav1.Condition) {
	if condition := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady); condition != nil {
		ready.Status, ready.Reason = condition.Status, condition.Reason
	}
	return ready
}

func changedKeys(before, after map[string]string) []string {
	return slices.DeleteFunc(sets.List(sets.KeySet(before).Union(sets.KeySet(after))), func(key string) bool {
		was, had := before[key]
		is, has := after[key]
		return was == is && had == has
	})
}

// enqueueNaming queues the objects whose annotations or policies have any of words in them.
func (e *Engine) enqueueNaming(words []string) {
	policies, world := e.policiesWith(words), e.currentWorld()
	e.enqueueMatching("", func(x *plan.Object) bool {
		for key, value := range x.Annotations {
			if (key == v1alpha1.AnnotationClusters || strings.Contains(key, "federation.")) && containsAny(value, words) {
				return true
			}
		}
		// A built-in Namespace is never placed, yet a placement can bound its contents.
		if kube.Namespaces.Has(x.Ref) && !x.Synced {
			return slices.ContainsFunc(world.Placements(""), func(p *policy.Placement) bool {
				return policies.Has(plan.PolicyKey{Ref: p.Ref()}) && p.Matches(x.Subject())
			})
		}
		// An earlier revision may hold an override that no longer exists, and a held change follows another policy than the record's.
		if r, _ := e.index.Get(x.Ref); r != nil && (r.Spec.Hold != nil || r.Spec.Part != nil || r.Spec.Rollout != nil && r.Spec.Rollout.Phase != v1alpha1.RolloutComplete) {
			return true
		}
		e.mu.RLock()
		defer e.mu.RUnlock()
		o := e.objects[x.Namespace][x.Ref]
		return o == nil || e.dirty[x.Ref] > 0 || policies.HasAny(o.memo.Used...)
	})
}

// replaceMember ends the work for a Cluster, and starts it anew if one of that name exists. The caller holds the lock.
func (e *Engine) replaceMember(name string, exists bool) {
	if old := e.members[name]; old != nil {
		old.stop()
		delete(e.members, name)
		e.memberCount.Add(-1)
	}
	if !exists {
		return
	}
	ctx, stop := context.WithCancel(e.ctx)
	m := &memberState{stop: stop, askPlatforms: func() {}}
	m.syncer = syncer.New(ctx, syncer.Options{
		Member: name, Federation: e.Settings.Name, UnschedulableAfter: e.Settings.UnschedulableAfter, Runner: e.Runner,
		Slots: e.slots, Members: e.countMembers, Hub: e.Hub, Changed: e.resultChanged,
		Recover: func(ref objectRef, work func()) error { return e.recovering("syncing to "+name, ref, work) },
	})
	if len(platform.From(ctx)) > 0 {
		m.Err = plan.ErrPlatformsPending
		m.askPlatforms = e.Runner.Loop(ctx, "platforms "+name, func(ctx context.Context) time.Duration { return e.findTransformers(ctx, name, m) })
	}
	e.Runner.Loop(ctx, "strays "+name, (&strays{Engine: e, name: name, syncer: m.syncer}).tend)
	e.members[name] = m
	e.memberCount.Add(1)
	if c, probed := e.connections[name]; probed {
		m.connect(c.api)
	}
}

// findTransformers asks the platforms about a member, and again until they have answered.
func (e *Engine) findTransformers(ctx context.Context, name string, m *memberState) time.Duration {
	e.mu.RLock()
	config, cluster := e.connections[name].config, e.clusters.Get("", name)
	e.mu.RUnlock()
	if config == nil || cluster == nil {
		return 0
	}
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	found, err := platforms.ForMember(ctx, name, cluster.Labels, config)
	e.changeWorld(func(next *plan.World) {
		m.Transformers, m.Err = found, err
		next.Epoch++
	})
	if e.enqueueAll("", e.concernsMembers); err != nil {
		return 10 * time.Second
	}
	return 0
}
