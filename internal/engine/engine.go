// Package engine keeps the members in step with the hub.
//
// Each object takes turns: plan where it goes, record that, tell each member's
// link what to hold, and write back what the links report. The record is stored
// before any member is written to, and only a recorded copy is ever deleted.
package engine

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	kruntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	events "k8s.io/client-go/tools/record"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/settings"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// workers bounds the writes in flight to the hub. More than the cores can serve would only
// move a burst from the queue, which takes turns, to where every other request waits behind it.
func workers() int { return min(max(2*runtime.GOMAXPROCS(0), 4), 32) }

type objectRef = v1alpha1.ObjectRef

// Engine is the sync loop.
type Engine struct {
	settings  settings.Settings
	config    *rest.Config
	hub       *wire.Client
	defaulter func(kruntime.Object)
	queue     *queue.Queue
	revisions *revision.Store
	guard     *guard.Guard
	barrier   barrier
	events    events.EventRecorder
	// ctx bounds the goroutines that callbacks start.
	ctx     context.Context
	started time.Time

	clusters       wire.Mirror[v1alpha1.Cluster]
	fleet          wire.Mirror[corev1.ConfigMap]
	records        wire.Mirror[v1alpha1.Distribution]
	clusterRecords wire.Mirror[v1alpha1.Distribution]
	policies       []*wire.Mirror[storedPolicy]

	worldMu sync.Mutex
	world   *plan.World // nil when stale
	// epoch counts the changes that can alter a rendering without altering the object.
	epoch atomic.Uint64

	mu      sync.RWMutex
	kinds   map[schema.GroupKind]*kind
	members map[string]*memberState
	conns   map[string]*member.Conn
	objects map[string]map[objectRef]*object // by namespace
	// dirty counts the touches of each object that an edit has reached and a turn has not.
	dirty     map[objectRef]int
	referrers map[objectRef]sets.Set[objectRef]
	scalers   scalers
	matches   map[policyKey]int32
	settling  settling
	problems  map[string]string
}

// New returns an engine for the hub that config reaches. defaulter is the API server's.
func New(config *rest.Config, s settings.Settings, defaulter func(kruntime.Object)) (*Engine, error) {
	hub, err := wire.NewClient(config, nil)
	if err != nil {
		return nil, err
	}
	return &Engine{
		settings: s, config: config, hub: hub, defaulter: defaulter,
		queue:     queue.New(),
		revisions: revision.NewStore(hub),
		barrier:   barrier{waiting: sets.New[objectRef](), wake: make(chan struct{}, 1)},
		kinds:     map[schema.GroupKind]*kind{},
		members:   map[string]*memberState{},
		conns:     map[string]*member.Conn{},
		objects:   map[string]map[objectRef]*object{},
		dirty:     map[objectRef]int{},
		referrers: map[objectRef]sets.Set[objectRef]{},
		matches:   map[policyKey]int32{},
		problems:  map[string]string{},
	}, nil
}

// Run syncs until ctx ends.
func (e *Engine) Run(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	e.ctx, e.started = ctx, time.Now()

	core, err := typedcorev1.NewForConfig(e.config)
	if err != nil {
		return err
	}
	broadcaster := events.NewBroadcaster(events.WithContext(ctx))
	broadcaster.StartRecordingToSink(&typedcorev1.EventSinkImpl{Interface: core.Events("")})
	e.events = broadcaster.NewRecorder(api.Scheme, corev1.EventSource{Component: v1alpha1.FieldManager})

	var background sync.WaitGroup
	defer background.Wait()
	defer cancel()
	every := func(period time.Duration, work func(context.Context)) {
		background.Go(func() { wait.UntilWithContext(ctx, work, period) })
	}

	var builtin []*catalog.Type
	if err := wait.PollUntilContextCancel(ctx, time.Second, true, func(context.Context) (bool, error) {
		builtin, err = catalog.Builtin(e.hub)
		e.problem("discovery", err)
		return err == nil, nil
	}); err != nil {
		return nil
	}
	e.watchHub(builtin)
	every(time.Second, e.publishFleet)
	var monitorErr error
	background.Go(func() {
		defer cancel()
		monitorErr = member.Monitor(ctx, e.config, e.settings, e.connect)
	})

	if e.awaitSync(ctx) {
		e.guard = guard.New(e.settings.GuardMaxRemovals, e.anyHold())
		background.Go(func() { e.runBarrier(ctx) })
		every(100*time.Millisecond, e.judge)
		every(500*time.Millisecond, e.publishPolicies)
		every(2*time.Second, e.tendStrays)
		every(2*time.Second, e.measure)
		every(10*time.Second, e.pruneRevisions)
		e.queue.Run(ctx, workers(), e.reconcile)
	}
	cancel()
	background.Wait()
	if monitorErr != nil && !errors.Is(monitorErr, context.Canceled) {
		return fmt.Errorf("watching the members: %w", monitorErr)
	}
	return nil
}

// awaitSync waits until all that decisions rest on has been listed. A kind that
// cannot be listed holds up only its own objects.
func (e *Engine) awaitSync(ctx context.Context) bool {
	return wait.PollUntilContextCancel(ctx, 20*time.Millisecond, true, func(context.Context) (bool, error) {
		for _, m := range append(e.inputs(), &e.fleet, &e.records, &e.clusterRecords) {
			if m.Err() != nil {
				return false, nil
			}
		}
		e.mu.RLock()
		defer e.mu.RUnlock()
		for _, k := range e.kinds {
			if k.CRD == "" && errors.Is(k.Err(), wire.ErrNotListed) {
				return false, nil
			}
		}
		return true, nil
	}) == nil
}

// judge lets the guard decide, once edits have reached all the objects that they concern.
func (e *Engine) judge(context.Context) {
	for _, ref := range e.guard.Judge(time.Now(), e.busy()) {
		e.touch(ref, queue.Bulk)
	}
}

func (e *Engine) anyHold() *v1alpha1.Hold {
	for r := range e.allRecords {
		if r.Spec.Hold != nil {
			return r.Spec.Hold
		}
	}
	return nil
}

func (e *Engine) pruneRevisions(ctx context.Context) {
	err := e.revisions.Prune(ctx, func() (ids []string) {
		for r := range e.allRecords {
			ids = append(ids, plan.Revisions(&r.Spec)...)
			if r.Spec.Rollout != nil && r.Spec.Rollout.Previous != "" {
				ids = append(ids, r.Spec.Rollout.Previous)
			}
		}
		return ids
	})
	e.problem("pruning revisions", err)
}

// problem notes that something keeps failing or, with nil, has stopped. `flotilla status` shows these.
func (e *Engine) problem(what string, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if err == nil || e.ctx.Err() != nil {
		delete(e.problems, what)
	} else if e.problems[what] != err.Error() {
		e.problems[what] = err.Error()
		klog.Warningf("%s: %v", what, err)
	}
}
