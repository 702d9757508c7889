package engine

import (
	"context"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/brief"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/platforms"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/render"
	"github.com/flotilla-k8s/flotilla/internal/wire"
	"github.com/flotilla-k8s/flotilla/platform"
)

const platformRetry = 10 * time.Second

var errPlatformsPending = errors.New("the platforms have yet to look at the member")

// memberState is the engine's side of one Cluster. The engine's lock guards all but link and ctx.
type memberState struct {
	link *delivery.Link
	ctx  context.Context
	stop context.CancelFunc

	transformers []render.Transformer
	// platformErr stops every write, since a copy without its transformers would be wrong.
	platformErr error
	asked       int

	// relabelled is when the Cluster's labels last changed, in Unix seconds.
	relabelled atomic.Int64

	// tending says that the strays are being looked at, by the goroutine that then owns suspects.
	tending  atomic.Bool
	suspects sets.Set[types.UID]
}

func (e *Engine) member(name string) *memberState {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return e.members[name]
}

func (e *Engine) allMembers() map[string]*memberState {
	e.mu.RLock()
	defer e.mu.RUnlock()
	return maps.Clone(e.members)
}

func (e *Engine) hasPlatforms() bool { return len(platform.From(e.ctx)) > 0 }

func (e *Engine) clusterChanged(name types.NamespacedName, before, after *v1alpha1.Cluster) {
	replaced := before == nil || after == nil || before.UID != after.UID
	if replaced {
		e.replaceMember(name.Name, after != nil)
	}
	e.applyPause()
	e.worldChanged()
	if replaced {
		e.epoch.Add(1)
		e.touchAll("")
		return
	}

	// A policy or an annotation can depend on a label only if it names it.
	words := changedKeys(before.Labels, after.Labels)
	if len(words) > 0 {
		e.member(name.Name).relabelled.Store(time.Now().Unix())
		e.epoch.Add(1)
		e.askPlatforms(name.Name)
	}
	if !equality.Semantic.DeepEqual(before.Status.Available, after.Status.Available) {
		words = append(words, `"`+string(v1alpha1.ReplicasCapacity)+`"`)
	}
	if before.Spec.Paused != after.Spec.Paused || !equality.Semantic.DeepEqual(before.Spec.Taints, after.Spec.Taints) ||
		readiness(before) != readiness(after) || before.Annotations[api.AnnotationPurge] != after.Annotations[api.AnnotationPurge] {
		e.touchAll("")
	} else if len(words) > 0 {
		e.touchNaming(words)
	}
}

func changedKeys(before, after map[string]string) (keys []string) {
	for key, value := range before {
		if now, ok := after[key]; !ok || now != value {
			keys = append(keys, key)
		}
	}
	for key := range after {
		if _, ok := before[key]; !ok {
			keys = append(keys, key)
		}
	}
	return keys
}

func (e *Engine) touchNaming(words []string) {
	policies := e.policiesWith(words)
	world := e.currentWorld()
	e.touchMatching("", func(s *plan.Source) bool {
		for key, value := range s.Annotations {
			if (key == v1alpha1.AnnotationClusters || strings.Contains(key, "federation.")) && containsAny(value, words) {
				return true
			}
		}
		// A built-in Namespace is never placed, yet a placement can bound its contents.
		if wire.Namespaces.Has(s.Ref) && !s.Travels {
			return slices.ContainsFunc(world.Placements(""), func(p *policy.Placement) bool {
				return policies.Has(policyKey{"", p.Ref()}) && p.Matches(s.Subject())
			})
		}
		// An earlier revision may hold an override that no longer exists.
		if r := e.Record(s.Ref); r != nil && r.Spec.Rollout != nil && r.Spec.Rollout.Phase != v1alpha1.RolloutComplete {
			return true
		}
		e.mu.RLock()
		defer e.mu.RUnlock()
		o := e.objects[s.Namespace][s.Ref]
		return o == nil || e.dirty[s.Ref] > 0 || policies.HasAny(o.policies...)
	})
}

func readiness(c *v1alpha1.Cluster) (ready metav1.Condition) {
	if condition := meta.FindStatusCondition(c.Status.Conditions, v1alpha1.ConditionReady); condition != nil {
		ready.Status, ready.Reason = condition.Status, condition.Reason
	}
	return ready
}

func (e *Engine) replaceMember(name string, exists bool) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if old := e.members[name]; old != nil {
		old.stop()
		delete(e.members, name)
	}
	if !exists {
		return
	}
	m := &memberState{link: delivery.NewLink(delivery.Options{
		Member: name, Federation: e.settings.Name, UnschedulableAfter: e.settings.UnschedulableAfter, Hub: e,
	})}
	m.link.Pause(true) // until applyPause knows better
	if e.hasPlatforms() {
		m.platformErr = errPlatformsPending
	}
	m.ctx, m.stop = context.WithCancel(e.ctx)
	e.members[name] = m
	go m.link.Run(m.ctx)
	if conn, probed := e.conns[name]; probed {
		e.attachLocked(name, m, conn)
	}
}

// connect is called by the health monitor; conn is nil while the member cannot be used.
func (e *Engine) connect(name string, conn *member.Conn) {
	e.mu.Lock()
	e.conns[name] = conn
	m := e.members[name]
	if m != nil {
		e.attachLocked(name, m, conn)
	} else if conn == nil && e.clusters.Err() == nil {
		delete(e.conns, name)
	}
	e.mu.Unlock()
	if m != nil && conn == nil {
		e.touchAll("")
	}
}

func (e *Engine) attachLocked(name string, m *memberState, conn *member.Conn) {
	var client *wire.Client
	if conn != nil {
		var err error
		if client, err = wire.NewClient(conn.Config, conn.HTTP); err != nil {
			go e.problem("connecting to "+name, err)
		}
		go e.askPlatforms(name)
	}
	m.link.Connect(m.ctx, client)
}

// askPlatforms finds a member's transformers in the background, and tries again until it has.
func (e *Engine) askPlatforms(name string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	m, conn, cluster := e.members[name], e.conns[name], e.clusters.Get("", name)
	if !e.hasPlatforms() || m == nil || conn == nil || cluster == nil {
		return
	}
	m.asked++
	asked := m.asked
	go func() {
		ctx, cancel := context.WithTimeout(m.ctx, time.Minute)
		defer cancel()
		found, err := platforms.ForMember(ctx, name, cluster.Labels, conn.Config)
		e.mu.Lock()
		if m.asked == asked {
			m.transformers, m.platformErr = found, err
		}
		e.mu.Unlock()
		e.epoch.Add(1)
		e.touchAll("")
		if err != nil && m.ctx.Err() == nil {
			time.AfterFunc(platformRetry, func() { e.askPlatforms(name) })
		}
	}()
}

func (e *Engine) fleetChanged(_ types.NamespacedName, _, _ *corev1.ConfigMap) {
	e.applyPause()
}

func (e *Engine) paused(name string) bool {
	if fleet := e.fleet.Get(v1alpha1.SystemNamespace, api.FleetConfigMap); fleet != nil && fleet.Data[api.FleetPaused] == "true" {
		return true
	}
	cluster := e.clusters.Get("", name)
	return cluster == nil || cluster.Spec.Paused
}

func (e *Engine) applyPause() {
	// The lock keeps two callers from applying what they read in the wrong order.
	e.mu.Lock()
	defer e.mu.Unlock()
	for name, m := range e.members {
		m.link.Pause(e.paused(name))
	}
}

// excused reports whether an unreachable member no longer keeps an object unready.
func excused(cluster *v1alpha1.Cluster, a v1alpha1.Assignment, state v1alpha1.CopyState) bool {
	return state == v1alpha1.CopyUnreachable && (a.FailedOver || slices.ContainsFunc(cluster.Spec.Taints, func(t corev1.Taint) bool {
		return t.Key == v1alpha1.TaintCordoned || t.Key == v1alpha1.TaintDraining
	}))
}

// publishFleet keeps the federation's name and the engine's problems where the CLI can read them.
func (e *Engine) publishFleet(ctx context.Context) {
	if e.fleet.Err() != nil {
		return
	}
	var problems []string
	e.mu.RLock()
	for what, why := range e.problems {
		problems = append(problems, brief.Cut(what+": "+why, maxMessage))
	}
	e.mu.RUnlock()
	slices.Sort(problems)
	settings, _ := json.Marshal(e.settings) // plain values
	data := map[string]string{api.FleetName: e.settings.Name, api.FleetSettings: string(settings),
		api.FleetProblems: strings.Join(problems[:min(len(problems), 20)], "\n")}
	stored := e.fleet.Get(v1alpha1.SystemNamespace, api.FleetConfigMap)
	if stored != nil && !slices.ContainsFunc(slices.Collect(maps.Keys(data)), func(key string) bool { return stored.Data[key] != data[key] }) {
		return
	}
	reply, err := e.hub.Patch(ctx, wire.ConfigMaps, v1alpha1.SystemNamespace, api.FleetConfigMap, types.ApplyPatchType,
		map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": api.FleetConfigMap}, "data": data})
	if e.problem("writing the fleet's ConfigMap", err); err == nil {
		e.fleet.Note(reply)
	}
}
