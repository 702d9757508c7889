package e2e

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

func TestPrecedenceHasNoHistory(t *testing.T) {
	t.Parallel()
	shared := tf.Shared(t)
	documents := map[rune]string{
		'n': policyYAML("Placement", "named", `{resources: [{name: app}], clusters: {names: [eu, us]}}`),
		'k': policyYAML("Placement", "by-kind", `{resources: [{kind: ConfigMap}], clusters: {names: [us, asia]}}`),
		'o': tf.ConfigMap("app", "1"),
	}
	for _, order := range []string{"nko", "nok", "kno", "kon", "onk", "okn"} {
		f := shared.NewNamespace(t)
		for i, key := range order {
			f.Hub.Apply(documents[key])
			if key != 'o' {
				continue
			}
			f.AwaitReady("configmap/app")
			// Only until the winning placement is stored may asia have a copy.
			if !strings.Contains(order[:i], "n") {
				f.Asia.Get("configmap/app")
			}
		}
		f.AwaitDistribution("configmap/app", tf.Is(".spec.placement", "Placement/named"))
		awaitPlacedIn(f, "configmap/app", f.EU, f.US)
	}
}

func TestWhatHasNoEffectSaysSo(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(policyYAML("Placement", "typo", `{resources: [{kind: Deploymnet}]}`) +
		policyYAML("Override", "typo", `{resources: [{name: wbe}], rules: [{registry: mirror.example}]}`) +
		policyYAML("Placement", "nowhere", `{resources: [{name: app}], clusters: {names: [mars]}}`) +
		policyYAML("Placement", "tight", `{resources: [{name: web}], replicas: {mode: Divide, shares: [{max: 1}]}}`) +
		tf.ConfigMap("app", "1") + tf.Deployment("web", "web:1", 5))
	for _, ref := range []string{"placement/typo", "override/typo"} {
		f.Hub.Await(ref, tf.Condition("Ready", "False"), tf.Has(".status.conditions[0].message", "matches nothing"))
	}
	f.AwaitDistribution("configmap/app", tf.Condition("Ready", "False"), tf.Has(".status.conditions[0].message", "no cluster can take it"))
	f.AwaitDistribution("deployment/web", tf.Condition("Ready", "False"), tf.Has(".status.conditions[0].message", "2 of 5 replicas have no cluster"))
	awaitShares(f, 1, 1, 1)
}

func TestABrokenOverrideKeepsTheLastGoodCopy(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	const good = `{patch: {data: {where: "${cluster.name}"}}}`
	f.Hub.Apply(policyYAML("Override", "o", `{rules: [`+good+`]}`) + tf.ConfigMap("app", "1"))
	f.AwaitReady("configmap/app")
	uid := f.EU.Get("configmap/app", tf.Is(".data.where", "eu")).GetUID()

	f.Hub.Apply(policyYAML("Override", "o", `{rules: [`+good+`, {clusters: {names: [eu]}, patch: {data: {tier: "${cluster.labels.tier}"}}}]}`))
	f.AwaitDistribution("configmap/app", tf.Copy("eu", v1alpha1.CopyFailed, "Override/o", `no label "tier"`))
	f.Hub.Apply(tf.ConfigMap("app", "2"))
	f.US.Await("configmap/app", tf.Is(".data.value", "2"))
	f.Marker()
	f.EU.Get("configmap/app", tf.Is(".metadata.uid", uid), tf.Is(".data.value", "1"), tf.Is(".data.where", "eu"))

	f.Hub.Apply(policyYAML("Override", "o", `{rules: [`+good+`]}`))
	f.EU.Await("configmap/app", tf.Is(".data.value", "2"))
	f.AwaitReady("configmap/app")
}

func TestAnAutoscalerOwnsTheReplicas(t *testing.T) {
	t.Parallel()
	const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
spec: {minReplicas: 2, maxReplicas: 10, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`
	shared := tf.Shared(t)
	for _, owner := range []string{"hub", "member"} {
		t.Run(owner, func(t *testing.T) {
			f := shared.NewNamespace(t)
			f.Hub.Apply(policyYAML("Placement", "web", `{clusters: {names: [eu]}}`) + tf.Deployment("web", "web:1", 2))
			f.AwaitReady("deployment/web")
			map[string]*tf.Cluster{"hub": f.Hub.Cluster, "member": f.EU.Cluster}[owner].Apply(autoscaler)
			f.EU.Await("hpa/web")
			f.Marker()
			f.EU.Patch("deployment/web", `spec: {replicas: 7}`, "scale")
			f.Hub.Apply(tf.Deployment("web", "web:2", 2))
			f.EU.Await("deployment/web", tf.Is(tf.Image, "web:2"))
			f.AwaitReady("deployment/web")
			f.EU.Get("deployment/web", tf.Is(".spec.replicas", 7))
		})
	}
}

func TestOneReplicaAppsSpreadEvenly(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t).NamedNamespace(t, "spread")
	// A custom resource, so that the members have no pods to simulate.
	f.Hub.Apply(strings.Replace(gadgetCRD("spread.example.com"), "    storage: true\n",
		"    storage: true\n    subresources: {scale: {specReplicasPath: .spec.size, statusReplicasPath: .status.size}}\n", 1))
	f.Hub.Apply(policyYAML("Placement", "all", `{replicas: {mode: Divide}}`))
	for i := range 300 {
		f.Hub.Apply(`{apiVersion: spread.example.com/v1, kind: Gadget, metadata: {name: app-%d}, spec: {size: 1}}`, i)
	}
	f.Await("gadgets.spread.example.com/app-299")
	total := 0
	for _, m := range f.Members {
		held := 0
		for _, gadget := range m.AwaitCount(300, "gadgets.spread.example.com") {
			if tf.Field(&gadget, ".spec.size") == "1" {
				held++
			}
		}
		if total += held; held < 75 || held > 125 {
			t.Errorf("%s runs %d of 300", m.Name, held)
		}
	}
	if total != 300 {
		t.Errorf("%d of 300 run", total)
	}
}

func TestTenantStaysWithinItsClusters(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	other := f.NewNamespace(t)
	other.Hub.Apply(tf.ConfigMap("app", "1"))
	f.Hub.Patch("namespace/"+f.Namespace, `metadata: {annotations: {flotilla.dev/clusters: region=eu}}`)
	f.Hub.Apply(`{apiVersion: v1, kind: PodTemplate, metadata: {name: admins}, template: {spec: {containers: [{name: a, image: a}]}}}`)
	tenant := f.Hub.Tenant()
	tenant.Apply(policyYAML("Placement", "wide", `{priority: 9, clusters: {names: [eu, us]}, tolerations: [{operator: Exists}]}`) +
		policyYAML("Override", "all", `{rules: [{patch: {metadata: {labels: {touched: "yes"}}}}]}`) +
		tf.Deployment("web", "web:1", 1) + annotatedConfigMap("app", v1alpha1.AnnotationClusters, "region=us"))

	f.EU.Await("deployment/web", tf.Is(".metadata.labels.touched", "yes"))
	f.AwaitDistribution("configmap/app", tf.Condition("Ready", "False"), tf.Chosen())
	record := f.AwaitReady("deployment/web")
	ref := "distribution/" + record.Name
	wantRefusal(t, tenant.TryPatch(ref, `spec: {clusters: [{name: us}]}`), "only Flotilla writes")
	wantRefusal(t, tenant.TryPatch(ref, `metadata: {annotations: {flotilla.dev/approve: abc}}`), `verb "approve"`)
	wantRefusal(t, tenant.TryPatch("deployment/web", `metadata: {labels: {flotilla.dev/federation: flotilla}}`), "only Flotilla sets")
	wantRefusal(t, tenant.TryApply(policyYAML("Placement", "out", fmt.Sprintf(`{resources: [{namespace: %s}]}`, other.Namespace))), "its own namespace")
	wantRefusal(t, tenant.TryApply(policyYAML("ClusterPlacement", "out", `{}`)), "clusterplacements")
	tenant.Patch(ref, `metadata: {annotations: {flotilla.dev/rollout-paused: "true"}}`)

	f.Marker()
	f.EU.Await("podtemplate/admins", tf.Is(".metadata.labels.touched", ""))
	other.Await("configmap/app", tf.Is(".metadata.labels.touched", ""))
	f.US.AssertNoWrites(tf.Match{Namespace: f.Namespace, If: func(r tf.Request) bool { return r.Resource != "namespaces" }})
}
