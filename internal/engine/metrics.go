package engine

import (
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
)

var (
	reconciles = metrics.NewCounter(&metrics.CounterOpts{Name: "flotilla_reconciles_total", Help: "How often an object has been planned."})

	copies       = gauge("flotilla_copies", "Copies in each state.", "state")
	rollouts     = gauge("flotilla_rollouts", "Staged rollouts in each phase.", "phase")
	heldChanges  = gauge("flotilla_held_changes", "Changes that wait for flotilla approve.")
	heldObjects  = gauge("flotilla_held_objects", "Objects in those changes.")
	backlog      = gauge("flotilla_member_backlog", "Objects that wait in a member's queue.", "cluster")
	strayCopies  = gauge("flotilla_strays", "Copies with no record on the hub.", "cluster")
	pausedState  = gauge("flotilla_member_paused", "1 while writes to a member are paused.", "cluster")
	problemCount = gauge("flotilla_problems", "Things that keep failing on the hub; flotilla status lists them.")
	lastBackup   = gauge("flotilla_backup_last_success_timestamp_seconds", "When a backup was last stored whole. Absent before the first.")
	pending      = gauge("flotilla_pending_reconciles", "Changes that the hub has seen, and has yet to decide or to try in a reachable member.", "namespace")
)

// Members counts the members of the engine that runs in this process, if one does.
func Members() int {
	if e := current.Load(); e != nil {
		return e.countMembers()
	}
	return 0
}

func gauge(name, help string, labels ...string) *metrics.Desc {
	return metrics.NewDesc(name, help, labels, nil, metrics.ALPHA, "")
}

func init() {
	legacyregistry.MustRegister(reconciles)
	legacyregistry.CustomMustRegister(&collector{})
}

// collector works the gauges out when they are scraped.
type collector struct{ metrics.BaseStableCollector }

func (*collector) DescribeWithStability(out chan<- *metrics.Desc) {
	for _, desc := range []*metrics.Desc{copies, rollouts, heldChanges, heldObjects, backlog, strayCopies, pausedState, problemCount, pending, lastBackup} {
		out <- desc
	}
}

func (*collector) CollectWithStability(out chan<- metrics.Metric) {
	e := current.Load()
	if e == nil || e.running() == nil {
		return
	}
	set := func(desc *metrics.Desc, value int, labels ...string) {
		out <- metrics.NewLazyConstMetric(desc, metrics.GaugeValue, float64(value), labels...)
	}
	states, phases := map[v1alpha1.CopyState]int{}, map[v1alpha1.RolloutPhase]int{}
	holds, held := sets.New[string](), 0
	for _, r := range e.index.All() {
		for _, c := range r.Status.Copies {
			states[c.State]++
		}
		if r.Spec.Rollout != nil && !r.Spec.Deleted {
			phases[r.Spec.Rollout.Phase]++
		}
		if r.Spec.Hold != nil {
			holds.Insert(r.Spec.Hold.ID)
			held++
		}
	}
	for state, count := range states {
		set(copies, count, string(state))
	}
	for phase, count := range phases {
		set(rollouts, count, string(phase))
	}
	set(heldChanges, holds.Len())
	set(heldObjects, held)

	set(problemCount, int(e.problems.count.Load()))
	if at, err := time.Parse(time.RFC3339, e.fleetData()[hubapi.FleetLastBackup]); err == nil {
		set(lastBackup, int(at.Unix()))
	}
	waiting := map[string]int{"": 0}
	e.Pending(func(work Work) { waiting[work.Object.Namespace]++ })
	for namespace, count := range waiting {
		set(pending, count, namespace)
	}
	world := e.currentWorld()
	for name, cluster := range world.Clusters {
		if m := e.member(name); m != nil {
			set(backlog, m.syncer.Backlog(), name)
			set(strayCopies, int(cluster.Status.StrayCount), name)
			set(pausedState, map[bool]int{true: 1}[world.Members[name].Paused], name)
		}
	}
}
