package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/kube/ownership"
	"github.com/flotilla-k8s/flotilla/test/sim/apiserver"
	"github.com/flotilla-k8s/flotilla/test/testfleet"
)

// TestSimulatedAPIConforms sends the same requests to a real API server and to the simulation's, and compares the answers.
func TestSimulatedAPIConforms(t *testing.T) {
	t.Parallel()
	member := testfleet.StartMember(t, 1)
	client, err := kube.NewClient(member.Config, nil)
	if err != nil {
		t.Fatal(err)
	}
	upstream := &conformance{t: t, api: client, other: client.As("other"), step: func() { time.Sleep(50 * time.Millisecond) },
		orphan: func(o *kube.Object) error {
			options := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationOrphan)}
			return member.Clientset.CoreV1().ConfigMaps(o.Namespace).Delete(t.Context(), o.Name, options)
		}}

	var watches []*apiserver.Watch
	server := apiserver.New(apiserver.Options{Name: "sim", Now: time.Now, Pending: func(w *apiserver.Watch) { watches = append(watches, w) }})
	own := apiserver.Client{Server: server, Manager: v1alpha1.FieldManager}
	simulated := &conformance{t: t, api: own, other: apiserver.Client{Server: server, Manager: "other"},
		step: func() {
			for _, o := range server.Objects() {
				server.Reconcile(o.Ref)
			}
			for _, w := range watches {
				_ = w.Step()
			}
		},
		orphan: func(o *kube.Object) error {
			return own.DeleteWith(t.Context(), kube.ConfigMaps, o.Namespace, o.Name, o.UID, metav1.DeletePropagationOrphan)
		}}

	for _, c := range []*conformance{upstream, simulated} {
		c.namespaces()
		c.preconditions()
		c.fields()
		c.generations()
		c.finalizers()
		c.selectors()
		c.definitions()
		c.termination()
	}
	if diff := cmp.Diff(upstream.answers, simulated.answers); diff != "" {
		t.Errorf("the answers differ (-real +simulated):\n%s", diff)
	}
}

const conformanceNamespace = "conformance"

// conformance writes down one server's answers, without what may differ from server to server.
type conformance struct {
	t          *testing.T
	api, other kube.API
	orphan     func(*kube.Object) error
	// step gives the server's controllers and watches a moment.
	step func()

	mu      sync.Mutex
	answers []string
	events  []string
}

func (c *conformance) note(what string, answer ...any) {
	c.answers = append(c.answers, what+": "+strings.TrimSpace(fmt.Sprintln(answer...)))
}

// answer notes an error's reason, or an object's metadata and data.
func (c *conformance) answer(what string, o *kube.Object, err error) *kube.Object {
	switch {
	case err != nil:
		c.note(what, "error", apierrors.ReasonForError(err), "terminating:", apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause))
	case o == nil:
		c.note(what, "no object")
	default:
		content, _ := kube.Decode[struct{ Data map[string]string }](o)
		var managers []string
		for _, entry := range o.ManagedFields {
			if entry.Subresource == "" && entry.Manager != apiserver.ControllerManager {
				managers = append(managers, entry.Manager+"/"+string(entry.Operation))
			}
		}
		slices.Sort(managers)
		c.note(what, "generation", o.Generation, o.Labels, o.Finalizers, "deleted:", o.DeletionTimestamp != nil, len(o.OwnerReferences), "owners", content.Data, managers)
	}
	return o
}

// body parses YAML in which metadata and the rest are given apart.
func (c *conformance) body(r kube.Resource, name, metadata, rest string) (body map[string]any) {
	text := fmt.Sprintf("{apiVersion: %s, kind: %s, metadata: {name: %s, %s}, %s}", r.GroupVersion(), r.Kind, name, metadata, rest)
	if err := yaml.Unmarshal([]byte(text), &body); err != nil {
		c.t.Fatalf("%s: %v", text, err)
	}
	return body
}

func conformanceScope(r kube.Resource) string {
	if r.Namespaced {
		return conformanceNamespace
	}
	return ""
}

func (c *conformance) patch(what string, api kube.API, kind types.PatchType, r kube.Resource, name, metadata, rest string, subresource ...string) *kube.Object {
	o, err := api.Patch(c.t.Context(), r, conformanceScope(r), name, kind, c.body(r, name, metadata, rest), subresource...)
	return c.answer(what, o, err)
}

func (c *conformance) apply(what string, r kube.Resource, name, metadata, rest string) *kube.Object {
	return c.patch(what, c.api, types.ApplyPatchType, r, name, metadata, rest)
}

func (c *conformance) merge(what string, r kube.Resource, name, metadata, rest string, subresource ...string) *kube.Object {
	return c.patch(what, c.other, types.MergePatchType, r, name, metadata, rest, subresource...)
}

func (c *conformance) create(what string, r kube.Resource, name, metadata, rest string) *kube.Object {
	o, err := c.api.Create(c.t.Context(), r, conformanceScope(r), c.body(r, name, metadata, rest))
	return c.answer(what, o, err)
}

func (c *conformance) update(what string, r kube.Resource, name, metadata, rest string, subresource ...string) *kube.Object {
	o, err := c.api.Update(c.t.Context(), r, conformanceScope(r), name, c.body(r, name, metadata, rest), subresource...)
	return c.answer(what, o, err)
}

func (c *conformance) get(what string, r kube.Resource, name string) *kube.Object {
	o, err := c.api.Get(c.t.Context(), r, conformanceScope(r), name)
	return c.answer(what, o, err)
}

func (c *conformance) delete(what string, r kube.Resource, name string, uid types.UID) {
	c.answer(what, nil, c.api.Delete(c.t.Context(), r, conformanceScope(r), name, uid))
}

func (c *conformance) await(what string, done func() bool) {
	for range 1200 {
		if done() {
			return
		}
		c.step()
	}
	c.t.Fatalf("%T: waited in vain for %s", c.api, what)
}

func (c *conformance) awaitObject(r kube.Resource, name string, check func(*kube.Object) bool) {
	c.await(r.Kind+" "+name, func() bool {
		o, err := c.api.Get(c.t.Context(), r, conformanceScope(r), name)
		return err == nil && check(o)
	})
}

func (c *conformance) awaitGone(r kube.Resource, name string) {
	c.awaitObject(r, name, func(o *kube.Object) bool { return o == nil })
}

func (c *conformance) namespaces() {
	_, err := c.api.Create(c.t.Context(), kube.ConfigMaps, conformanceNamespace, c.body(kube.ConfigMaps, "early", "", ""))
	c.note("create without a namespace", err)
	c.apply("apply without a namespace", kube.ConfigMaps, "early", "", "")
	c.apply("apply a Namespace", kube.Namespaces, conformanceNamespace, "labels: {a: b}", "")
}

func (c *conformance) preconditions() {
	maps := kube.ConfigMaps
	c.get("get what is absent", maps, "p")
	c.merge("patch what is absent", maps, "p", "", "")
	c.delete("delete what is absent", maps, "p", "none")
	c.apply("apply with a UID to what is absent", maps, "p", "uid: none", "")
	c.patch("dry run", c.api.DryRun(), types.ApplyPatchType, maps, "p", "", "data: {a: dry}")
	c.get("after a dry run", maps, "p")
	first := c.apply("create by applying version 1", maps, "p", `resourceVersion: "1"`, "data: {a: one}")
	c.apply("apply version 1 to what exists", maps, "p", `resourceVersion: "1"`, "data: {a: two}")
	c.create("create what exists", maps, "p", "", "")
	c.apply("apply with another UID", maps, "p", "uid: other", "data: {a: two}")
	same := c.apply("apply no change", maps, "p", "uid: "+string(first.UID), "data: {a: one}")
	c.note("no change is no write", same.ResourceVersion == first.ResourceVersion)
	second := c.apply("apply with its UID", maps, "p", "uid: "+string(first.UID), "data: {a: two}")
	c.note("versions rise", kube.Revision(second.ResourceVersion) > kube.Revision(first.ResourceVersion))
	stale, fresh := fmt.Sprintf("resourceVersion: %q", first.ResourceVersion), fmt.Sprintf("resourceVersion: %q", second.ResourceVersion)
	c.update("update a stale version", maps, "p", stale, "")
	c.merge("patch a stale version", maps, "p", stale, "")
	c.update("update with another UID", maps, "p", "uid: other, "+fresh, "")
	c.update("update", maps, "p", fresh, "data: {a: two, b: three}")
	for _, value := range []string{"wrong", "three"} {
		o, err := c.api.Patch(c.t.Context(), maps, conformanceNamespace, "p", types.JSONPatchType,
			[]map[string]string{{"op": "test", "path": "/data/b", "value": value}, {"op": "add", "path": "/data/c", "value": "four"}})
		c.answer("JSON patch that tests for "+value, o, err)
	}
	c.delete("delete another UID", maps, "p", "other")
	c.answer("dry delete", nil, c.api.DryRun().Delete(c.t.Context(), maps, conformanceNamespace, "p", first.UID))
	c.delete("delete", maps, "p", first.UID)
	c.note("a namesake has another UID", c.create("create again", maps, "p", "", "").UID != first.UID)
}

func (c *conformance) fields() {
	maps := kube.ConfigMaps
	const labels, data = "labels: {x: one}", "data: {a: one, b: one}"
	covers := func(o *kube.Object) {
		c.note("owns all that it applied", ownership.Covers([]byte(ownership.Applied(o.ManagedFields)), c.body(maps, "f", labels, data)))
	}
	covers(c.apply("apply", maps, "f", labels, data))
	covers(c.merge("another adds a field", maps, "f", "", "data: {c: theirs}"))
	covers(c.merge("another changes a field", maps, "f", "", "data: {a: theirs}"))
	covers(c.apply("apply takes it back", maps, "f", labels, data))
	covers(c.merge("another removes a label", maps, "f", "labels: {x: null}", ""))
	covers(c.apply("apply fewer fields", maps, "f", labels, "data: {a: one}"))
	c.patch("another applies", c.other, types.ApplyPatchType, maps, "f", "", "data: {d: theirs}")
	c.merge("reset managedFields", maps, "f", "managedFields: [{}]", "")
}

func (c *conformance) generations() {
	spec := func(replicas int) string {
		return fmt.Sprintf("spec: {replicas: %d, paused: true, selector: {matchLabels: {a: b}}, "+
			"template: {metadata: {labels: {a: b}}, spec: {containers: [{name: a, image: a}]}}}", replicas)
	}
	deployments := apiserver.Deployments
	c.apply("apply a Deployment", deployments, "d", "", spec(0))
	c.apply("label it", deployments, "d", "labels: {a: b}", spec(0))
	c.apply("annotate it", deployments, "d", "annotations: {a: b}", spec(0))
	c.apply("scale it", deployments, "d", "annotations: {a: b}", spec(1))
	scaled := c.merge("another scales it", deployments, "d", "", "spec: {replicas: 2}")
	c.note("its replicas are taken", ownership.Taken(scaled.ManagedFields, "spec", "replicas"))
	c.apply("apply a Secret", kube.Secrets, "s", "", "type: example.com/special")
	c.apply("apply an autoscaler", kube.Autoscalers, "h", "", "spec: {maxReplicas: 2, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: none}}")
}

func (c *conformance) finalizers() {
	maps := kube.ConfigMaps
	o := c.create("create with a finalizer", maps, "held", "finalizers: [example.com/a]", "")
	c.delete("delete it", maps, "held", o.UID)
	c.delete("delete it again", maps, "held", o.UID)
	c.get("it waits", maps, "held")
	c.merge("add a finalizer now", maps, "held", "finalizers: [example.com/a, example.com/b]", "")
	c.apply("change it meanwhile", maps, "held", "", "data: {a: b}")
	c.merge("remove the finalizer", maps, "held", "finalizers: null", "")
	c.get("it has gone", maps, "held")

	for _, name := range []string{"collected", "orphaned"} {
		owner := c.create("create an owner", maps, "owner-"+name, "", "")
		c.create("create its dependent", maps, name, fmt.Sprintf("ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: %s, uid: %s}]", owner.Name, owner.UID), "")
		if name == "orphaned" {
			c.answer("orphan it", nil, c.orphan(owner))
		} else {
			c.delete("delete the owner", maps, owner.Name, owner.UID)
			c.awaitGone(maps, name)
		}
		c.awaitGone(maps, owner.Name)
		c.get("the dependent", maps, name)
	}
}

func (c *conformance) selectors() {
	ctx, stop := context.WithCancel(c.t.Context())
	defer stop()
	maps := kube.ConfigMaps
	awaitEvents := func(n int) {
		c.await("events", func() bool {
			c.mu.Lock()
			defer c.mu.Unlock()
			return len(c.events) >= n
		})
	}
	c.apply("apply what is selected", maps, "w1", "labels: {watched: a}", "data: {a: b}")
	selected := kube.Query{Resource: maps, LabelSelector: "watched=a", MetadataOnly: true}
	for _, q := range []kube.Query{
		selected,
		{Resource: maps, Namespace: conformanceNamespace, FieldSelector: "metadata.name=w1"},
		{Resource: kube.Secrets, Namespace: conformanceNamespace, FieldSelector: "type=example.com/special"},
		{Resource: maps, FieldSelector: "data.a=b"},
	} {
		objects, _, err := c.api.List(ctx, q)
		c.answer(fmt.Sprintf("list %d by %s%s", len(objects), q.LabelSelector, q.FieldSelector), nil, err)
		for _, o := range objects {
			c.answer(o.Name, o, nil)
		}
	}

	c.api.Watch(ctx, selected, c)
	awaitEvents(1)
	o := c.apply("apply what is not selected", maps, "w2", "", "")
	c.apply("select it", maps, "w2", "labels: {watched: a}", "")
	c.apply("change it", maps, "w2", "labels: {watched: a}", "data: {a: b}")
	c.apply("deselect the first", maps, "w1", "labels: {watched: b}", "")
	c.delete("delete the second", maps, "w2", o.UID)
	awaitEvents(5)
	c.note("events", c.events)
}

func (c *conformance) Listing()       {}
func (c *conformance) Replace(string) {}
func (c *conformance) SetError(error) {}

func (c *conformance) Page(objects []*kube.Object) error {
	for _, o := range objects {
		_ = c.Apply("LISTED", o)
	}
	return nil
}

func (c *conformance) Apply(event watch.EventType, o *kube.Object) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.events = append(c.events, fmt.Sprint(event, " ", o.Name, " ", o.Labels))
	return nil
}

func (c *conformance) definitions() {
	const name = "gadgets.conformance.example.com"
	gadgets := kube.NewResource("conformance.example.com", "v1", "gadgets", "Gadget", true)
	served := func() bool {
		resources, _ := c.api.Resources()
		_, _, err := c.api.List(c.t.Context(), kube.Query{Resource: gadgets})
		return err == nil && slices.Contains(resources, gadgets)
	}
	_, _, err := c.api.List(c.t.Context(), kube.Query{Resource: gadgets})
	c.answer("list an unknown kind", nil, err)
	c.apply("apply an unknown kind", gadgets, "g", "", "")
	crd := c.apply("apply a CRD", kube.CRDs, name, "", `spec: {group: conformance.example.com, scope: Namespaced, names: {kind: Gadget, plural: gadgets}, versions: [
		{name: v1, served: true, storage: true, subresources: {status: {}}, schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}}]}`)
	c.await("the kind", served)

	content := func(o *kube.Object) {
		parts, _ := kube.Decode[struct{ Spec, Status map[string]any }](o)
		c.note("spec and status", parts.Spec, parts.Status)
	}
	content(c.create("create with a status", gadgets, "g", "finalizers: [example.com/a]", "spec: {a: 1}, status: {a: 1}"))
	content(c.merge("patch both through status", gadgets, "g", "", "spec: {a: 2}, status: {a: 2}", "status"))
	o := c.merge("patch both", gadgets, "g", "", "spec: {a: 3}, status: {a: 3}")
	content(o)
	c.update("update without a version", gadgets, "g", "", "spec: {a: 4}")
	content(c.update("update the status", gadgets, "g", fmt.Sprintf("resourceVersion: %q", o.ResourceVersion), "status: {a: 5}", "status"))

	c.delete("delete the CRD", kube.CRDs, name, crd.UID)
	c.awaitObject(gadgets, "g", func(o *kube.Object) bool { return o.DeletionTimestamp != nil })
	c.get("the CRD waits", kube.CRDs, name)
	c.get("its resource waits", gadgets, "g")
	c.create("create another meanwhile", gadgets, "late", "", "")
	c.merge("let the resource go", gadgets, "g", "finalizers: null", "")
	c.awaitGone(kube.CRDs, name)
	c.await("the kind to go", func() bool {
		_, _, err := c.api.List(c.t.Context(), kube.Query{Resource: gadgets})
		return apierrors.IsNotFound(err)
	})
}

func (c *conformance) termination() {
	maps := kube.ConfigMaps
	c.create("create with a finalizer", maps, "last", "finalizers: [example.com/a]", "")
	namespace := c.get("the Namespace", kube.Namespaces, conformanceNamespace)
	c.delete("delete the Namespace", kube.Namespaces, conformanceNamespace, namespace.UID)
	c.awaitObject(maps, "last", func(o *kube.Object) bool { return o.DeletionTimestamp != nil })
	c.awaitGone(maps, "f")
	c.get("it waits", kube.Namespaces, conformanceNamespace)
	c.delete("delete it again", kube.Namespaces, conformanceNamespace, namespace.UID)
	c.create("create in it", maps, "late", "", "")
	c.apply("apply in it", maps, "late", "", "")
	c.merge("let its content go", maps, "last", "finalizers: null", "")
	c.awaitGone(kube.Namespaces, conformanceNamespace)
}
