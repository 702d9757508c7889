package engine

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// This file lets others in the process read what the engine knows. Nothing in it changes the engine.

var current atomic.Pointer[Engine]

// Current returns the engine that runs in this process, or nil.
func Current() *Engine { return current.Load() }

// catchUpWait is how long AwaitCurrent waits for a watch.
const catchUpWait = time.Second

// AwaitCurrent returns nil once the engine has seen all that hub had stored before the call.
func (e *Engine) AwaitCurrent(ctx context.Context, hub kube.API) error {
	if e.running() == nil {
		return kube.ErrNotSynced
	}
	e.freshness.mu.Lock()
	inputs := slices.Clone(e.freshness.inputs)
	e.freshness.mu.Unlock()
	if err := awaitInputs(ctx, hub, append(inputs, inputOf(&e.records), inputOf(&e.clusterRecords))); err != nil {
		return err
	}
	// The kinds follow from the CRDs, so they come second.
	inputs = nil
	e.mu.RLock()
	for _, k := range e.kinds {
		inputs = append(inputs, inputOf(&k.Cache))
	}
	e.mu.RUnlock()
	return awaitInputs(ctx, hub, inputs)
}

func awaitInputs(ctx context.Context, hub kube.API, inputs []*input) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for _, in := range inputs {
		group.Go(func() error {
			list, version, err := hub.List(ctx, in.query)
			if err == nil {
				err = wait.PollUntilContextTimeout(ctx, 5*time.Millisecond, catchUpWait, true, func(context.Context) (bool, error) {
					return in.cache.Reflects(list, version), in.cache.Err()
				})
			}
			if err != nil {
				return fmt.Errorf("following %s: %w", in.query.Resource.Resource, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Snapshot returns what a step for the object would go by, apart from what the engine's workers have found out for it.
func (e *Engine) Snapshot(ref objectRef) *plan.Snapshot {
	s := plan.Gather(e.currentWorld(), e, ref, e.Runner.Now())
	e.mu.RLock()
	defer e.mu.RUnlock()
	if o := e.objects[ref.Namespace][ref]; o != nil {
		s.Memo = o.memo
	}
	return s
}

// Record returns the record or tombstone that o is the metadata of, or nil if the engine does not have that very version.
func (e *Engine) Record(o *kube.Object) *v1alpha1.Distribution {
	if r := e.recordsIn(o.Namespace).Get(o.Namespace, o.Name); r != nil && r.UID == o.UID && r.ResourceVersion == o.ResourceVersion {
		return r
	}
	return nil
}

// Holds reports whether an open watch of the member shows it to have that copy or, with nil, the one that it was last asked for.
func (e *Engine) Holds(member string, ref objectRef, c *plan.Copy) bool {
	m := e.member(member)
	return m != nil && m.syncer.Holds(ref, c)
}

// CaughtUp reports whether the member's results say all that its watches have shown.
func (e *Engine) CaughtUp(member string) bool {
	m := e.member(member)
	return m != nil && m.syncer.CaughtUp()
}
