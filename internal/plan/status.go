package plan

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/rollout"
)

const (
	// MaxMessage bounds one message, and messageBudget all of a record's together.
	MaxMessage    = 1000
	messageBudget = 32 << 10
)

// report writes a changed decision at once, and the record's status and the hub object's when they are due.
func (p *planner) report(spec *v1alpha1.DistributionSpec, targets []Target, changed bool) {
	// What has run must be remembered before anything else happens.
	ran := slices.ContainsFunc(targets, func(t Target) bool {
		return t.result.Run != "" && t.result.Run != record.Copy(&p.previous.Status, t.Member).Run
	})
	due, final := p.statusDue(spec, targets)
	if due = due || ran; !due && !changed {
		return
	}
	wrote := p.writeRecord(*spec, p.status(spec, targets, &p.previous.Status))
	if !due {
		return
	}
	p.rollUp(spec, targets)
	if p.markStalled(spec, targets); wrote || p.plan.Status != nil {
		p.plan.Memo.pace.written(p.Now, final)
	} else {
		p.plan.Memo.pace.unchanged(final)
	}
}

// status returns the status that follows stored, for these targets.
func (p *planner) status(spec *v1alpha1.DistributionSpec, targets []Target, stored *v1alpha1.DistributionStatus) v1alpha1.DistributionStatus {
	status := v1alpha1.DistributionStatus{Conditions: slices.Clone(stored.Conditions)}
	if p.object != nil {
		status.ObjectGeneration = p.object.Generation
	}
	// Just after a start a member has yet to be looked at, and what was recorded of the same decision is the best that is known.
	same := !spec.Deleted && p.record != nil && stored.ObjectGeneration == status.ObjectGeneration && record.SameSpec(withoutView(*spec), p.record.Spec)
	assumed := false
	var unready []v1alpha1.Copy
	for _, t := range targets {
		if !record.Lists(spec, t.Member) {
			continue
		}
		c := p.copyStatus(t, record.Copy(stored, t.Member))
		if before := record.Copy(stored, t.Member); c.State == "" && t.result.First && same && before.State != "" {
			c, assumed = before, true
		} else if c.State == "" && t.Assignment == nil {
			c.State = v1alpha1.CopyRemoving
		} else if c.State == "" {
			c.State = v1alpha1.CopyPending
		}
		c.Message = hubapi.Truncate(c.Message, min(MaxMessage, messageBudget/len(targets)))
		status.Copies = append(status.Copies, c)
		if c.Replicas != nil {
			status.Replicas, status.ReadyReplicas = status.Replicas+*c.Replicas, status.ReadyReplicas+c.ReadyReplicas
		}
		if t.Assignment == nil && spec.Deleted && !t.result.Done || !healthy(c.State) && p.waitsFor(t, c.State) {
			unready = append(unready, c)
		}
	}
	for _, a := range record.Withheld(spec) {
		if !slices.Contains(spec.Removing, a.Name) {
			status.Copies = append(status.Copies, v1alpha1.Copy{Cluster: a.Name, State: v1alpha1.CopyWaiting, Message: "the member's release does not have it"})
		}
	}
	slices.SortFunc(status.Copies, func(a, b v1alpha1.Copy) int { return cmp.Compare(a.Cluster, b.Cluster) })
	if reason, message := p.summary(spec, unready); reason != reasonReady || !assumed {
		setReady(&status, reason, message, p.Now)
	} else if !equality.Semantic.DeepEqual(&status, stored) {
		// Nothing is reported as ready anew on what was only recorded.
		return *stored
	}
	return status
}

func (p *planner) copyStatus(t Target, before v1alpha1.Copy) v1alpha1.Copy {
	c := v1alpha1.Copy{Cluster: t.Member, Run: cmp.Or(t.result.Run, t.Desired.Recorded.Run, before.Run)}
	c.State, c.Message = p.state(t)
	if o := t.result.Observed; o != nil {
		c.Replicas, c.ReadyReplicas = o.Replicas, o.ReadyReplicas
	}
	return c
}

// unplaced counts the replicas, or a Job's completions, that spec gives to no member.
func (p *planner) unplaced(spec *v1alpha1.DistributionSpec) int32 {
	if len(spec.Clusters) == 0 {
		return 0
	}
	short := p.placed.replicas
	for _, a := range record.Placed(spec) {
		short -= ptr.Deref(a.Replicas, short)
	}
	return max(short, 0) + p.placed.Decision.Unfinished
}

// invalid says why the object cannot be planned until someone changes it, or nothing.
func (p *planner) invalid() error {
	if err := p.stagingErr; err != nil && (p.StoreErr == nil || kube.Terminal(p.StoreErr)) {
		return err
	}
	return p.plan.Err
}

const reasonReady = "Ready"

// summary returns the reason and the message of the Ready condition.
func (p *planner) summary(spec *v1alpha1.DistributionSpec, unready []v1alpha1.Copy) (reason, message string) {
	// The worst come first, since only a few are named.
	slices.SortStableFunc(unready, func(a, b v1alpha1.Copy) int { return cmp.Compare(severity(b.State), severity(a.State)) })
	var parts []string
	for _, c := range unready[:min(len(unready), 3)] {
		parts = append(parts, strings.TrimSuffix(fmt.Sprintf("%s is %s: %s", c.Cluster, c.State, hubapi.Truncate(c.Message, 250)), ": "))
	}
	if len(unready) > len(parts) {
		parts = append(parts, fmt.Sprintf("and %d more", len(unready)-len(parts)))
	}
	members := strings.Join(parts, "; ")

	problem := p.placed.Decision.Problem
	if short := p.unplaced(spec); short > 0 && problem == "" {
		problem = fmt.Sprintf("%d replicas have no cluster", short)
	}

	switch invalid := p.invalid(); {
	case invalid != nil && !spec.Deleted:
		return "Invalid", "it cannot be planned, so its copies stay as they are: " + invalid.Error()
	case spec.Hold != nil:
		return "Held", fmt.Sprintf("a change is held because %s; undo it, or run `flotilla approve %s`", spec.Hold.Reason, spec.Hold.ID)
	case spec.Deleted:
		return "Deleting", members
	case rollout.Failed(spec.Rollout):
		return "RolloutFailed", spec.Rollout.Message
	case len(record.Placed(spec)) == 0:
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
func setReady(status *v1alpha1.DistributionStatus, reason, message string, now time.Time) {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, Status: metav1.ConditionFalse, Reason: reason, Message: hubapi.Truncate(message, MaxMessage),
		LastTransitionTime: metav1.NewTime(now.Truncate(time.Second))}
	if reason == reasonReady {
		ready.Status = metav1.ConditionTrue
	}
	if stored := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady); stored != nil {
		ready.ObservedGeneration = stored.ObservedGeneration
	}
	meta.SetStatusCondition(&status.Conditions, ready)
}
