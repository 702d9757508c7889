// Package rollout is the state machine of a staged rollout. It is pure: all
// that it remembers is in the Distribution, so a restart loses nothing.
package rollout

import (
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/policy"
)

const defaultTimeout = 10 * time.Minute

// Member is what is known of one chosen cluster.
type Member struct {
	Cluster *v1alpha1.Cluster
	// New says that it has not been sent the object before.
	New bool
	// Holds says that its copy already equals the new revision. It is asked only when staging begins.
	Holds bool
	// Known says that the fields below describe the revision that it is pinned to.
	Known   bool
	Healthy bool
	// Failed says that it will not become healthy by itself.
	Failed  bool
	Message string
	// Paused stops its clock.
	Paused bool
	// Excused says that it is unreachable and that its work has been written off or moved.
	Excused bool
}

// Input is all that a step depends on.
type Input struct {
	Policy   *v1alpha1.RolloutPolicy
	Previous *v1alpha1.RolloutState
	// Revision is the digest of what the hub holds now.
	Revision string
	// Clusters carry their pins from the step before.
	Clusters []v1alpha1.Assignment
	Members  map[string]Member
	Paused   bool
	Request  string
	Now      time.Time
	// Started is when the controller started. Time before it counts toward no timeout.
	Started time.Time
}

// Step is the new state, with each cluster's pin.
type Step struct {
	State    *v1alpha1.RolloutState
	Clusters []v1alpha1.Assignment
	// RecheckAt is when a soak or a timeout ends, if one runs.
	RecheckAt time.Time
}

// Promote returns a request to let the stage in progress pass once it is healthy.
func Promote(state *v1alpha1.RolloutState, nonce string) string {
	return strings.Join([]string{"promote", state.Revision, state.Stage, nonce}, "/")
}

// Undo returns a request to put every member back on the last good revision.
func Undo(state *v1alpha1.RolloutState, nonce string) string {
	return strings.Join([]string{"undo", state.Revision, nonce}, "/")
}

// Failed reports whether a rollout has ended badly. Only a new revision starts it again.
func Failed(state *v1alpha1.RolloutState) bool {
	return state != nil && (state.Phase == v1alpha1.RolloutHalted || state.Phase == v1alpha1.RolloutRolledBack)
}

// UndoTarget returns the revision that an undo would go back to, or "".
func UndoTarget(state *v1alpha1.RolloutState) string {
	if state.LastGood == state.Revision {
		return state.Previous
	}
	return state.LastGood
}

type run struct {
	Input
	Step
	state  *v1alpha1.RolloutState
	pins   []v1alpha1.Assignment
	stages []v1alpha1.Stage
}

// Advance takes a rollout as far as it can go now.
func Advance(in Input) Step {
	r := &run{Input: in, state: in.Previous.DeepCopy(), pins: slices.Clone(in.Clusters)}
	switch {
	case r.state == nil:
		r.begin()
	case r.state.Revision != in.Revision:
		r.restart()
	default:
		r.layOutStages()
	}
	r.welcome()
	if r.requested(Undo(r.state, "")) && r.state.Phase != v1alpha1.RolloutRolledBack && UndoTarget(r.state) != "" {
		r.state.Request = in.Request
		r.rollBack("undone on request")
	}
	if !Failed(r.state) && r.state.Phase != v1alpha1.RolloutComplete {
		r.proceed()
	}
	r.State, r.Step.Clusters = r.state, r.pins
	return r.Step
}

// begin starts staging. A first version replaces nothing, so it goes everywhere at once.
func (r *run) begin() {
	r.state = &v1alpha1.RolloutState{Revision: r.Revision, Phase: v1alpha1.RolloutProgressing, Request: r.Request}
	r.layOutStages()
	if !slices.ContainsFunc(r.pins, func(a v1alpha1.Assignment) bool {
		m := r.Members[a.Name]
		return !m.New && !m.Holds && !m.Excused
	}) {
		r.skipStages()
		// What was running before there were stages is what the first staged change falls back on.
		if slices.ContainsFunc(r.pins, func(a v1alpha1.Assignment) bool { return r.Members[a.Name].Holds }) {
			r.state.LastGood = r.Revision
		}
	}
}

// restart takes a newer revision from the first stage. Members keep what they have until their turn.
func (r *run) restart() {
	old := r.state
	r.state = &v1alpha1.RolloutState{Revision: r.Revision, LastGood: old.LastGood, Previous: old.Previous,
		Phase: v1alpha1.RolloutProgressing, Request: r.Request}
	// A first version that works somewhere is better to fall back on than none.
	works := func(a v1alpha1.Assignment) bool {
		return a.Revision == old.Revision && (a.Since == nil || r.Members[a.Name].Healthy)
	}
	first := old.LastGood == "" && !Failed(old) && old.Stage == ""
	if first && slices.ContainsFunc(r.pins, works) {
		r.state.LastGood = old.Revision
	}
	r.layOutStages()
	// With one that works nowhere, there is still nothing to protect.
	if r.Revision == r.state.LastGood || first && r.state.LastGood == "" && !slices.ContainsFunc(old.Stages, pending) {
		r.skipStages()
	}
}

func pending(s v1alpha1.StageState) bool { return !s.Passed }

func (r *run) skipStages() {
	for i := range r.state.Stages {
		r.state.Stages[i].Passed = true
	}
}

// layOutStages sorts the clusters into stages anew, since policy and fleet may change in mid-rollout.
func (r *run) layOutStages() {
	r.stages = slices.Clone(r.Policy.Stages)
	rest := "rest"
	for slices.ContainsFunc(r.stages, func(s v1alpha1.Stage) bool { return s.Name == rest }) {
		rest += "+"
	}
	r.stages = append(r.stages, v1alpha1.Stage{Name: rest})

	before := r.state.Stages
	over := len(before) > 0 && !slices.ContainsFunc(before, pending)
	r.state.Stages = make([]v1alpha1.StageState, len(r.stages))
	for i, stage := range r.stages {
		passed := slices.ContainsFunc(before, func(s v1alpha1.StageState) bool { return s.Name == stage.Name && s.Passed })
		r.state.Stages[i] = v1alpha1.StageState{Name: stage.Name, Passed: passed || over}
	}
	for _, a := range r.pins {
		i := slices.IndexFunc(r.stages, func(s v1alpha1.Stage) bool { return policy.MatchesCluster(s.Clusters, r.Members[a.Name].Cluster) })
		r.state.Stages[i].Clusters = append(r.state.Stages[i].Clusters, a.Name)
	}
}

// welcome gives members that have no revision the last good one.
func (r *run) welcome() {
	for i := range r.pins {
		if r.pins[i].Revision == "" {
			r.pins[i].Revision = r.state.LastGood
		}
	}
}

func (r *run) requested(prefix string) bool {
	return r.Request != r.state.Request && strings.HasPrefix(r.Request, prefix)
}

func (r *run) rollBack(why string) {
	if target := UndoTarget(r.state); target == r.state.Previous {
		r.state.LastGood, r.state.Previous = target, ""
	}
	r.state.Phase, r.state.HealthySince = v1alpha1.RolloutRolledBack, nil
	r.state.Message = fmt.Sprintf("%s; rolled back to revision %s", why, Short(r.state.LastGood))
	for i := range r.pins {
		r.pins[i].Revision, r.pins[i].Since = r.state.LastGood, nil
	}
}

// Short abbreviates a revision for people.
func Short(revision string) string { return revision[:min(len(revision), 8)] }

func (r *run) proceed() {
	current := slices.IndexFunc(r.state.Stages, pending)
	// A first version, or a return to the last good one, has nothing to halt or to go back to.
	judged := r.state.LastGood != r.Revision && (current >= 0 || r.state.LastGood != "")
	if failure := r.checkMembers(judged); failure != "" {
		if r.Policy.OnFailure == v1alpha1.OnFailureRollback && r.state.LastGood != "" {
			r.rollBack(failure)
		} else {
			r.state.Phase, r.state.HealthySince, r.state.Message = v1alpha1.RolloutHalted, nil, failure
		}
		return
	}
	if r.Paused {
		r.set(v1alpha1.RolloutPaused, "paused; `flotilla rollout resume` goes on")
		return
	}
	for ; current >= 0 && current < len(r.stages); current++ {
		if !r.state.Stages[current].Passed && !r.runStage(r.stages[current], r.state.Stages[current].Clusters) {
			return
		}
		r.state.Stages[current].Passed = true
	}
	// Members that joined after their stage had passed come last.
	r.state.Stage = ""
	all := make([]string, len(r.pins))
	for i, a := range r.pins {
		all[i] = a.Name
	}
	if !r.move(all, len(all)) {
		return
	}
	r.set(v1alpha1.RolloutComplete, "")
	if r.state.LastGood != r.Revision {
		r.state.Previous, r.state.LastGood = r.state.LastGood, r.Revision
	}
}

// checkMembers runs the clock of each member that is on the new revision, and returns the first failure.
func (r *run) checkMembers(judged bool) string {
	timeout := defaultTimeout
	if r.Policy.Timeout != nil {
		timeout = r.Policy.Timeout.Duration
	}
	for i := range r.pins {
		a, m := &r.pins[i], r.Members[r.pins[i].Name]
		switch {
		case a.Revision != r.Revision || !m.Known && a.Since == nil:
			continue
		case m.Known && m.Healthy || m.Excused:
			a.Since = nil
			continue
		case m.Known && m.Failed && judged:
			return fmt.Sprintf("%s failed on revision %s: %s", a.Name, Short(r.Revision), m.Message)
		case m.Paused:
			a.Since = nil
			continue
		case a.Since == nil:
			a.Since = r.now()
		}
		deadline := later(a.Since.Time, r.Started).Add(timeout)
		if !judged {
			continue
		}
		if !r.Now.Before(deadline) {
			return strings.TrimSuffix(fmt.Sprintf("%s was not healthy on revision %s within %s: %s", a.Name, Short(r.Revision), timeout, m.Message), ": ")
		}
		r.recheck(deadline)
	}
	return ""
}

// runStage reports whether the stage has passed.
func (r *run) runStage(stage v1alpha1.Stage, members []string) bool {
	if len(members) == 0 {
		return true
	}
	if r.state.Stage != stage.Name {
		r.state.Stage, r.state.HealthySince = stage.Name, nil
	}
	atOnce := len(members)
	if stage.MaxConcurrent != nil {
		atOnce = int(*stage.MaxConcurrent)
	}
	if !r.move(members, atOnce) {
		return false
	}
	if r.requested(Promote(r.state, "")) {
		r.state.Request, r.state.HealthySince = r.Request, nil
		return true
	}
	if r.state.HealthySince == nil {
		r.state.HealthySince = r.now()
	}
	if stage.Soak != nil {
		if end := r.state.HealthySince.Add(stage.Soak.Duration); r.Now.Before(end) {
			r.state.Phase, r.state.Message = v1alpha1.RolloutSoaking, fmt.Sprintf("stage %s is soaking for %s", stage.Name, stage.Soak.Duration)
			r.recheck(end)
			return false
		}
	}
	if stage.Approval {
		r.state.Phase, r.state.Message = v1alpha1.RolloutAwaitingApproval, fmt.Sprintf("stage %s is healthy; `flotilla rollout promote` goes on", stage.Name)
		return false
	}
	r.state.HealthySince = nil
	return true
}

// move pins members to the new revision, so many at a time, and reports whether all that are on it are healthy.
func (r *run) move(members []string, atOnce int) bool {
	var waitingFor []string
	unknown := false
	for _, a := range r.pins {
		switch m := r.Members[a.Name]; {
		case a.Revision != r.Revision || m.Excused || m.Known && m.Healthy:
		case !m.Known && a.Since == nil:
			unknown = true
		default:
			waitingFor = append(waitingFor, a.Name)
		}
	}
	// Just after a restart nothing is known, which neither advances a rollout nor sets it back.
	if unknown {
		return false
	}
	// A member of an earlier stage that has fallen ill stops the spread.
	spreading := !slices.ContainsFunc(waitingFor, func(name string) bool { return !slices.Contains(members, name) })
	for i := range r.pins {
		a := &r.pins[i]
		if spreading && a.Revision != r.Revision && len(waitingFor) < atOnce && slices.Contains(members, a.Name) {
			if a.Revision = r.Revision; !r.Members[a.Name].Excused {
				a.Since, waitingFor = r.now(), append(waitingFor, a.Name)
			}
		}
	}
	if len(waitingFor) == 0 {
		return true
	}
	slices.Sort(waitingFor)
	if len(waitingFor) > 10 {
		waitingFor = append(waitingFor[:10], "others")
	}
	r.set(v1alpha1.RolloutProgressing, "waiting for "+strings.Join(waitingFor, ", ")+" to be healthy")
	return false
}

func (r *run) set(phase v1alpha1.RolloutPhase, message string) {
	r.state.Phase, r.state.Message, r.state.HealthySince = phase, message, nil
}

// now is rounded up to the second, which is all that the record stores.
func (r *run) now() *metav1.Time {
	return &metav1.Time{Time: r.Now.Add(time.Second - 1).Truncate(time.Second)}
}

func (r *run) recheck(at time.Time) {
	if r.RecheckAt.IsZero() || at.Before(r.RecheckAt) {
		r.RecheckAt = at
	}
}

func later(a, b time.Time) time.Time {
	if a.After(b) {
		return a
	}
	return b
}
