package e2e

import (
	"fmt"
	"testing"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

// watchLag is how long a watch stays behind. A hub that did not wait for it would write in a fraction of that time.
const watchLag = 2 * time.Second

// requireNoWritesFor watches for what a fence cannot show, since a fence would itself wait for the stale watch.
func requireNoWritesFor(t *testing.T, period time.Duration, m *tf.Member, match tf.Match) {
	t.Helper()
	tf.Throughout(t, period, m.Name+" is not written to", func() error {
		if writes := m.Proxy.Writes(match); len(writes) > 0 {
			return fmt.Errorf("it got %v", writes)
		}
		return nil
	})
}

// Each kind has its own watch, so the controllers can see an object before what was stored ahead of it.
func TestNothingIsSentOnAStaleWatch(t *testing.T) {
	t.Parallel()
	fleet, hubProxy := tf.NewSplit(t, 2)
	for _, m := range fleet.Members {
		fleet.Hub.Patch(clusterRef(m.Name), `{metadata: {labels: {tier: gold}}}`)
	}

	for resource, excludeUS := range map[string]func(*tf.Fleet){
		"placements": func(f *tf.Fleet) { f.Hub.Apply(policyYAML("Placement", "eu", `{clusters: {names: [eu]}}`)) },
		"namespaces": func(f *tf.Fleet) {
			f.Hub.Patch("namespace/"+f.Namespace, `{metadata: {annotations: {flotilla.dev/clusters: region=eu}}}`)
		},
		"clusters": func(f *tf.Fleet) { f.Hub.Patch(clusterRef("us"), `{metadata: {labels: {tier: silver}}}`) },
	} {
		t.Run("of "+resource, func(t *testing.T) {
			f := fleet.NewNamespace(t)
			f.Hub.Patch(clusterRef("us"), `{metadata: {labels: {tier: gold}}}`)
			f.Await("namespace/" + f.Namespace)
			f.Marker()

			lift := hubProxy.HoldEvents(tf.Match{Resource: resource})
			defer lift()
			excludeUS(f)
			f.Hub.Apply(annotatedConfigMap("private", v1alpha1.AnnotationClusters, "tier=gold"))
			requireNoWritesFor(t, watchLag, f.US, tf.Match{Namespace: f.Namespace, Name: "private"})
			lift()
			f.AwaitOnlyIn("configmap/private", f.EU)
		})
	}

	for name, c := range map[string]struct {
		watch tf.Match
		args  []string
	}{
		"of a member's pause":  {tf.Match{Resource: "clusters"}, []string{"us"}},
		"of the fleet's pause": {tf.Match{Resource: "configmaps", Namespace: v1alpha1.SystemNamespace}, nil},
	} {
		t.Run(name, func(t *testing.T) {
			f := fleet.NewNamespace(t)
			f.Hub.Apply(tf.Deployment("web", "app:1", 0))
			f.AwaitReady("deployment/web")
			f.Marker()

			lift := hubProxy.HoldEvents(c.watch)
			defer lift()
			// The command may return at once, or wait until the controllers know. Either way, no write may follow it.
			pause := f.Hub.Command("", append([]string{"pause"}, c.args...)...).Start(t)
			defer f.Hub.Command("", append([]string{"resume"}, c.args...)...).Run(t)
			select {
			case <-pause.Done():
			case <-time.After(watchLag):
				lift()
			}
			pause.Wait().OK()
			f.US.Proxy.Forget()
			f.Hub.Apply(tf.Deployment("web", "app:2", 0))
			requireNoWritesFor(t, watchLag, f.US, tf.Match{})
			lift()
			f.AwaitDistribution("deployment/web", tf.Copy("us", v1alpha1.CopyPaused))
			f.Hub.Fence()
			f.US.AssertNoWrites(tf.Match{})
		})
	}
}

// A member may take a field over just before a change arrives, and so before its watch has said so.
func TestAWriteOnAStaleWatchKeepsWhatIsTheMembers(t *testing.T) {
	t.Parallel()
	fleet := tf.New(t, tf.Options{Members: 1})

	t.Run("replicas", func(t *testing.T) {
		f := fleet.NewNamespace(t)
		f.Hub.Apply(tf.Deployment("web", "web:1", 2))
		f.AwaitReady("deployment/web")
		defer f.EU.Proxy.HoldEvents(tf.Match{Resource: "deployments"})()
		f.EU.Apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
spec: {minReplicas: 2, maxReplicas: 10, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}}}`)
		f.EU.Patch("deployment/web", `spec: {replicas: 7}`, "scale")
		f.Hub.Apply(tf.Deployment("web", "web:2", 2))
		f.EU.Await("deployment/web", tf.Is(tf.Image, "web:2"))
		f.EU.Get("deployment/web", tf.Is(".spec.replicas", 7))
	})

	t.Run("caBundle", func(t *testing.T) {
		f := fleet.NewNamespace(t)
		ref := "validatingwebhookconfiguration/" + f.Namespace
		f.Hub.Apply(webhookYAML(f.Namespace, 5))
		f.AwaitReady(ref)
		defer f.EU.Proxy.HoldEvents(tf.Match{Resource: "validatingwebhookconfigurations"})()
		f.EU.Patch(ref, `[{op: replace, path: /webhooks/0/clientConfig/caBundle, value: ZXU=}]`)
		f.Hub.Apply(webhookYAML(f.Namespace, 7))
		f.EU.Await(ref, tf.Is(".webhooks[0].timeoutSeconds", 7))
		f.EU.Get(ref, tf.Is(".webhooks[0].clientConfig.caBundle", "ZXU="))
	})
}
