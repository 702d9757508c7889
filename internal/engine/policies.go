package engine

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// settleTime lets policies that are deleted together take effect together.
const settleTime = 2 * time.Second

// policyKey is a policy's namespace and its Kind/name.
type policyKey struct{ namespace, ref string }

// storedPolicy is a placement or an override, as the hub stores it.
type storedPolicy struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage       `json:"spec"`
	Status            v1alpha1.PolicyStatus `json:"status"`

	key       policyKey
	placement *policy.Placement
	override  *policy.Override
	matches   func(policy.Subject) bool
	err       error
}

func decodePolicy(r wire.Resource, o *wire.Object) (*storedPolicy, error) {
	p, err := decodeLean[storedPolicy](o)
	if err != nil {
		return nil, err
	}
	p.key = policyKey{o.Namespace, r.Kind + "/" + o.Name}
	if p.placement, p.override, err = plan.Compile(r, o); err != nil {
		return nil, err
	}
	if p.placement != nil {
		p.matches, p.err = p.placement.Matches, p.placement.Err
	} else {
		p.matches, p.err = p.override.Matches, p.override.Err
	}
	return p, nil
}

// settling holds the policies that have just been deleted.
type settling struct {
	policies sets.Set[policyKey]
	until    time.Time
}

func (e *Engine) policyChanged(name types.NamespacedName, before, after *storedPolicy) {
	if before != nil && after != nil && before.UID == after.UID && before.Generation == after.Generation {
		return
	}
	if after == nil {
		e.mu.Lock()
		if time.Now().After(e.settling.until) {
			e.settling.policies = sets.New[policyKey]()
		}
		e.settling.policies.Insert(before.key)
		e.settling.until = time.Now().Add(settleTime)
		e.mu.Unlock()
	}
	e.worldChanged()
	e.touchMatching(name.Namespace, func(s *plan.Source) bool {
		return before != nil && before.matches(s.Subject()) || after != nil && after.matches(s.Subject())
	})
}

// unsettled returns how long an object must wait because a policy that decided it has just been deleted.
func (e *Engine) unsettled(spec *v1alpha1.DistributionSpec) time.Duration {
	e.mu.RLock()
	defer e.mu.RUnlock()
	if left := time.Until(e.settling.until); left > 0 && e.settling.policies.HasAny(policiesOf(spec)...) {
		return left
	}
	return 0
}

func policiesOf(spec *v1alpha1.DistributionSpec) []policyKey {
	var keys []policyKey
	for _, ref := range append([]string{spec.Placement, spec.BoundBy}, spec.Overrides...) {
		if strings.HasPrefix(ref, "Cluster") {
			keys = append(keys, policyKey{"", ref})
		} else if ref != "" {
			keys = append(keys, policyKey{spec.Object.Namespace, ref})
		}
	}
	return keys
}

// policiesWith returns the policies whose text has any of words in it.
func (e *Engine) policiesWith(words []string) sets.Set[policyKey] {
	keys := sets.New[policyKey]()
	for _, mirror := range e.policies {
		for _, p := range mirror.All() {
			if containsAny(string(p.Spec), words) {
				keys.Insert(p.key)
			}
		}
	}
	return keys
}

func containsAny(text string, words []string) bool {
	return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(text, word) })
}

// countMatches notes which policies match the object; placed is nil if none can.
func (t *turn) countMatches(placed *plan.Placed) {
	var matched, used []policyKey
	if placed != nil && placed.Home == "" {
		used = policiesOf(&placed.Spec)
		for _, p := range t.planner.Placements(t.ref.Namespace) {
			if p.Matches(t.source.Subject()) {
				matched = append(matched, policyKey{p.Namespace, p.Ref()})
			}
		}
		for _, o := range placed.Overrides {
			matched = append(matched, policyKey{o.Namespace, o.Ref()})
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, key := range t.object.matched {
		if t.matches[key]--; t.matches[key] == 0 {
			delete(t.matches, key)
		}
	}
	for _, key := range matched {
		t.matches[key]++
	}
	t.object.matched, t.object.policies = matched, used
}

// publishPolicies writes each policy's status, once the counts are complete.
func (e *Engine) publishPolicies(ctx context.Context) {
	for _, mirror := range e.policies {
		for _, p := range mirror.All() {
			e.mu.RLock()
			matched, busy := e.matches[p.key], len(e.dirty) > 0
			e.mu.RUnlock()
			if busy {
				return
			}
			status := policyStatus(p, matched)
			if equality.Semantic.DeepEqual(status, p.Status) {
				continue
			}
			patch := map[string]any{"metadata": map[string]any{"resourceVersion": p.ResourceVersion}, "status": status}
			reply, err := e.hub.Patch(ctx, mirror.Query.Resource, p.Namespace, p.Name, types.MergePatchType, patch, "status")
			if err == nil {
				mirror.Note(reply)
			} else if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
				err = nil
			}
			e.problem("writing the status of policies", err)
		}
	}
}

func policyStatus(p *storedPolicy, matched int32) v1alpha1.PolicyStatus {
	ready := metav1.Condition{Type: v1alpha1.ConditionReady, ObservedGeneration: p.Generation,
		Status: metav1.ConditionTrue, Reason: "Matched", Message: fmt.Sprintf("objects matched: %d", matched)}
	if p.err != nil {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "Invalid", p.err.Error()
	} else if matched == 0 {
		ready.Status, ready.Reason, ready.Message = metav1.ConditionFalse, "NoMatch", "it matches nothing that is sent to members; check spec.resources"
	}
	status := v1alpha1.PolicyStatus{Conditions: slices.Clone(p.Status.Conditions), Matched: matched}
	meta.SetStatusCondition(&status.Conditions, ready)
	return status
}
