package written

import (
	"reflect"
	"slices"
)

// dropRepeats merges the items of a pod spec that share a list key. A create lets them pass, and an apply does not.
// Two names for one port cannot be merged; they stay, and the member's refusal is reported.
func dropRepeats(pod map[string]any) {
	for _, container := range slices.Concat(mapsIn(pod["initContainers"]), mapsIn(pod["containers"])) {
		keepLast(container, "env", func(a, b map[string]any) bool { return a["name"] == b["name"] })
		keepLast(container, "ports", func(a, b map[string]any) bool { return reflect.DeepEqual(a, b) })
	}
	filter(pod, "imagePullSecrets", func(_ int, secret map[string]any) bool { return secret["name"] != nil })
	keepLast(pod, "imagePullSecrets", func(a, b map[string]any) bool { return a["name"] == b["name"] })

	first := map[any]map[string]any{}
	filter(pod, "hostAliases", func(_ int, alias map[string]any) bool {
		earlier, repeated := first[alias["ip"]]
		if !repeated {
			first[alias["ip"]] = alias
			return true
		}
		names, _ := earlier["hostnames"].([]any)
		more, _ := alias["hostnames"].([]any)
		earlier["hostnames"] = append(names, more...)
		return false
	})
}

func keepLast(obj map[string]any, name string, same func(a, b map[string]any) bool) {
	items := mapsIn(obj[name])
	filter(obj, name, func(i int, item map[string]any) bool {
		return !slices.ContainsFunc(items[i+1:], func(later map[string]any) bool { return same(item, later) })
	})
}
