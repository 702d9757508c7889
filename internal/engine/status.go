package engine

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/brief"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
)

const (
	// maxMessage bounds one message, and messageBudget all of a record's together.
	maxMessage    = 1000
	messageBudget = 32 << 10

	// A passing state is written after firstPause, and then ever more rarely. A final one is written at once.
	firstPause   = 750 * time.Millisecond
	longestPause = 15 * time.Second
	finalPause   = 100 * time.Millisecond
)

// pace spaces out an object's status writes, so that their number does not grow with the members'.
type pace struct {
	since  time.Time // of the last change of spec or write of status
	writes int
	wrote  time.Time
}

func (p *pace) restart(now time.Time) {
	// Edits in quick succession do not put status off for ever.
	if p.writes = 0; p.since.IsZero() || p.since.Equal(p.wrote) {
		p.since = now
	}
}

// due returns how long a status must still wait.
func (p *pace) due(now time.Time, final bool, backlog int) time.Duration {
	if final {
		return p.wrote.Add(finalPause).Sub(now)
	}
	return p.since.Add(min(firstPause<<min(p.writes, 5), longestPause) + yieldTo(backlog)).Sub(now)
}

// yieldTo returns how long the hub's own bookkeeping gives way to delivery, while every member has a backlog.
func yieldTo(backlog int) time.Duration {
	return min(time.Duration(backlog)*250*time.Millisecond, longestPause)
}

func (p *pace) written(now time.Time, final bool) {
	p.since, p.wrote = now, now
	if p.writes++; final {
		p.writes = 0
	}
}

// unchanged notes that a status was due and needed no write, so that the next change of spec gets a pause of its own.
func (p *pace) unchanged(final bool) {
	if p.since = p.wrote; final {
		p.writes = 0
	}
}

// statusDue reports whether status may be written now, and otherwise arranges a turn for when it may.
func (t *turn) statusDue(targets []target) (due, final bool) {
	final = true
	for _, next := range targets {
		state, _ := t.state(next)
		final = final && !slices.Contains([]v1alpha1.CopyState{"", v1alpha1.CopyPending, v1alpha1.CopyProgressing, v1alpha1.CopyRemoving}, state)
	}
	wait := t.object.pace.due(t.planner.Now, final, t.backlog(targets))
	if wait > 0 {
		t.recheck(min(wait, time.Second))
	}
	return wait <= 0, final
}

// backlog returns the shortest among the reachable members, so that one slow member does not count.
func (t *turn) backlog(targets []target) int {
	least := -1
	for _, next := range targets {
		if m := t.member(next.member); m != nil && next.report.State != v1alpha1.CopyUnreachable {
			if backlog := m.link.Backlog(); least < 0 || backlog < least {
				least = backlog
			}
		}
	}
	return max(least, 0)
}

// publish writes the record's status and the hub object's, if they have changed and are due.
func (t *turn) publish(ctx context.Context, spec *v1alpha1.DistributionSpec, targets []target, placed *plan.Placed) error {
	// What has run must be remembered before anything else happens.
	ran := slices.ContainsFunc(targets, func(next target) bool {
		return next.report.Run != "" && next.report.Run != record.Copy(&t.record.Status, next.member).Run
	})
	due, final := t.statusDue(targets)
	if !due && !ran {
		return nil
	}
	wrote := false
	if status := t.status(spec, targets, placed.Decision.Problem); !equality.Semantic.DeepEqual(status, t.record.Status) {
		if err := t.writeRecord(ctx, *spec, status); err != nil {
			return err
		}
		wrote = true
	}
	rolled, err := t.rollUp(ctx, spec, targets, placed)
	if wrote || rolled {
		t.object.pace.written(t.planner.Now, final)
	} else {
		t.object.pace.unchanged(final)
	}
	return err
}

// status returns the record's status for these targets. problem says why some or all of the object has no cluster.
func (t *turn) status(spec *v1alpha1.DistributionSpec, targets []target, problem string) v1alpha1.DistributionStatus {
	var stored v1alpha1.DistributionStatus
	if t.record != nil && t.record.Spec.UID == spec.UID {
		stored = t.record.Status
	} else if t.tomb != nil && spec.Deleted {
		stored = t.tomb.Status
	}
	status := v1alpha1.DistributionStatus{Conditions: slices.Clone(stored.Conditions)}
	if t.source != nil {
		status.ObjectGeneration = t.source.Generation
	}
	limit := min(maxMessage, messageBudget/max(len(targets), 1))
	var unready []v1alpha1.Copy
	for _, next := range targets {
		if !record.Lists(spec, next.member) {
			continue
		}
		c := t.copyStatus(next, &stored)
		c.Message = brief.Cut(c.Message, limit)
		status.Copies = append(status.Copies, c)
		if c.Replicas != nil {
			status.Replicas, status.ReadyReplicas = status.Replicas+*c.Replicas, status.ReadyReplicas+c.ReadyReplicas
		}
		if next.assignment == nil && spec.Deleted && !next.report.Done ||
			next.assignment != nil && !settledWell(c.State) && !excused(t.planner.Clusters[next.member], *next.assignment, c.State) {
			unready = append(unready, c)
		}
	}
	slices.SortFunc(status.Copies, func(a, b v1alpha1.Copy) int { return cmp.Compare(a.Cluster, b.Cluster) })
	reason, message := summary(spec, unready, problem)
	setReady(&status, reason, message)
	return status
}

func (t *turn) copyStatus(next target, stored *v1alpha1.DistributionStatus) v1alpha1.Copy {
	before := record.Copy(stored, next.member)
	c := v1alpha1.Copy{Cluster: next.member, Run: cmp.Or(next.report.Run, before.Run)}
	c.State, c.Message = t.state(next)
	// Just after a start the member has yet to be looked at, and what was recorded is the best that is known.
	// Dropped fields show only in the reply to a write, so that news is kept as long as the copy is.
	unwritten := next.report.First && t.source != nil && stored.ObjectGeneration == t.source.Generation && !t.source.Deleting()
	if unwritten && before.State != "" && (c.State == "" || next.report.Written && !next.report.Wrote && strings.HasPrefix(before.Message, delivery.DroppedPrefix)) {
		return before
	}
	if c.State == "" && next.assignment == nil {
		c.State = v1alpha1.CopyRemoving
	} else if c.State == "" {
		c.State = v1alpha1.CopyPending
	}
	if seen := next.report.Seen; seen != nil {
		c.Replicas, c.ReadyReplicas = seen.Replicas, seen.ReadyReplicas
	}
	return c
}

const reasonReady = "Ready"

// summary returns the reason and the message of the Ready condition.
func summary(spec *v1alpha1.DistributionSpec, unready []v1alpha1.Copy, problem string) (reason, message string) {
	// The worst come first, since only a few are named.
	slices.SortStableFunc(unready, func(a, b v1alpha1.Copy) int { return cmp.Compare(severity(b.State), severity(a.State)) })
	var parts []string
	for _, c := range unready[:min(len(unready), 3)] {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Cluster, c.State, brief.Cut(c.Message, 250)), ": "))
	}
	if len(unready) > len(parts) {
		parts = append(parts, fmt.Sprintf("and %d more", len(unready)-len(parts)))
	}
	members := strings.Join(parts, "; ")

	switch {
	case spec.Hold != nil:
		return "Held", fmt.Sprintf("a change is held because %s; undo it, or run `flotilla approve %s`", spec.Hold.Reason, spec.Hold.ID)
	case spec.Deleted:
		return "Deleting", members
	case rollout.Failed(spec.Rollout):
		return "RolloutFailed", spec.Rollout.Message
	case len(spec.Clusters) == 0:
		return "NoClusters", cmp.Or(problem, "no cluster is chosen for it; `flotilla explain` says why")
	case len(unready) > 0 && severity(unready[0].State) > 0:
		return string(unready[0].State), members
	case spec.Rollout != nil && spec.Rollout.Phase != v1alpha1.RolloutComplete:
		return "RollingOut", spec.Rollout.Message
	case len(unready) > 0:
		return "Progressing", members
	case problem != "":
		return "Unplaced", problem
	}
	return reasonReady, "every chosen member holds the present spec and is healthy"
}

func severity(state v1alpha1.CopyState) int {
	switch state {
	case v1alpha1.CopyFailed, v1alpha1.CopyConflict, v1alpha1.CopyUnhealthy:
		return 2
	case v1alpha1.CopyUnreachable, v1alpha1.CopyPaused:
		return 1
	}
	return 0
}

// setReady leaves observedGeneration as it is, so that an unchanged status compares equal. A write sets it.
func setReady(status *v1alpha1.DistributionStatus, reason, message string) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: brief.Cut(message, maxMessage)}
	if reason == reasonReady {
		ready.Status = metav1.ConditionTrue
	}
	if stored := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); stored != nil {
		ready.ObservedGeneration = stored.ObservedGeneration
	}
	meta.SetStatusCondition(&status.Conditions, ready)
}
