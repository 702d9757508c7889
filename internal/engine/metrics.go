package engine

import (
	"context"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

var (
	turns = metrics.NewCounter(&metrics.CounterOpts{Name: "flotilla_reconciles_total", Help: "How often an object has been planned."})

	copies      = gauge("flotilla_copies", "Copies in each state.", "state")
	rollouts    = gauge("flotilla_rollouts", "Staged rollouts in each phase.", "phase")
	heldChanges = gauge("flotilla_held_changes", "Changes that wait for flotilla approve.")
	heldObjects = gauge("flotilla_held_objects", "Objects in those changes.")
	backlog     = gauge("flotilla_member_backlog", "Objects that wait for their turn with a member.", "cluster")
	strayCopies = gauge("flotilla_strays", "Copies with no record on the hub.", "cluster")
	pausedState = gauge("flotilla_member_paused", "1 while writes to a member are paused.", "cluster")
	problems    = gauge("flotilla_problems", "Things that keep failing on the hub; flotilla status lists them.")
)

func gauge(name, help string, labels ...string) *metrics.GaugeVec {
	g := metrics.NewGaugeVec(&metrics.GaugeOpts{Name: name, Help: help}, labels)
	legacyregistry.MustRegister(g)
	return g
}

func init() { legacyregistry.MustRegister(turns) }

// measure brings the gauges up to date.
func (e *Engine) measure(context.Context) {
	states, phases := map[v1alpha1.CopyState]int{}, map[v1alpha1.RolloutPhase]int{}
	holds, held := sets.New[string](), 0
	for r := range e.allRecords {
		for _, c := range r.Status.Copies {
			states[c.State]++
		}
		if r.Spec.Rollout != nil {
			phases[r.Spec.Rollout.Phase]++
		}
		if r.Spec.Hold != nil {
			holds.Insert(r.Spec.Hold.ID)
			held++
		}
	}
	setAll(copies, states)
	setAll(rollouts, phases)
	heldChanges.WithLabelValues().Set(float64(holds.Len()))
	heldObjects.WithLabelValues().Set(float64(held))

	backlogs, strays, paused := map[string]int{}, map[string]int{}, map[string]int{}
	for name, m := range e.allMembers() {
		backlogs[name], paused[name] = m.link.Backlog(), 0
		if e.paused(name) {
			paused[name] = 1
		}
		if cluster := e.clusters.Get("", name); cluster != nil {
			strays[name] = int(cluster.Status.StrayCount)
		}
	}
	setAll(backlog, backlogs)
	setAll(strayCopies, strays)
	setAll(pausedState, paused)

	e.mu.RLock()
	defer e.mu.RUnlock()
	problems.WithLabelValues().Set(float64(len(e.problems)))
}

func setAll[K ~string](g *metrics.GaugeVec, values map[K]int) {
	g.Reset()
	for label, value := range values {
		g.WithLabelValues(string(label)).Set(float64(value))
	}
}
