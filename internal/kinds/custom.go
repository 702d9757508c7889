package kinds

import (
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-k8s/flotilla/internal/brief"
)

// Of a custom resource's status that is larger than maxCarried, only the first conditions are kept.
const (
	maxCarried    = 8 << 10
	maxConditions = 16
)

// observeCustom goes by the conventions that kstatus does: observedGeneration, Stalled, Reconciling and Ready.
func observeCustom(k Kind, obj map[string]any, o *Observation) {
	status := statusOf(obj)
	behind := func(part map[string]any) bool {
		observed, ok := part["observedGeneration"].(int64)
		return ok && observed < at[int64](obj, "metadata", "generation")
	}
	ready, stalled, reconciling := conditionOf(status, "Ready"), conditionOf(status, "Stalled"), conditionOf(status, "Reconciling")
	switch {
	case behind(status) || behind(ready):
		o.waiting(notObserved)
	case isTrue(stalled):
		o.fail(why(stalled))
	case isTrue(reconciling):
		o.waiting("%s", why(reconciling))
	case ready != nil && !isTrue(ready):
		o.waiting("%s", why(ready))
	}

	if k.statusReplicasPath != nil {
		o.CurrentReplicas = count(obj, k.statusReplicasPath...)
		if o.Health == Healthy {
			o.ReadyReplicas = o.CurrentReplicas
		}
		o.ReadyReplicas = countOr(o.ReadyReplicas, status, "readyReplicas")
	}

	if o.carry(status, slices.Collect(maps.Keys(status))...); len(o.carried) > maxCarried {
		o.carried = ""
		o.carry(abridge(status), "observedGeneration", "conditions")
	}
}

func abridge(status map[string]any) map[string]any {
	result := map[string]any{"observedGeneration": status["observedGeneration"]}
	conditions := items(status, "conditions")
	var kept []any
	for _, c := range conditions[:min(len(conditions), maxConditions)] {
		short := map[string]any{}
		for _, name := range []string{"type", "status", "reason", "message", "lastTransitionTime"} {
			if s, ok := c[name].(string); ok {
				short[name] = brief.Cut(s, maxMessage)
			}
		}
		kept = append(kept, short)
	}
	if kept != nil {
		result["conditions"] = kept
	}
	return result
}

// rollupCustom starts from one member's status, since that is known to fit the schema: the first that is not ready,
// or else the first. A condition holds on the hub only if all members agree on it.
func rollupCustom(k Kind, hub *unstructured.Unstructured, f Fleet) map[string]any {
	v, before := f.judge(), statusOf(hub.Object)
	own := make([]map[string]any, len(f.Members))
	model := -1
	for i, m := range f.Members {
		own[i] = carriedBy[map[string]any](m)
		if own[i] != nil && (model < 0 || f.Members[model].ready() && !m.ready()) {
			model = i
		}
	}
	status := map[string]any{}
	if model >= 0 {
		status = runtime.DeepCopyJSON(own[model])
	}
	setObservedGenerations(status, hub.GetGeneration())

	var conditions []any
	verdicts := v.conditions("")
	if !v.ready() {
		verdicts = append(verdicts, condition{kind: "Ready", reason: v.reason, message: v.message})
	}
	for _, c := range verdicts {
		if c.kind == "Reconciling" {
			// Ready says as much, and is the type that a schema is likeliest to allow.
			continue
		}
		merged := map[string]any{}
		maps.Copy(merged, conditionOf(status, c.kind))
		maps.Copy(merged, c.render(before, f.Now))
		conditions = append(conditions, merged)
	}
	for _, c := range items(status, "conditions") {
		if !v.ready() && slices.Contains([]string{"Ready", "Reconciling", "Stalled"}, text(c, "type")) {
			continue
		}
		for i, m := range f.Members {
			if !m.Current || m.Problem != "" || text(conditionOf(own[i], text(c, "type")), "status") != text(c, "status") {
				c["status"] = "Unknown"
				if c["message"] != nil {
					c["message"] = "Not known to be so in " + m.Name + "."
				}
				break
			}
		}
		if c["lastTransitionTime"] != nil {
			c["lastTransitionTime"] = transitionTime(c, before, f.Now)
		}
		conditions = append(conditions, c)
	}
	if conditions != nil {
		status["conditions"] = conditions
	}

	if path := k.statusReplicasPath; len(path) > 1 && k.ReplicasPath != nil && at[any](status, path[1:]...) != nil {
		p := f.scale(count(hub.Object, k.ReplicasPath...))
		// The field is there, so the way to it is too.
		_ = unstructured.SetNestedField(status, int64(p.total), path[1:]...)
		if _, ok := status["readyReplicas"].(int64); ok {
			status["readyReplicas"] = int64(p.ready)
		}
	}
	if len(status) == 0 && before == nil {
		return nil
	}
	return status
}

// setObservedGenerations replaces a member's generations, which mean nothing on the hub, at any depth.
func setObservedGenerations(v any, generation int64) {
	switch v := v.(type) {
	case map[string]any:
		if _, ok := v["observedGeneration"].(int64); ok {
			v["observedGeneration"] = generation
		}
		for _, field := range v {
			setObservedGenerations(field, generation)
		}
	case []any:
		for _, item := range v {
			setObservedGenerations(item, generation)
		}
	}
}
