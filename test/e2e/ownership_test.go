package e2e

import (
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

// awaitWarning waits for a Warning event about an object, in any namespace, whose message contains each text.
func awaitWarning(t *testing.T, hub *tf.Cluster, kind, name string, texts ...string) {
	t.Helper()
	tf.Eventually(t, "a warning about "+kind+"/"+name, func() error {
		err := errors.New("there is none")
		for _, event := range hub.List("events") {
			if tf.Field(&event, ".involvedObject.kind") == kind && tf.Field(&event, ".involvedObject.name") == name && tf.Field(&event, ".type") == "Warning" {
				if err = tf.Has(".message", texts...)(&event); err == nil {
					break
				}
			}
		}
		return err
	})
}

func TestDriftIsRepaired(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(tf.Deployment("web", "web:1", 2) + tf.ConfigMap("app", "1"))
	f.AwaitReady("deployment/web")
	f.AwaitReady("configmap/app")

	f.EU.Patch("deployment/web", `{metadata: {annotations: {local: note}}, spec: {replicas: 5, minReadySeconds: 1}}`)
	f.EU.Await("deployment/web", tf.Is(".spec.replicas", 2), tf.Is(".metadata.annotations.local", "note"), tf.Is(".spec.minReadySeconds", 1))
	f.EU.Patch("deployment/web", `{spec: {replicas: 0}}`, "scale")
	f.EU.Await("deployment/web", tf.Is(".spec.replicas", 2))
	f.EU.Patch("configmap/app", `{data: null}`)
	f.EU.Await("configmap/app", tf.Is(".data.value", "1"))

	f.EU.Patch("configmap/app", `{metadata: {labels: null}}`)
	f.EU.Await("configmap/app", tf.Is(federationLabel, "flotilla"))
	f.EU.Patch("configmap/app", `{metadata: {annotations: null}}`)
	f.EU.Await("configmap/app", tf.Has(`.metadata.annotations.flotilla\.dev/hash`))

	f.US.Delete("configmap/app")
	f.US.Await("configmap/app", tf.Is(".data.value", "1"))
	f.Asia.Delete("namespace/" + f.Namespace)
	f.Asia.Await("namespace/"+f.Namespace, tf.Is(".status.phase", "Active"))
	f.Asia.Await("deployment/web", tf.Is(".status.readyReplicas", 2))
	f.AwaitReady("deployment/web")
}

func TestADeletedCRDComesBackWithItsResources(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	group := f.Namespace + ".example.com"
	ref := "gadgets." + group + "/g"
	f.Hub.Apply(gadgetCRD(group)+`{apiVersion: %s/v1, kind: Gadget, metadata: {name: g}, spec: {size: 1}}`, group)
	before := f.EU.Await(ref).GetUID()
	f.AwaitReady(ref)

	f.EU.Delete("crd/gadgets." + group)
	f.EU.Await(ref, func(gadget *unstructured.Unstructured) error {
		if gadget.GetUID() == before {
			return errors.New("it has yet to be deleted")
		}
		return nil
	})
	f.EU.Patch(ref, `{spec: {size: 2}}`)
	f.EU.Await(ref, tf.Is(".spec.size", 1))
	f.AwaitReady(ref)
}

func TestAReplacedCopyIsRepaired(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(tf.ConfigMap("app", "1"))
	f.AwaitReady("configmap/app")

	// The label and the annotation stay, but Flotilla's entry in managedFields goes.
	edited := f.EU.Get("configmap/app")
	edited.Object["data"] = map[string]any{"other": "2"}
	edited.SetManagedFields([]metav1.ManagedFieldsEntry{{}})
	if _, err := f.EU.Resource("configmaps").Update(t.Context(), edited, metav1.UpdateOptions{}); err != nil {
		t.Fatal(err)
	}
	f.EU.Await("configmap/app", tf.Is(".data.value", "1"), tf.Is(".data.other", "2"), tf.Is(".metadata.uid", edited.GetUID()))
}

func TestOneRefusalBlocksNothingElse(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.US.Await("namespace/" + f.Namespace)
	f.US.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata: {name: %[1]s}
spec:
  matchConstraints:
    namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: %[1]s}}
    resourceRules: [{apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE, UPDATE]}]
  validations: [{expression: "!object.metadata.name.startsWith('unwelcome')", message: house rules forbid this}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata: {name: %[1]s}
spec: {policyName: %[1]s, validationActions: [Deny]}
`, f.Namespace)
	tf.Eventually(t, "the policy is in force", func() error {
		if f.US.TryApply(tf.ConfigMap("unwelcome-probe", "1")) == nil {
			return errors.New("a write passed")
		}
		return nil
	})

	f.Hub.Apply(tf.ConfigMap("unwelcome", "1") + tf.ConfigMap("other", "1"))
	f.AwaitDistribution("configmap/unwelcome", tf.Condition("Ready", "False"),
		tf.Copy("us", v1alpha1.CopyFailed, "house rules"), tf.Copy("eu", v1alpha1.CopyReady), tf.Copy("asia", v1alpha1.CopyReady))
	f.AwaitReady("configmap/other")
	f.Flotilla("status").Contains("unwelcome", "house rules")
	awaitWarning(t, f.Hub.Cluster, "ConfigMap", "unwelcome", "us", "house rules")

	f.US.Delete("validatingadmissionpolicybinding/" + f.Namespace)
	f.US.Await("configmap/unwelcome")
	f.AwaitReady("configmap/unwelcome")
}

func TestAMembersOwnObjectIsAConflict(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.EU.Await("namespace/" + f.Namespace)
	own := f.EU.Apply(tf.ConfigMap("doomed", "local"))
	f.EU.Apply(tf.ConfigMap("app", "local"))
	f.Hub.Apply(tf.ConfigMap("app", "hub") + tf.ConfigMap("doomed", "hub"))
	for _, ref := range []string{"configmap/app", "configmap/doomed"} {
		f.AwaitDistribution(ref, tf.Condition("Ready", "False"), tf.Copy("eu", v1alpha1.CopyConflict), tf.Copy("us", v1alpha1.CopyReady))
	}
	f.Flotilla("status").Contains("Conflict")

	f.Hub.Delete("configmap/doomed")
	f.Hub.AwaitGone("configmap/doomed")
	f.US.AwaitGone("configmap/doomed")
	f.Marker()
	f.EU.Get("configmap/doomed", tf.Is(".metadata.resourceVersion", own.GetResourceVersion()))

	f.EU.Get("configmap/app", tf.Is(".data.value", "local"))
	f.EU.Delete("configmap/app")
	f.EU.Await("configmap/app", tf.Is(".data.value", "hub"))
}

func TestAConflictIsRememberedThroughAFailure(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.EU.Await("namespace/" + f.Namespace)
	f.EU.Apply(tf.ConfigMap("app", "local"))
	f.Hub.Apply(tf.ConfigMap("app", "1"))
	f.AwaitDistribution("configmap/app", tf.Copy("eu", v1alpha1.CopyConflict))

	app, known := tf.Match{Resource: "configmaps", Namespace: f.Namespace, Name: "app"}, time.Now()
	lift := f.EU.Proxy.Fail(app, http.StatusInternalServerError)
	f.Hub.Apply(tf.ConfigMap("app", "2"))
	f.AwaitDistribution("configmap/app", tf.Copy("eu", v1alpha1.CopyFailed))
	lift()
	f.AwaitDistribution("configmap/app", tf.Copy("eu", v1alpha1.CopyConflict))
	app.If = func(r tf.Request) bool { return r.Time.After(known) }
	f.EU.AssertNoWrites(app)
}

func TestAMembersOwnNamespaceIsShared(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t).In(tf.UniqueName(t))
	ref := "namespace/" + f.Namespace
	own := f.EU.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s}}`, f.Namespace)
	f.Hub.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %s, labels: {from: hub}}}`, f.Namespace)
	f.Hub.Apply(tf.ConfigMap("app", "1"))
	f.AwaitReady("configmap/app")
	f.AwaitDistribution(ref, tf.Condition("Ready", "True"), tf.Copy("eu", v1alpha1.CopyShared), tf.Copy("us", v1alpha1.CopyReady))

	f.Hub.Delete(ref)
	f.AwaitGone("configmap/app")
	f.Hub.AwaitGone(ref)
	f.US.AwaitGone(ref)
	f.EU.Get(ref, tf.Is(".metadata.resourceVersion", own.GetResourceVersion()))
}

func TestATerminatingNamespaceIsProgress(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t).In(tf.UniqueName(t))
	ref := "namespace/" + f.Namespace
	namespace := fmt.Sprintf("{apiVersion: v1, kind: Namespace, metadata: {name: %s}}\n---\n", f.Namespace)
	f.EU.Apply(namespace + `{apiVersion: v1, kind: ConfigMap, metadata: {name: slow, finalizers: [example.com/slow]}}`)
	f.EU.Delete(ref)

	f.Hub.Apply(namespace + tf.ConfigMap("app", "1"))
	for _, ref := range []string{ref, "configmap/app"} {
		record := f.AwaitDistribution(ref, tf.Copy("us", v1alpha1.CopyReady), tf.Has(`.status.copies[?(@.cluster=="eu")].message`, "terminating"))
		for _, c := range record.Status.Copies {
			if c.Cluster == "eu" && c.State != v1alpha1.CopyPending && c.State != v1alpha1.CopyProgressing {
				t.Errorf("%s in eu is %s: %s", ref, c.State, c.Message)
			}
		}
	}
	f.EU.Patch("configmap/slow", `{metadata: {finalizers: null}}`)
	f.EU.Await("configmap/app")
	f.AwaitReady(ref)
}

func TestHubMetadataIsNotSynced(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	owner := f.Hub.Apply(tf.ConfigMap("owner", "1"))
	f.Hub.Apply(`
apiVersion: v1
kind: ConfigMap
metadata:
  name: app
  finalizers: [example.com/hub]
  ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]
`, owner.GetUID())
	uid := f.Await("configmap/app", tf.Is(".metadata.finalizers", ""), tf.Is(".metadata.ownerReferences", ""))[0].GetUID()

	// Once the member's collector has removed a later object with that owner, it has had its chance.
	f.EU.Apply(`{apiVersion: v1, kind: ConfigMap, metadata: {name: bait, ownerReferences: [{apiVersion: v1, kind: ConfigMap, name: owner, uid: %s}]}}`, owner.GetUID())
	f.EU.AwaitGone("configmap/bait")

	f.EU.Patch("configmap/app", `{metadata: {finalizers: [example.com/member]}}`)
	f.Hub.Patch("configmap/app", `{data: {value: "2"}}`)
	f.EU.Await("configmap/app", tf.Is(".data.value", "2"), tf.Is(".metadata.finalizers[*]", "example.com/member"), tf.Is(".metadata.uid", uid))
}

func webhookYAML(namespace string, timeout int) string {
	return fmt.Sprintf(`
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: %[1]s}
webhooks:
- name: check.example.com
  clientConfig: {caBundle: Cg==, service: {namespace: %[1]s, name: check}}
  rules: [{apiGroups: [nothing.example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]
  admissionReviewVersions: [v1]
  sideEffects: None
  timeoutSeconds: %[2]d
`, namespace, timeout)
}

func TestInjectedCABundlesSurvive(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	ref := "validatingwebhookconfiguration/" + f.Namespace
	f.Hub.Apply(webhookYAML(f.Namespace, 5))
	f.Await(ref)
	bundles := map[*tf.Member]string{f.EU: "ZXU=", f.US: "dXM="}
	for m, bundle := range bundles {
		m.Patch(ref, fmt.Sprintf(`[{op: replace, path: /webhooks/0/clientConfig/caBundle, value: %q}]`, bundle))
	}
	f.Hub.Apply(webhookYAML(f.Namespace, 7))
	f.Await(ref, tf.Is(".webhooks[0].timeoutSeconds", 7))
	f.AwaitReady(ref)
	f.Marker()
	for m, bundle := range bundles {
		m.Get(ref, tf.Is(".webhooks[0].clientConfig.caBundle", bundle))
	}
}

func TestMembersAllocateForThemselves(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	service := func(name, spec string) string {
		return fmt.Sprintf("{apiVersion: v1, kind: Service, metadata: {name: %s}, spec: {selector: {app: web}, %s}}\n---\n", name, spec)
	}
	f.Hub.Create(service("chosen", "type: LoadBalancer, externalTrafficPolicy: Local, ports: [{port: 80}]") +
		service("headless", "clusterIP: None, ports: [{port: 80}]"))
	f.Await("service/headless", tf.Is(".spec.clusterIP", "None"))

	allocated := []string{".spec.clusterIP", ".spec.ports[0].nodePort", ".spec.healthCheckNodePort"}
	before := f.Await("service/chosen")
	f.Hub.Patch("service/chosen", `{spec: {sessionAffinity: ClientIP}}`)
	for i, m := range f.Members {
		after := m.Await("service/chosen", tf.Is(".spec.sessionAffinity", "ClientIP"), tf.Has(".spec.clusterIP", fmt.Sprintf("10.%d.", 101+i)))
		for _, path := range allocated {
			if got, want := tf.Field(after, path), tf.Field(before[i], path); got == "" || got != want {
				t.Errorf("in %s, %s went from %q to %q", m.Name, path, want, got)
			}
		}
		for _, write := range m.Proxy.Writes(tf.Match{Namespace: f.Namespace, Name: "chosen"}) {
			if body := strings.ToLower(write.Body); strings.Contains(body, `"clusterip":`) || strings.Contains(body, `nodeport":`) {
				t.Errorf("%s was sent the hub's allocations: %s", m.Name, write.Body)
			}
		}
	}

	for _, port := range []int{30007, 30008} {
		f.Hub.Apply(service("explicit", fmt.Sprintf("type: NodePort, ports: [{port: 80, nodePort: %d}]", port)))
		f.Await("service/explicit", tf.Is(".spec.ports[0].nodePort", port))
	}
	f.Hub.Delete("service/explicit")
	f.AwaitGone("service/explicit")
}

func TestJobsGetTheirSelectorsInTheMember(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Create(plainJob("plain", "app:1", ""))
	f.Hub.Create(`
apiVersion: batch/v1
kind: Job
metadata: {name: manual}
spec:
  manualSelector: true
  selector: {matchLabels: {run: mine}}
  template:
    metadata: {labels: {run: mine}}
    spec: {restartPolicy: Never, containers: [{name: app, image: "app:1"}]}
`)
	for _, job := range f.Await("job/plain", tf.Condition("Complete", "True")) {
		if selected := tf.Field(job, `.spec.selector.matchLabels.batch\.kubernetes\.io/controller-uid`); selected != string(job.GetUID()) {
			t.Errorf("a copy with the UID %s selects %q", job.GetUID(), selected)
		}
	}
	f.Await("job/manual", tf.Condition("Complete", "True"), tf.Is(".spec.selector.matchLabels", `{"run":"mine"}`))
}

func TestWhatMembersAddCausesNoWrites(t *testing.T) {
	t.Parallel()
	f := tf.New(t, tf.Options{Members: 2}).NewNamespace(t)
	f.EU.Await("namespace/" + f.Namespace)
	f.EU.Apply(`
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicy
metadata: {name: mirror}
spec:
  matchConstraints:
    resourceRules: [{apiGroups: [apps], apiVersions: [v1], resources: [deployments], operations: [CREATE, UPDATE]}]
  matchConditions: [{name: once, expression: "!object.spec.template.spec.containers[0].image.startsWith('mirror')"}]
  reinvocationPolicy: Never
  mutations:
  - patchType: JSONPatch
    jsonPatch:
      expression: >
        [JSONPatch{op: "replace", path: "/spec/template/spec/containers/0/image",
        value: "mirror.example/" + object.spec.template.spec.containers[0].image}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: MutatingAdmissionPolicyBinding
metadata: {name: mirror}
spec: {policyName: mirror}
`)
	tf.Eventually(t, "the member rewrites images", func() error {
		return tf.Is(tf.Image, "mirror.example/probe:1")(f.EU.Apply(tf.Deployment("probe", "probe:1", 0)))
	})

	f.Hub.Apply(tf.Deployment("web", "web:1", 1) + `
{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}
---
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: robot
  labels: {flotilla.dev/target: both} # so that the hub has a token which could leak
  annotations: {kubernetes.io/service-account.name: robot}
`)
	f.EU.Await("deployment/web", tf.Is(tf.Image, "mirror.example/web:1"), tf.Has(`.metadata.annotations.deployment\.kubernetes\.io/revision`))
	f.AwaitReady("deployment/web")

	hubToken := tf.Field(f.Hub.Await("secret/robot", tf.Has(".data.token")), ".data.token")
	tokens := map[string]bool{hubToken: true}
	for _, secret := range f.Await("secret/robot", tf.Has(".data.token")) {
		tokens[tf.Field(secret, ".data.token")] = true
	}
	if len(tokens) != 3 {
		t.Errorf("the hub and two members have %d different tokens", len(tokens))
	}
	f.AwaitReady("secret/robot")
	f.AwaitQuiet()
	for _, m := range f.Members {
		m.AssertNoWrites(tf.Match{If: func(r tf.Request) bool { return strings.Contains(r.Body, hubToken) }})
	}
}

// The marks are spelled out, as a member holds them from an earlier release whose hashes differ.
func TestCopiesOfAnotherReleaseStayManaged(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Await("namespace/" + f.Namespace)
	earlier := tf.Objects(t, tf.Deployment("web", "web:1", 1))[0]
	earlier.SetLabels(map[string]string{"app": "web", "flotilla.dev/federation": "flotilla"})
	earlier.SetAnnotations(map[string]string{"flotilla.dev/hash": "computed-another-way"})
	earlier, err := f.EU.Resource("deployments").Apply(t.Context(), "web", earlier, metav1.ApplyOptions{FieldManager: "flotilla"})
	if err != nil {
		t.Fatal(err)
	}
	f.Hub.Apply(tf.Deployment("web", "web:1", 1))
	f.AwaitReady("deployment/web")
	f.EU.Get("deployment/web", tf.Is(".metadata.uid", earlier.GetUID()), tf.Is(".spec.template", tf.Field(earlier, ".spec.template")))
	f.Hub.Delete("deployment/web")
	f.AwaitGone("deployment/web")
}
