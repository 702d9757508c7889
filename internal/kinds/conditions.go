package kinds

import "time"

// condition is a condition of a hub object, before it has its timestamps.
type condition struct {
	kind            string
	holds           bool
	reason, message string
	// stamp names the kind's second timestamp, which is stored as null if left out.
	stamp string
}

// conditions returns the condition by which kstatus reads any kind as unready: Reconciling or Stalled.
func (v verdict) conditions(stamp string) []condition {
	switch v.health {
	case Progressing:
		return []condition{{"Reconciling", true, v.reason, v.message, stamp}}
	case Failed:
		return []condition{{"Stalled", true, v.reason, v.message, stamp}}
	}
	return nil
}

// setConditions puts conditions into status, with the timestamps that they have in the present status.
func setConditions(status, present map[string]any, conditions []condition, now time.Time) {
	var list []any
	for _, c := range conditions {
		list = append(list, c.render(present, now))
	}
	if list != nil {
		status["conditions"] = list
	}
}

func (c condition) render(present map[string]any, now time.Time) map[string]any {
	result := map[string]any{"type": c.kind, "status": "False", "reason": c.reason, "message": c.message}
	if c.holds {
		result["status"] = "True"
	}
	result["lastTransitionTime"] = transitionTime(result, present, now)
	if c.stamp != "" {
		result[c.stamp] = result["lastTransitionTime"]
	}
	return result
}

func transitionTime(c, present map[string]any, now time.Time) string {
	before := conditionOf(present, text(c, "type"))
	if since := text(before, "lastTransitionTime"); since != "" && text(before, "status") == text(c, "status") {
		return since
	}
	return now.UTC().Format(time.RFC3339)
}
