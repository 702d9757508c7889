// Package engine keeps the members in step with the hub.
//
// It decides nothing itself. For each object that may need work it gathers a snapshot from its caches, has plan.Step
// decide, and carries that out: the record first, then what each member's syncer is to do, then status.
package engine

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	events "k8s.io/client-go/tools/record"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/engine/revisions"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/hubapi/settings"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

type objectRef = v1alpha1.ObjectRef

// Options are all that the engine takes from outside.
type Options struct {
	Hub      kube.API
	Runner   queue.Runner
	Settings settings.Settings
	// Default is the API server's defaulter.
	Default func(kruntime.Object)
	Events  events.EventRecorder
}

// Engine is the hub's sync loop.
type Engine struct {
	Options
	ctx     context.Context
	started time.Time
	// slots are shared by the members, of which there are memberCount.
	slots       *queue.Slots
	memberCount atomic.Int32
	queue       deliveredQueue
	revisions   *revisions.Store
	// wakeFleet and wakePauses hasten publishFleet and confirmPauses.
	wakeFleet, wakePauses func()

	clusters                kube.Cache[v1alpha1.Cluster]
	fleet                   kube.Cache[corev1.ConfigMap]
	records, clusterRecords kube.Cache[v1alpha1.Distribution]
	policies                []*kube.Cache[storedPolicy]
	definitions             definitions
	index                   record.Index
	freshness               freshness
	edits                   queue.Rate
	turns, burstTurns       resultTurns
	problems                problems

	// guard is nil until all that decisions rest on has been listed.
	guard atomic.Pointer[guard.Guard]

	// The syncers' workers and watches stay clear of mu. A writer would wait for each of them to be scheduled.
	mu sync.RWMutex
	// world is nil when it is out of date. next has the fields that the next one does not get from a cache.
	world *plan.World
	next  plan.World

	kinds       map[schema.GroupKind]*kind
	members     map[string]*memberState
	connections map[string]connection
	objects     map[string]map[objectRef]*object // by namespace
	// dirty counts the changes to each object that no step has dealt with yet.
	dirty map[objectRef]int
	// names holds the names of the hub's synced objects, by namespace and kind.
	names       map[string]map[schema.GroupKind]sets.Set[string]
	autoscalers map[objectRef]sets.Set[objectRef] // by workload
	matches     map[plan.PolicyKey]int32
}

// New returns an engine that has yet to be started.
func New(o Options) *Engine {
	return &Engine{
		Options:     o,
		slots:       queue.NewSlots(memberSlots),
		queue:       deliveredQueue{delivered: map[objectRef]bool{}},
		revisions:   revisions.NewStore(o.Hub),
		kinds:       map[schema.GroupKind]*kind{},
		members:     map[string]*memberState{},
		connections: map[string]connection{},
		objects:     map[string]map[objectRef]*object{},
		dirty:       map[objectRef]int{},
		names:       map[string]map[schema.GroupKind]sets.Set[string]{},
		autoscalers: map[objectRef]sets.Set[objectRef]{},
		matches:     map[plan.PolicyKey]int32{},
		problems:    problems{why: map[string]string{}},
	}
}

// Run syncs the hub that config reaches, and watches over its members, until ctx ends.
func Run(ctx context.Context, config *rest.Config, s settings.Settings, defaulter func(kruntime.Object)) error {
	hub, err := kube.NewClient(config, nil)
	if err != nil {
		return err
	}
	core, err := typedcorev1.NewForConfig(config)
	if err != nil {
		return err
	}
	runner := &queue.Goroutines{}
	defer runner.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	broadcaster := events.NewBroadcaster(events.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})

	e := New(Options{Hub: hub, Runner: runner, Settings: s, Default: defaulter,
		Events: broadcaster.NewRecorder(hubapi.Scheme, corev1.EventSource{Component: v1alpha1.FieldManager})})
	e.Start(ctx)
	current.Store(e)
	defer current.Store(nil)
	err = member.Monitor(ctx, config, s, func(name string, conn *member.Conn) {
		if conn == nil {
			e.Connect(name, nil, nil)
			return
		}
		client, err := kube.NewClient(conn.Config, conn.HTTP)
		if e.problem("connecting to "+name, err); err == nil {
			e.Connect(name, client, conn.Config)
		}
	})
	if err != nil && !errors.Is(err, context.Canceled) {
		return fmt.Errorf("watching the members: %w", err)
	}
	return nil
}

// Start has the engine work, through its Runner, until ctx ends.
func (e *Engine) Start(ctx context.Context) {
	e.ctx, e.started = ctx, e.Runner.Now()
	e.queue.Queue = e.Runner.Queue(ctx, "reconcile", hubLimit, e.reconcile)
	e.wakeFleet = e.Runner.Loop(ctx, "fleet", e.publishFleet)
	e.wakePauses = e.Runner.Loop(ctx, "pauses", e.confirmPauses)
	e.Runner.Loop(ctx, "start", e.start)
}

// start opens the watches, and lets reconciling begin once they have listed. A kind that cannot be listed holds up only its own objects.
func (e *Engine) start(ctx context.Context) time.Duration {
	if e.policies == nil {
		builtin, err := kinds.Discover(e.Hub)
		if e.problem("discovery", err); err != nil {
			return time.Second
		}
		e.watchHub(builtin)
	}
	if !e.listed() {
		return 20 * time.Millisecond
	}
	var recent []guard.Removals
	if text := e.fleetData()[hubapi.FleetRemovals]; text != "" {
		e.problem("reading the guard's recent removals", json.Unmarshal([]byte(text), &recent))
	}
	var earlier *v1alpha1.Hold
	for _, r := range e.index.All() {
		if hold := r.Spec.Hold; hold != nil && (earlier == nil || hold.ID < earlier.ID) {
			earlier = hold
		}
	}
	e.guard.Store(guard.New(e.Settings.GuardMaxRemovals, recent, earlier))
	e.resume()
	e.Runner.Loop(ctx, "policies", e.publishPolicies)
	e.Runner.Loop(ctx, "revisions", e.pruneRevisions)
	e.Runner.Loop(ctx, "pending", e.logSlowWork())
	return 0
}

func (e *Engine) listed() bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, k := range e.kinds {
		if k.CRD == "" && errors.Is(k.Err(), kube.ErrNotSynced) {
			return false
		}
	}
	return e.inputsFollowed()
}

// running returns the guard, or nil while the engine is starting.
func (e *Engine) running() *guard.Guard { return e.guard.Load() }

func (e *Engine) pruneRevisions(ctx context.Context) time.Duration {
	// What was stored just before a restart may be about to be named.
	if wait := e.started.Add(30 * time.Second).Sub(e.Runner.Now()); wait > 0 {
		return wait
	}
	e.problem("pruning revisions", e.revisions.Prune(ctx, e.Runner.Now(), func() []string {
		ids := sets.New[string]()
		for _, r := range e.index.All() {
			ids.Insert(plan.KeptRevisions(&r.Spec)...)
		}
		return sets.List(ids)
	}))
	return 10 * time.Second
}
