package kinds

import "testing"

func TestAnAutoscalersVerdictIsAboutItsPresentMaximum(t *testing.T) {
	status := func(desired int64, limited, reason string) map[string]any {
		return map[string]any{"desiredReplicas": desired,
			"conditions": []any{map[string]any{"type": "ScalingLimited", "status": limited, "reason": reason}}}
	}
	for name, c := range map[string]struct {
		status           map[string]any
		atMax, undecided bool
	}{
		"new":                    {nil, false, true},
		"content":                {status(2, "False", "DesiredWithinRange"), false, false},
		"at its minimum":         {status(1, "True", "TooFewReplicas"), false, false},
		"starved":                {status(5, "True", "TooManyReplicas"), true, false},
		"starved before a raise": {status(3, "True", "TooManyReplicas"), false, true},
	} {
		var o Observation
		observeAutoscaler(Kind{}, map[string]any{"spec": map[string]any{"maxReplicas": int64(5)}, "status": c.status}, &o)
		if o.AtMax != c.atMax || o.Undecided != c.undecided {
			t.Errorf("%s: AtMax is %v and Undecided %v", name, o.AtMax, o.Undecided)
		}
	}
}
