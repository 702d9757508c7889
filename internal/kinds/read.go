package kinds

import (
	"math"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
)

// These read fields in place. A field that is missing, or of another type, reads as zero.

func at[T any](obj map[string]any, path ...string) T {
	v, _, _ := unstructured.NestedFieldNoCopy(obj, path...)
	result, _ := v.(T)
	return result
}

func text(obj map[string]any, path ...string) string { return at[string](obj, path...) }

func count(obj map[string]any, path ...string) int32 { return countOr(0, obj, path...) }

func countOr(fallback int32, obj map[string]any, path ...string) int32 {
	switch n := at[any](obj, path...).(type) {
	case int64:
		return clamp(n)
	case float64:
		return clamp(int64(n))
	}
	return fallback
}

func clamp(n int64) int32 { return int32(min(max(n, 0), math.MaxInt32)) }

func items(obj map[string]any, path ...string) []map[string]any {
	var result []map[string]any
	for _, item := range at[[]any](obj, path...) {
		if fields, ok := item.(map[string]any); ok {
			result = append(result, fields)
		}
	}
	return result
}

// conditionOf returns the condition of that type in a status, or nil.
func conditionOf(status map[string]any, conditionType string) map[string]any {
	for _, c := range at[[]any](status, "conditions") {
		if c, _ := c.(map[string]any); c["type"] == conditionType {
			return c
		}
	}
	return nil
}

func statusOf(obj map[string]any) map[string]any { return at[map[string]any](obj, "status") }

func isTrue(condition map[string]any) bool { return condition["status"] == "True" }

// why returns the best explanation that a condition offers.
func why(condition map[string]any) string {
	if message := text(condition, "message"); message != "" {
		return message
	}
	if reason := text(condition, "reason"); reason != "" {
		return reason
	}
	return text(condition, "type") + " is " + text(condition, "status")
}
