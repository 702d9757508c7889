package kinds

import "maps"

// ClaimStrategy returns obj with an empty rollingUpdate where the member would default one. It does not change obj.
// An apply clears only what it once owned, and a member refuses a later Recreate or OnDelete beside a leftover rollingUpdate.
func (k Kind) ClaimStrategy(obj map[string]any) map[string]any {
	if k.strategyField == "" {
		return obj
	}
	spec := at[map[string]any](obj, "spec")
	strategy := at[map[string]any](spec, k.strategyField)
	// A StatefulSet that names its type gets no default.
	defaulted := strategy["type"] == nil || strategy["type"] == "RollingUpdate" && obj["kind"] == "Deployment"
	if spec == nil || !defaulted || strategy["rollingUpdate"] != nil {
		return obj
	}
	claimed := map[string]any{}
	maps.Copy(claimed, strategy)
	claimed["rollingUpdate"] = map[string]any{}
	obj, spec = maps.Clone(obj), maps.Clone(spec)
	obj["spec"], spec[k.strategyField] = spec, claimed
	return obj
}
