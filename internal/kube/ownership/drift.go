package ownership

import (
	"bytes"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// Applied returns Flotilla's entry, for Covers, or "" if there is none.
//
// It leaves out a schemaless map of which another manager has taken every field,
// since in the entry alone that looks like a map that is owned whole.
func Applied(entries []metav1.ManagedFieldsEntry) string {
	i := slices.IndexFunc(entries, Ours)
	if i < 0 || entries[i].FieldsV1 == nil {
		return ""
	}
	applied := entries[i].FieldsV1.GetRawString()
	others := Of(entries, func(e metav1.ManagedFieldsEntry) bool { return theirs(e) && e.Subresource == "" })
	if !others.Owned() {
		return applied
	}
	mine, hollow := Of(entries, Ours).below, fieldpath.NewSet()
	if mine == nil {
		return applied
	}
	mine.Leaves().Iterate(func(path fieldpath.Path) {
		at := others
		for _, element := range path {
			at = at.child(element)
		}
		if at.below != nil && path[len(path)-1].FieldName != nil {
			hollow.Insert(path.Copy())
		}
	})
	if hollow.Empty() {
		return applied
	}
	raw, err := mine.Difference(hollow).ToJSON()
	if err != nil {
		return applied
	}
	return string(raw)
}

// Covers reports whether fieldsV1, our Apply entry, still owns every rendered field.
// Whoever changes or removes a field takes it from its owners, so false means drift.
func Covers(fieldsV1 []byte, rendered map[string]any) bool {
	set, err := parse(fieldsV1)
	if err != nil {
		return false
	}
	mine := Fields{below: set}
	for name, v := range rendered {
		switch name {
		case "apiVersion", "kind", "status":
		case "metadata":
			metadata, _ := v.(map[string]any)
			for _, part := range []string{"labels", "annotations", "finalizers"} {
				if !covers(mine.Field(name, part), part, metadata[part]) {
					return false
				}
			}
		default:
			if !covers(mine.Field(name), name, v) {
				return false
			}
		}
	}
	return true
}

func covers(mine Fields, name string, rendered any) bool {
	if mine.self && mine.below == nil {
		return true
	}
	switch rendered := rendered.(type) {
	case nil:
		return true
	case map[string]any:
		if len(rendered) == 0 {
			// An empty selector selects everything, which is worth defending.
			return mine.Owned() || name != "podSelector" && name != "namespaceSelector"
		}
		for field, v := range rendered {
			if !covers(mine.Field(field), field, v) {
				return false
			}
		}
		return true
	case []any:
		for i, item := range rendered {
			own := mine.Item(item)
			// Items that share a key are owned together, by the fields of the last.
			repeats := func(later any) bool { return mine.Item(later) == own }
			if !own.Owned() || !covers(own, "", item) && !slices.ContainsFunc(rendered[i+1:], repeats) {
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
	path := make([]byte, 0, 256)
	for name, v := range rendered {
		// A Secret's stringData is never stored under that name.
		if !slices.Contains([]string{"apiVersion", "kind", "metadata", "status", "stringData"}, name) {
			paths = append(paths, dropped(append(path, name...), v, stored[name])...)
		}
	}
	slices.Sort(paths)
	return paths
}

func dropped(path []byte, rendered, stored any) []string {
	if stored == nil {
		// Unlike other booleans, hostUsers asks for its feature by being false.
		if !zero(rendered) || rendered == false && bytes.HasSuffix(path, []byte("spec.hostUsers")) {
			return []string{string(path)}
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
				paths = append(paths, dropped(append(append(path, '.'), name...), v, stored[name])...)
			}
		}
	case []any:
		stored, _ := stored.([]any)
		for i, item := range rendered {
			if item, ok := item.(map[string]any); ok {
				paths = append(paths, droppedFromItem(fmt.Appendf(path, "[%d]", i), item, stored)...)
			}
		}
	}
	return paths
}

// droppedFromItem compares item with its likeliest counterpart, since webhooks add to lists and reorder them.
func droppedFromItem(path []byte, item map[string]any, stored []any) []string {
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
