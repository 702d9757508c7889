package plan_test

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

const perMemberLabel = `{kind: Override, metadata: {name: o, namespace: default}, spec: {rules: [{patch: {metadata: {labels: {in: "${cluster.name}"}}}}]}}`

func TestCopiesAreRenderedAgainOnlyIfTheyMayDiffer(t *testing.T) {
	for next, again := range map[string]bool{
		`metadata: {name: w}, spec: {size: 1}, status: {ready: true}`:                                 false,
		`metadata: {name: w, finalizers: [example.com/f]}, spec: {size: 1}`:                           false,
		`metadata: {name: w}, spec: {size: 2}`:                                                        true,
		`metadata: {name: w, labels: {a: b}}, spec: {size: 1}`:                                        true,
		`metadata: {name: w, annotations: {` + v1alpha1.AnnotationCede + `: /spec}}, spec: {size: 1}`: true,
	} {
		h := newHub(t, `{kind: Widget, metadata: {name: w}, spec: {size: 1}}`, perMemberLabel)
		first := plan.Step(h.snapshot("Widget/w"))
		h.put(`{kind: Widget, ` + next + `}`)
		s := h.snapshot("Widget/w")
		s.Memo = first.Memo
		was, is := first.Targets[1].Desired, plan.Step(s).Targets[1].Desired
		if was.Copy != is.Copy != again || was.Hash != is.Hash != again {
			t.Errorf("%s: %s (%p) is followed by %s (%p)", next, was.Hash, was.Copy, is.Hash, is.Copy)
		}
	}
}

func TestMembersShareWhatTheirCopiesHaveInCommon(t *testing.T) {
	targets := plan.Step(newHub(t, `{kind: Widget, metadata: {name: w}}`, perMemberLabel).snapshot("Widget/w")).Targets
	a, b := targets[0].Desired, targets[2].Desired
	if a.Hash == b.Hash || a.Terms != b.Terms || a.Copy.Handling != b.Copy.Handling {
		t.Errorf("got %+v and %+v", a, b)
	}
}

// The hashes on copies were made from encoding/json's text, so any other would rewrite them.
func TestACopyIsEncodedAsTheStandardLibraryDoes(t *testing.T) {
	h := newHub(t, `{kind: Widget, metadata: {name: w}, spec: {
		"é": 1, "Z": 2, "\U0001F600": 3, "\uFFFD": 4, "a<": [], empty: {}, none: null,
		text: "<>&'\"\\/\b\f\n\r\t\x00\x1f\x7f\u0085\u2028\u2029\U0001F600",
		numbers: [0.1, -0.5, 1.0e+21, 1.0e+20, 1.0e-6, 1.0e-7, 9007199254740993]}}`)
	got := strings.Join(plan.Step(h.snapshot("Widget/w")).Targets[0].Desired.Copy.JSON[:], "")
	object, _ := kube.DecodeMap([]byte(got))
	if want, err := json.Marshal(object); got != string(want) || !strings.Contains(got, "1e-7") {
		t.Errorf("got  %s\nwant %s (%v)", got, want, err)
	}
}
