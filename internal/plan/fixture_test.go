package plan_test

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi/settings"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/policy"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/plan/revision"
)

var now = time.Date(2030, 1, 1, 0, 0, 0, 0, time.UTC)

// hub is a plan.Reader made from YAML. It has the members m1, m2 and m3, and the Namespace default.
type hub struct {
	t          *testing.T
	settings   settings.Settings
	clusters   map[string]*v1alpha1.Cluster
	members    map[string]plan.Member
	placements []*policy.Placement
	overrides  []*policy.Override
	objects    map[v1alpha1.ObjectRef]*plan.Object
	types      map[schema.GroupKind]*kinds.Type
	records    record.Index
	results    map[string]plan.Result // by Kind/name@member
}

func newHub(t *testing.T, documents ...string) *hub {
	h := &hub{t: t, settings: settings.Defaults(), clusters: map[string]*v1alpha1.Cluster{}, members: map[string]plan.Member{},
		objects: map[v1alpha1.ObjectRef]*plan.Object{}, types: map[schema.GroupKind]*kinds.Type{}, results: map[string]plan.Result{}}
	for _, name := range []string{"m1", "m2", "m3"} {
		h.join(name)
	}
	for _, document := range append(documents, `{kind: Namespace, metadata: {name: default}}`) {
		h.put(document)
	}
	return h
}

func (h *hub) join(name string) {
	h.clusters[name] = &v1alpha1.Cluster{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"name": name}},
		Status: v1alpha1.ClusterStatus{Conditions: []metav1.Condition{{Type: v1alpha1.ConditionReady, Status: metav1.ConditionTrue}}}}
}

// ref reads Kind/name.
func ref(text string) v1alpha1.ObjectRef {
	kind, name, _ := strings.Cut(text, "/")
	group := map[string]string{"Deployment": "apps", "StatefulSet": "apps", "Job": "batch", "Placement": v1alpha1.GroupName, "CronJob": "batch", "PodDisruptionBudget": "policy",
		"ValidatingWebhookConfiguration": "admissionregistration.k8s.io"}[kind]
	if kind == "Namespace" || kind == "ValidatingWebhookConfiguration" {
		return v1alpha1.ObjectRef{Group: group, Kind: kind, Name: name}
	}
	return v1alpha1.ObjectRef{Group: group, Kind: kind, Namespace: "default", Name: name}
}

func decode[T any](t *testing.T, text string) (value T) {
	if err := yaml.UnmarshalStrict([]byte(text), &value); err != nil {
		t.Fatal(err)
	}
	return value
}

// put stores an object as admission would leave it. Its UID is its name.
func (h *hub) put(document string) {
	u := &unstructured.Unstructured{Object: decode[map[string]any](h.t, document)}
	r := ref(u.GetKind() + "/" + u.GetName())
	r.Namespace = cmp.Or(u.GetNamespace(), r.Namespace)
	u.SetNamespace(r.Namespace)
	u.SetUID(types.UID(r.Name))
	u.SetResourceVersion("7")
	u.SetFinalizers(append(u.GetFinalizers(), v1alpha1.Finalizer))
	raw, _ := u.MarshalJSON()
	o, err := kube.Parse(raw)
	if err != nil {
		h.t.Fatal(err)
	}
	if r.Kind == "Placement" {
		p, _, _ := plan.Compile(kube.Placements, o)
		h.placements = append(h.placements, p)
	} else if r.Kind == "Override" {
		_, override, _ := plan.Compile(kube.Overrides, o)
		h.overrides = append(h.overrides, override)
	} else if h.objects[r], err = plan.NewObject(h.Type(kube.KindOf(r)), o, func(runtime.Object) {}); err != nil {
		h.t.Fatal(err)
	}
}

// record stores the record of Kind/name or, with "deleted Kind/name", its tombstone.
func (h *hub) record(object, spec string, references ...string) {
	name, deleted := strings.CutPrefix(object, "deleted ")
	r := &v1alpha1.Distribution{Spec: decode[v1alpha1.DistributionSpec](h.t, spec)}
	r.Spec.Object, r.Spec.UID, r.Name = ref(name), types.UID(ref(name).Name), record.Name(ref(name))
	if deleted {
		r.Spec.UID, r.Spec.Deleted, r.Name = "earlier", true, record.TombstoneName(ref(name))
	}
	for _, reference := range references {
		r.Spec.References = append(r.Spec.References, ref(reference))
	}
	h.records.Replace(nil, r)
}

func (h *hub) snapshot(object string) *plan.Snapshot {
	var clusters []*v1alpha1.Cluster
	for _, c := range h.clusters {
		clusters = append(clusters, c)
	}
	s := plan.Gather(plan.NewWorld(h.settings, now.Add(-time.Hour), clusters, h.members, h.placements, h.overrides), h, ref(object), now)
	s.Fresh, s.Refreshed = math.MaxUint64, true
	return s
}

// answer takes a step, stores its record, and gives every member the same result for it.
func (h *hub) answer(object string, result plan.Result) {
	p := plan.Step(h.snapshot(object))
	if p.Record != nil {
		h.records.Replace(nil, p.Record)
	}
	for _, t := range p.Targets {
		result.Goal = t.Desired.Goal
		h.results[object+"@"+t.Member] = result
	}
}

// summary says what a plan asks of each member, or what it waits for.
func summary(p *plan.Plan) string {
	switch {
	case p.Proposal != nil:
		return fmt.Sprint("proposes ", p.Proposal.Remove, p.Proposal.Add)
	case !p.Decided:
		return "undecided"
	}
	var parts []string
	for _, t := range p.Targets {
		part := t.Member + ":" + string(t.Desired.Action)
		for _, before := range t.Desired.After {
			part += "<" + before.Name
		}
		for _, user := range t.Desired.UsedBy {
			part += ">" + user.Name
		}
		parts = append(parts, part)
	}
	slices.Sort(parts)
	return strings.Join(parts, " ")
}

func (h *hub) Type(kind schema.GroupKind) *kinds.Type {
	if h.types[kind] == nil {
		h.types[kind] = &kinds.Type{Resource: kube.NewResource(kind.Group, "v1", strings.ToLower(kind.Kind)+"s", kind.Kind, kind.Kind != "Namespace")}
	}
	return h.types[kind]
}
func (h *hub) Object(r v1alpha1.ObjectRef) *plan.Object            { return h.objects[r] }
func (h *hub) Records() *record.Index                              { return &h.records }
func (h *hub) Autoscalers(v1alpha1.ObjectRef) []v1alpha1.ObjectRef { return nil }
func (h *hub) Revision(id string) (*revision.Revision, error) {
	return nil, fmt.Errorf("revision %s cannot be read", id)
}

func (h *hub) Result(r v1alpha1.ObjectRef, member string) (plan.Result, bool) {
	result, ok := h.results[r.Kind+"/"+r.Name+"@"+member]
	return result, ok
}

func (h *hub) Find(namespace string, pick func(schema.GroupKind) bool) (refs []v1alpha1.ObjectRef) {
	for r := range h.objects {
		if r.Namespace == namespace && pick(kube.KindOf(r)) {
			refs = append(refs, r)
		}
	}
	slices.SortFunc(refs, record.Compare)
	return refs
}
