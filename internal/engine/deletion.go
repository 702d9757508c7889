package engine

import (
	"context"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// deleted takes the turn of an object that has been deleted on the hub and is held by finalizers.
func (t *turn) deleted(ctx context.Context) error {
	t.countMatches(nil)
	t.object.renderings = renderings{}
	if !t.source.Held() {
		return t.absent(ctx)
	}
	if t.object.finalized == t.source.UID {
		return t.tendTombstone(ctx)
	}
	if err := t.passBarrier(); err != nil {
		return err
	}
	spec := t.planner.Deletion(t.source)
	if t.settings.GuardHubDeletions && !spec.Release && (t.record == nil || !t.record.Spec.Deleted) {
		proposal := guard.Proposal{Object: t.ref, Remove: spec.Removing, Precious: t.source.Type.Kind.Precious}
		decided, hold := t.consultGuard(proposal, &v1alpha1.Distribution{})
		if !decided {
			return nil
		}
		// The hub object goes, so that applying it again can undo the deletion.
		if spec.Hold = hold; hold != nil {
			return t.finalize(ctx, spec)
		}
	}
	t.object.deletion = &spec

	removals, err := t.removalsOnceUnused(ctx, &spec)
	if err != nil {
		return err
	}
	if removals, err = t.withTombstone(ctx, removals); err != nil {
		return err
	}
	t.send(removals)

	patience := time.Until(t.source.DeletionTimestamp.Add(t.settings.DeletionWait))
	left, holding := spec, false
	left.Removing = nil
	for _, removal := range t.read(removals) {
		state := removal.report.State
		if removal.report.Done || !slices.Contains(spec.Removing, removal.member) {
			continue
		}
		left.Removing = append(left.Removing, removal.member)
		// A Namespace or CRD may be waiting for contents whose deletion is held, and undoing that needs it gone from the hub.
		held := t.settings.GuardHubDeletions && state == v1alpha1.CopyRemoving && (wire.Namespaces.Has(t.ref) || wire.CRDs.Has(t.ref))
		if state == v1alpha1.CopyUnreachable || state == v1alpha1.CopyPaused || held {
			holding = holding || patience > 0
			t.recheck(max(patience, time.Second))
		} else if removal.behind == "" && !removal.report.Lasting { // the tombstone keeps trying those
			holding = true
		}
	}
	if !holding {
		if wait := time.Until(t.source.DeletionTimestamp.Add(yieldTo(t.backlog(removals)))); wait > 0 {
			t.recheck(min(wait, time.Second))
			return nil
		}
		for _, removal := range removals {
			t.noteKept(removal)
		}
		return t.finalize(ctx, left)
	}
	// A deletion that takes a while says whom it waits for. A quick one costs no such write.
	if t.record == nil || t.record.Spec.UID != t.source.UID {
		return nil
	}
	if due, final := t.statusDue(removals); due {
		if status := t.status(&spec, removals, ""); !equality.Semantic.DeepEqual(status, t.record.Status) {
			t.object.pace.written(t.planner.Now, final)
			return t.writeRecord(ctx, spec, status)
		}
	}
	return nil
}

// removalsOnceUnused returns spec's removals, of which those wait that a rollout still needs.
func (t *turn) removalsOnceUnused(ctx context.Context, spec *v1alpha1.DistributionSpec) ([]target, error) {
	users, err := t.planner.StillUsed(ctx, t.ref)
	removals := t.removals(spec)
	for i, removal := range removals {
		if user, used := users[removal.member]; used && !spec.Release && t.kind != nil {
			removals[i].want = &delivery.Want{Action: delivery.Observe, Type: t.kind.Type, Source: spec.UID}
			removals[i].behind = "kept until the rollout of " + user.Kind + "/" + user.Name + " is complete"
		}
	}
	return removals, err
}

// finalize lets the hub object go. Copies that remain are left to a tombstone.
func (t *turn) finalize(ctx context.Context, left v1alpha1.DistributionSpec) error {
	if err := t.bury(ctx, left); err != nil {
		return err
	}
	if err := t.setFinalizer(ctx, false); err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	t.object.finalized, t.object.deletion = t.source.UID, nil
	t.guard.Withdraw(t.ref)
	if err := t.dropRecord(ctx, t.record); err != nil {
		return err
	}
	return t.tendTombstone(ctx)
}

// bury records in the tombstone that these copies are to go.
func (t *turn) bury(ctx context.Context, spec v1alpha1.DistributionSpec) error {
	if len(spec.Removing) == 0 {
		return nil
	}
	// Where two deletions of one name meet, the more careful one stands.
	if t.tomb != nil {
		spec.Removing = slices.Compact(slices.Sorted(slices.Values(slices.Concat(spec.Removing, t.tomb.Spec.Removing))))
		spec.Release = spec.Release || t.tomb.Spec.Release
		if spec.Hold == nil {
			spec.Hold = t.tomb.Spec.Hold
		}
	}
	if spec.Hold != nil {
		spec.Hold = &v1alpha1.Hold{ID: spec.Hold.ID, Reason: spec.Hold.Reason, Remove: spec.Removing}
		t.event(corev1.EventTypeWarning, "Held", "its deletion is held because "+spec.Hold.Reason)
	}
	return t.writeTombstone(ctx, spec, t.read(t.removals(&spec)))
}

func (t *turn) writeTombstone(ctx context.Context, spec v1alpha1.DistributionSpec, removals []target) error {
	if len(spec.Removing) == 0 {
		return t.dropRecord(ctx, t.tomb)
	}
	view := turn{Engine: t.Engine, ref: t.ref, planner: t.planner, tomb: t.tomb}
	status := view.status(&spec, removals, "")
	if t.tomb != nil && equality.Semantic.DeepEqual(spec, t.tomb.Spec) && equality.Semantic.DeepEqual(status, t.tomb.Status) {
		return nil
	}
	stored, err := t.store(ctx, t.tomb, "", record.TombstoneName(t.ref), spec, status)
	if err == nil {
		t.tomb = stored
	}
	return err
}

// withTombstone adds the removals that an earlier deletion of this name left undone.
// A member that is to hold the object again keeps its copy, unless that has had its one run.
func (t *turn) withTombstone(ctx context.Context, targets []target) ([]target, error) {
	if t.tomb == nil {
		return targets, nil
	}
	spec := t.tomb.Spec
	if spec.Hold != nil && approved(t.tomb) {
		spec.Hold = nil
	}
	index := func(member string) int {
		return slices.IndexFunc(targets, func(next target) bool { return next.member == member })
	}
	rerun := t.kind != nil && t.kind.Kind.RunOnce && spec.Hold == nil && !spec.Release
	spec.Removing = slices.DeleteFunc(t.stillRemoving(&spec), func(member string) bool {
		i := index(member)
		return t.planner.Clusters[member] == nil || i >= 0 && targets[i].assignment != nil && !rerun
	})
	removals, err := t.removalsOnceUnused(ctx, &spec)
	if err != nil {
		return nil, err
	}
	if spec.Hold != nil {
		spec.Hold = &v1alpha1.Hold{ID: spec.Hold.ID, Reason: spec.Hold.Reason, Remove: spec.Removing}
		return targets, t.writeTombstone(ctx, spec, removals)
	}
	for _, removal := range removals {
		if i := index(removal.member); i < 0 {
			targets = append(targets, removal)
		} else if targets[i].assignment != nil {
			targets[i].want = removal.want
		}
	}
	// A member that has yet to be looked at since a start is no news.
	removals = t.read(removals)
	if equality.Semantic.DeepEqual(spec, t.tomb.Spec) && slices.ContainsFunc(removals, func(next target) bool { return next.report.State == "" }) {
		return targets, nil
	}
	return targets, t.writeTombstone(ctx, spec, removals)
}

func (t *turn) tendTombstone(ctx context.Context) error {
	targets, err := t.withTombstone(ctx, nil)
	if err == nil {
		t.send(targets)
	}
	return err
}

// absent takes the turn of an object that the hub lacks, or no longer holds for Flotilla.
func (t *turn) absent(ctx context.Context) error {
	t.countMatches(nil)
	t.guard.Withdraw(t.ref)
	t.object.renderings = renderings{}
	if t.record == nil && t.object.deletion == nil {
		return t.tendTombstone(ctx)
	}
	if gone, err := t.confirmGone(ctx); !gone {
		return err
	}
	intent := t.object.deletion
	if intent == nil && t.record.Spec.Deleted {
		intent = &t.record.Spec
	}
	if err := t.abandon(ctx, intent); err != nil {
		return err
	}
	return t.tendTombstone(ctx)
}

// abandon drops the record of an object that went without Flotilla's consent. If its deletion
// was seen, that is carried out; with a nil intent, its copies stay as strays.
func (t *turn) abandon(ctx context.Context, intent *v1alpha1.DistributionSpec) error {
	if intent != nil {
		if err := t.bury(ctx, *intent); err != nil {
			return err
		}
	}
	t.object.deletion = nil
	return t.dropRecord(ctx, t.record)
}

// confirmGone asks the hub itself, since the watches of an object and of its record run apart.
func (t *turn) confirmGone(ctx context.Context) (bool, error) {
	switch {
	case t.source != nil:
		return true, nil
	case t.kind != nil:
		o, err := t.hub.Get(ctx, t.kind.Resource, t.ref.Namespace, t.ref.Name)
		return o == nil && err == nil, err
	}
	// A CRD that serves no version still has its objects.
	for name := range t.Engine.kind(wire.CRDs.GroupKind()).All() {
		if catalog.DefinedGroup(name.Name) == t.ref.Group && !t.defines(name.Name) {
			return false, nil
		}
	}
	return true, nil
}

// defines reports whether the CRD of that name has a kind that is watched.
func (e *Engine) defines(crd string) bool {
	e.mu.RLock()
	defer e.mu.RUnlock()
	for _, k := range e.kinds {
		if k.CRD == crd {
			return true
		}
	}
	return false
}

// turnedOff takes the turn of an object whose kind is not synced. Its copies stay, and nothing waits for them.
func (t *turn) turnedOff(ctx context.Context) error {
	if t.source != nil && !t.source.Deleting() {
		return nil
	}
	if t.source != nil && t.source.Held() {
		if err := t.setFinalizer(ctx, false); err != nil && !apierrors.IsNotFound(err) {
			return err
		}
	}
	return t.dropRecord(ctx, t.record)
}
