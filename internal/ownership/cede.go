package ownership

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Taken reports whether another manager owns the field at path, and Flotilla does not.
func Taken(entries []metav1.ManagedFieldsEntry, path ...string) bool {
	return Of(entries, theirs).Field(path...).Owned() && !Of(entries, Ours).Field(path...).Owned()
}

// eachItem, in a path, stands for every item of a list.
const eachItem = "*"

var caBundles = map[schema.GroupKind][]string{
	{Group: "admissionregistration.k8s.io", Kind: "ValidatingWebhookConfiguration"}: {"webhooks", eachItem, "clientConfig", "caBundle"},
	{Group: "admissionregistration.k8s.io", Kind: "MutatingWebhookConfiguration"}:   {"webhooks", eachItem, "clientConfig", "caBundle"},
	{Group: "apiregistration.k8s.io", Kind: "APIService"}:                           {"spec", "caBundle"},
	{Group: "apiextensions.k8s.io", Kind: "CustomResourceDefinition"}:               {"spec", "conversion", "webhook", "clientConfig", "caBundle"},
}

// Cede returns rendered without each caBundle that another manager has taken. It does not change rendered.
func Cede(kind schema.GroupKind, rendered map[string]any, entries []metav1.ManagedFieldsEntry) map[string]any {
	path, ok := caBundles[kind]
	if !ok {
		return rendered
	}
	others := Of(entries, theirs)
	if !others.Field(path[0]).Owned() {
		return rendered
	}
	return cede(rendered, path, Of(entries, Ours), others).(map[string]any)
}

func cede(v any, path []string, mine, others Fields) any {
	if !others.Owned() {
		return v
	}
	switch v := v.(type) {
	case []any:
		items := slices.Clone(v)
		for i, item := range items {
			items[i] = cede(item, path[1:], mine.Item(item), others.Item(item))
		}
		return items
	case map[string]any:
		name := path[0]
		if _, found := v[name]; !found {
			return v
		}
		fields := maps.Clone(v)
		if len(path) > 1 {
			fields[name] = cede(v[name], path[1:], mine.Field(name), others.Field(name))
		} else if others.Field(name).Owned() && !mine.Field(name).Owned() {
			delete(fields, name)
		}
		return fields
	}
	return v
}
