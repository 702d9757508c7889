package engine

import (
	"context"
	"errors"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/brief"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// referenceWait bounds how long a workload waits for what it refers to be planned.
const referenceWait = 5 * time.Second

// live takes the turn of an object that the hub holds.
func (t *turn) live(ctx context.Context) error {
	t.object.deletion = nil
	if namespace := t.planner.Namespace(t.source); namespace != nil && namespace.Deleting() {
		// Its own deletion comes next. Until then nothing changes.
		return nil
	}
	previous := &v1alpha1.Distribution{}
	if t.record != nil && t.record.Spec.UID == t.source.UID {
		previous = t.record
	} else if t.record != nil && t.record.Spec.Deleted {
		// The last object of this name lost its finalizer before its copies were gone.
		if err := t.abandon(ctx, &t.record.Spec); err != nil {
			return err
		}
	}
	if left := t.unsettled(&previous.Spec); left > 0 {
		return t.deferFor(left)
	}

	placed, err := t.planner.Place(t.source, t.observed(previous))
	if errors.Is(err, plan.ErrNamespacePending) {
		t.recheck(time.Second)
		return errDeferred
	} else if err != nil {
		return t.undecidable(ctx, previous, err)
	}
	if placed.Tentative {
		// Its workload's next turn brings another.
		return nil
	}
	t.countMatches(placed)
	t.prepareRenderings(placed)
	t.recheckAt(placed.Decision.RecheckAt)
	if !slices.Equal(record.Chosen(&placed.Spec), record.Chosen(&previous.Spec)) {
		if err := t.passBarrier(); err != nil {
			return err
		}
	}

	spec := placed.Spec
	if decided, hold := t.consultGuard(placed.Proposal, previous); !decided {
		return nil
	} else if hold != nil {
		spec = t.planner.Hold(&previous.Spec, placed, hold)
	}
	spec.Removing = t.stillRemoving(&spec)
	if placed.Home != "" && len(spec.Clusters)+len(spec.Removing) == 0 {
		return t.stayHome(ctx)
	}
	if !t.source.Held() && t.source.Travels {
		return t.setFinalizer(ctx, true)
	}
	if err := t.stage(ctx, &spec, placed, previous); err != nil {
		return t.undecidable(ctx, previous, err)
	}
	contents, err := t.planner.Contents(ctx, t.source, &spec, placed)
	if err != nil {
		return t.undecidable(ctx, previous, err)
	}
	t.object.invalidSince = time.Time{}
	targets := t.targets(&spec, contents, placed)

	if !equality.Semantic.DeepEqual(spec, previous.Spec) {
		if err := t.writeRecord(ctx, spec, t.status(&spec, t.read(targets), placed.Decision.Problem)); err != nil {
			return err
		}
	}
	if spec.Hold == nil {
		t.guard.Withdraw(t.ref)
	}
	if err := t.awaitReferences(spec.References); err != nil {
		return err
	}
	if targets, err = t.withTombstone(ctx, targets); err != nil {
		return err
	}
	t.send(targets)
	return t.publish(ctx, &spec, t.read(targets), placed)
}

// observed is what placement is told about the members: how each fares with what it was last given.
func (t *turn) observed(previous *v1alpha1.Distribution) map[string]placement.Observed {
	observed := make(map[string]placement.Observed, len(previous.Spec.Clusters))
	for _, a := range previous.Spec.Clusters {
		report := t.report(a.Name, t.ref)
		o := placement.Observed{}
		if report.Seen != nil {
			o.ReadyReplicas = report.Seen.ReadyReplicas
		}
		if report.Tag == tag(a) {
			o.Ready, o.Unschedulable = settledWell(report.State), report.Unschedulable
		}
		observed[a.Name] = o
	}
	t.observeScaling(observed, previous)
	return observed
}

func settledWell(state v1alpha1.CopyState) bool {
	return state == v1alpha1.CopyReady || state == v1alpha1.CopyShared
}

// undecidable reports why an object cannot be planned, and leaves its copies as they are.
func (t *turn) undecidable(ctx context.Context, previous *v1alpha1.Distribution, cause error) error {
	if errors.Is(cause, errDeferred) {
		return cause
	}
	spec, status := previous.Spec, *previous.Status.DeepCopy()
	spec.Object, spec.UID, status.ObjectGeneration = t.ref, t.source.UID, t.source.Generation
	setReady(&status, "Invalid", "it cannot be planned, so its copies stay as they are: "+cause.Error())
	t.recheck(10 * time.Second)
	if t.object.invalidSince.IsZero() {
		t.object.invalidSince = t.planner.Now
	}
	if previous != t.record || !equality.Semantic.DeepEqual(status, previous.Status) {
		return t.writeRecord(ctx, spec, status)
	}
	// The cause has outlasted a turn, so those who wait on the hub's object hear of it too. A Job's failure would be final.
	if kind := t.source.Type.Kind; !kind.HasStatus || kind.RunOnce || time.Since(t.object.invalidSince) < 5*time.Second {
		return nil
	}
	_, err := t.writeStatus(ctx, kinds.Fleet{Now: t.planner.Now, Failure: brief.Cut(cause.Error(), maxMessage)})
	return err
}

// stayHome clears up after an object that is not, or is no longer, sent anywhere.
func (t *turn) stayHome(ctx context.Context) error {
	if err := t.dropRecord(ctx, t.record); err != nil {
		return err
	}
	return t.tendTombstone(ctx)
}

// awaitReferences lets what a workload refers to reach the links first, so that its pods start with it.
func (t *turn) awaitReferences(references []objectRef) error {
	o := t.object
	if !slices.ContainsFunc(references, func(ref objectRef) bool { return !wire.Namespaces.Has(ref) && t.isDirty(ref) }) {
		o.waitSince = time.Time{}
		return nil
	}
	if o.waitSince.IsZero() {
		o.waitSince = t.planner.Now
	}
	if t.planner.Now.Sub(o.waitSince) > referenceWait {
		o.waitSince = time.Time{}
		return nil
	}
	return t.deferFor(10*time.Millisecond + t.planner.Now.Sub(o.waitSince)/4)
}
