package preview

import (
	"strings"

	"github.com/aymanbagabas/go-udiff"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// maxDiff bounds the text for one change.
const maxDiff = 256 << 10

// shown returns what a diff may show of two versions of a copy. before is nil for a creation.
func shown(before, after map[string]any) (_, _ map[string]any) {
	before, after = withoutBookkeeping(before), withoutBookkeeping(after)
	if after["kind"] == "Secret" && after["apiVersion"] == "v1" {
		mask(before, after)
	}
	return before, after
}

// unified returns the difference between what shown has returned, as YAML.
func unified(before, after map[string]any) string {
	_, hunks, _ := strings.Cut(udiff.Unified("before", "after", asYAML(before), asYAML(after)), "+++ after\n")
	if len(hunks) > maxDiff {
		hunks = hunks[:strings.LastIndex(hunks[:maxDiff], "\n")+1] + "@@ the rest is left out @@\n"
	}
	return hunks
}

func asYAML(object map[string]any) string {
	if object == nil {
		return ""
	}
	text, _ := yaml.Marshal(object) // it came from JSON
	return string(text)
}

func withoutBookkeeping(object map[string]any) map[string]any {
	if object == nil {
		return nil
	}
	object = runtime.DeepCopyJSON(object)
	delete(object, "status")
	metadata, _ := object["metadata"].(map[string]any)
	for _, field := range []string{"managedFields", "resourceVersion", "generation", "uid", "creationTimestamp"} {
		delete(metadata, field)
	}
	for field, keys := range map[string][]string{
		"labels":      {v1alpha1.LabelFederation},
		"annotations": {v1alpha1.AnnotationHash, corev1.LastAppliedConfigAnnotation, "deployment.kubernetes.io/revision", "deprecated.daemonset.template.generation"},
	} {
		values, _ := metadata[field].(map[string]any)
		for _, key := range keys {
			delete(values, key)
		}
		if len(values) == 0 {
			delete(metadata, field)
		}
	}
	return object
}

// mask hides a Secret's values, and leaves visible which of them change.
func mask(before, after map[string]any) {
	for _, field := range []string{"data", "stringData"} {
		was, _, _ := unstructured.NestedFieldNoCopy(before, field)
		old, _ := was.(map[string]any)
		next, isMap := after[field].(map[string]any)
		if !isMap {
			delete(after, field)
		}
		changed := map[string]bool{}
		for key, value := range old {
			text, _ := value.(string)
			now, kept := next[key].(string)
			old[key] = "***"
			if changed[key] = kept && now != text; changed[key] {
				old[key] = "*** (before)"
			}
		}
		for key := range next {
			if next[key] = "***"; changed[key] {
				next[key] = "*** (after)"
			}
		}
	}
}

func changedLines(diff string) string {
	var changed strings.Builder
	for line := range strings.Lines(diff) {
		if line[0] == '+' || line[0] == '-' {
			changed.WriteString(line)
		}
	}
	return changed.String()
}
