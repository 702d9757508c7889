package engine

import (
	"slices"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// scalers maps each workload to the autoscalers that name it. Its slices are replaced, never changed.
type scalers struct {
	mu       sync.RWMutex
	byTarget map[objectRef][]objectRef
}

func (s *scalers) of(target objectRef) []objectRef {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return s.byTarget[target]
}

func (s *scalers) move(scaler objectRef, from, to *plan.Scales) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.byTarget == nil {
		s.byTarget = map[objectRef][]objectRef{}
	}
	if from != nil {
		s.byTarget[from.Target] = slices.DeleteFunc(slices.Clone(s.byTarget[from.Target]), func(ref objectRef) bool { return ref == scaler })
		if len(s.byTarget[from.Target]) == 0 {
			delete(s.byTarget, from.Target)
		}
	}
	if to != nil && !wire.Autoscalers.Has(to.Target) {
		s.byTarget[to.Target] = append(slices.Clone(s.byTarget[to.Target]), scaler)
	}
}

// Autoscalers returns the hub's autoscalers that name a workload.
func (e *Engine) Autoscalers(target objectRef) (sources []*plan.Source) {
	for _, ref := range e.scalers.of(target) {
		if s := e.Source(ref); s != nil {
			sources = append(sources, s)
		}
	}
	return sources
}

// autoscalerChanged indexes an autoscaler, and has its workload planned again.
func (e *Engine) autoscalerChanged(ref objectRef, before, after *plan.Source) {
	if !wire.Autoscalers.Has(ref) {
		return
	}
	e.scalers.move(ref, before.Scales(), after.Scales())
	e.touchScaled(before)
	e.touchScaled(after)
}

func (e *Engine) touchScaled(autoscaler *plan.Source) {
	if scales := autoscaler.Scales(); scales != nil && e.Source(scales.Target) != nil {
		e.touch(scales.Target, queue.Fresh)
	}
}

// sharesChanged lets a workload follow its autoscaler's record.
func (e *Engine) sharesChanged(ref objectRef, was, is *v1alpha1.DistributionSpec) {
	if wire.Autoscalers.Has(ref) && !equality.Semantic.DeepEqual(was, is) {
		e.touchScaled(e.Source(ref))
	}
}

// wakeAutoscalers follows each turn of a workload, since shares rest on its placement, its record and its reports.
func (e *Engine) wakeAutoscalers(workload objectRef) {
	for _, ref := range e.scalers.of(workload) {
		e.queue.AddAfter(ref, reportDelay)
	}
}

// observeScaling adds, for an autoscaler, what the members say of it and of its workload.
func (t *turn) observeScaling(observed map[string]placement.Observed, previous *v1alpha1.Distribution) {
	scales := t.source.Scales()
	if scales == nil {
		return
	}
	for member := range t.planner.Clusters {
		pods, own := t.report(member, scales.Target).Seen, t.report(member, t.ref)
		if pods == nil || own.Seen == nil && own.State == "" && record.Lists(&previous.Spec, member) {
			continue
		}
		running := ptr.Deref(pods.Replicas, 0)
		scaling := placement.Scaling{Max: running, Replicas: running, Ready: pods.ReadyReplicas}
		if own.Seen != nil {
			scaling.Max = max(running, ptr.Deref(own.Seen.Replicas, 0))
			scaling.Starved, scaling.Undecided = own.Seen.AtMax, own.Seen.Undecided
			scaling.Replicas = min(max(running, own.Seen.DesiredReplicas), scaling.Max)
		}
		observed[member] = placement.Observed{ReadyReplicas: pods.ReadyReplicas, Scaling: &scaling}
	}
}
