package ownership

import (
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Covers reports whether fieldsV1, our Apply entry, still owns every rendered field.
// Whoever changes or removes a field takes it from its owners, so false means drift.
func Covers(fieldsV1 []byte, rendered map[string]any) bool {
	set, err := parse(fieldsV1)
	return err == nil && coversObject(Fields{below: set}, Fields{}, rendered)
}

// Intact is Covers for a caller that has all of a copy's entries. They reveal one more kind of drift:
// a schemaless map of which every field was taken, which in our entry alone looks like a map owned whole.
func Intact(entries []metav1.ManagedFieldsEntry, rendered map[string]any) bool {
	others := Of(entries, func(e metav1.ManagedFieldsEntry) bool { return theirs(e) && e.Subresource != "status" })
	return coversObject(Of(entries, ours), others, rendered)
}

func coversObject(mine, others Fields, rendered map[string]any) bool {
	for name, v := range rendered {
		switch name {
		case "apiVersion", "kind", "status":
		case "metadata":
			metadata, _ := v.(map[string]any)
			for _, part := range []string{"labels", "annotations", "finalizers"} {
				if !covers(mine.Field(name, part), others.Field(name, part), part, metadata[part]) {
					return false
				}
			}
		default:
			if !covers(mine.Field(name), others.Field(name), name, v) {
				return false
			}
		}
	}
	return true
}

func covers(mine, others Fields, name string, rendered any) bool {
	if mine.self && mine.below == nil && others.below == nil {
		return true
	}
	switch rendered := rendered.(type) {
	case nil:
		return true
	case map[string]any:
		if len(rendered) == 0 {
			// An empty selector selects everything, which is worth defending.
			return mine.Owned() || name != "selector" && !strings.HasSuffix(name, "Selector")
		}
		for field, v := range rendered {
			if !covers(mine.Field(field), others.Field(field), field, v) {
				return false
			}
		}
		return true
	case []any:
		if mine.self && mine.below == nil {
			return true
		}
		for _, item := range rendered {
			if own := mine.Item(item); !own.Owned() || !covers(own, others.Item(item), "", item) {
				return false
			}
		}
		return true
	}
	return mine.Owned()
}

// Dropped returns the sorted paths of the non-zero rendered fields that stored, the member's reply, lacks.
// An API server discards in silence a field whose feature gate is off.
func Dropped(rendered, stored map[string]any) []string {
	var paths []string
	for name, v := range rendered {
		// A Secret's stringData is never stored under that name.
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status", "stringData"}, name) {
			paths = append(paths, dropped(name, v, stored[name])...)
		}
	}
	slices.Sort(paths)
	return paths
}

func dropped(path string, rendered, stored any) []string {
	if stored == nil {
		// Unlike other booleans, hostUsers asks for its feature by being false.
		if !zero(rendered) || rendered == false && strings.HasSuffix(path, "spec.hostUsers") {
			return []string{path}
		}
		return nil
	}
	var paths []string
	switch rendered := rendered.(type) {
	case map[string]any:
		stored, ok := stored.(map[string]any)
		if !ok {
			return nil
		}
		for name, v := range rendered {
			if stored[name] == nil || composite(v) {
				paths = append(paths, dropped(path+"."+name, v, stored[name])...)
			}
		}
	case []any:
		stored, _ := stored.([]any)
		for i, item := range rendered {
			if item, ok := item.(map[string]any); ok {
				paths = append(paths, droppedFromItem(fmt.Sprintf("%s[%d]", path, i), item, stored)...)
			}
		}
	}
	return paths
}

// droppedFromItem compares item with its likeliest counterpart, since webhooks add to lists and reorder them.
func droppedFromItem(path string, item map[string]any, stored []any) []string {
	name, _ := item["name"].(string)
	var fewest []string
	for _, other := range stored {
		other, _ := other.(map[string]any)
		if otherName, _ := other["name"].(string); otherName != name {
			continue
		}
		paths := dropped(path, item, other)
		if len(paths) == 0 {
			return nil
		}
		if fewest == nil || len(paths) < len(fewest) {
			fewest = paths
		}
	}
	return fewest
}

func composite(v any) bool {
	switch v.(type) {
	case map[string]any, []any:
		return true
	}
	return false
}

func zero(v any) bool {
	switch v := v.(type) {
	case map[string]any:
		for _, field := range v {
			if !zero(field) {
				return false
			}
		}
		return true
	case []any:
		return len(v) == 0
	}
	return v == nil || v == "" || v == false || v == int64(0) || v == float64(0)
}
