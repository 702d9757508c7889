package e2e

import (
	"bytes"
	"crypto/tls"
	"encoding/base64"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/internal/install/pki"
	"github.com/flotilla-k8s/flotilla/test/testfleet"
)

// installHost is a host cluster, seen in the hub's namespace, with a kubeconfig that init may write to.
type installHost struct {
	*testfleet.Cluster
	t          *testing.T
	kubeconfig string
}

func newInstallHost(t *testing.T, cluster *testfleet.Cluster) *installHost {
	t.Helper()
	text, err := os.ReadFile(cluster.Kubeconfig)
	if err != nil {
		t.Fatal(err)
	}
	return &installHost{Cluster: cluster.For(t).In("flotilla-system"), t: t, kubeconfig: testfleet.WriteFile(t, "kubeconfig", string(text))}
}

func (h *installHost) run(args ...string) testfleet.Result {
	h.t.Helper()
	return h.start(args...).Wait()
}

func (h *installHost) start(args ...string) *testfleet.Running {
	h.t.Helper()
	return testfleet.Command{Args: args, Env: []string{"KUBECONFIG=" + h.kubeconfig}}.Start(h.t)
}

// killWithin kills a command at a random moment. That may leave the kubeconfig locked, which is the user's to undo.
func (h *installHost) killWithin(draw *rand.Rand, limit time.Duration, args ...string) {
	h.t.Helper()
	running := h.start(args...)
	time.Sleep(time.Duration(draw.Int64N(int64(limit))))
	running.Kill()
	hubOK(h.t, os.RemoveAll(h.kubeconfig+".lock"))
}

// hub connects through the context that init wrote.
func (h *installHost) hub(name string) *testfleet.Cluster {
	h.t.Helper()
	config, err := clientcmd.LoadFromFile(h.kubeconfig)
	if err != nil {
		h.t.Fatal(err)
	}
	if config.CurrentContext != h.Name {
		h.t.Fatalf("init changed the current context to %s", config.CurrentContext)
	}
	config.CurrentContext = name
	text, err := clientcmd.Write(*config)
	if err != nil {
		h.t.Fatal(err)
	}
	return testfleet.Connect(h.t, name, testfleet.WriteFile(h.t, "hub.kubeconfig", string(text)))
}

func (h *installHost) secret(name string) *corev1.Secret {
	h.t.Helper()
	secret := &corev1.Secret{}
	if err := h.Client.Get(h.t.Context(), client.ObjectKey{Namespace: h.Namespace, Name: name}, secret); err != nil {
		h.t.Fatal(err)
	}
	return secret
}

// ageCertificate swaps one of a hub's certificates for one with an hour left, and returns a check that it was renewed.
func (h *installHost) ageCertificate(hub string) (renewed func() error) {
	h.t.Helper()
	keys := h.secret(hub + "-pki")
	files := pki.Files(keys.Data)
	if err := files.EnsureHub(pki.Hub{Lifetime: time.Hour}); err != nil {
		h.t.Fatal(err)
	}
	if err := h.Client.Update(h.t.Context(), keys); err != nil {
		h.t.Fatal(err)
	}
	return func() error {
		stored, mounted := pki.Files(h.secret(hub+"-pki").Data).Pair(pki.Controller), pki.Files(h.secret(hub+"-controller-manager").Data).Pair(pki.Controller)
		pair, err := tls.X509KeyPair(mounted.Cert, stored.Key)
		if err == nil && time.Until(pair.Leaf.NotAfter) < 300*24*time.Hour {
			err = fmt.Errorf("it ends on %s", pair.Leaf.NotAfter)
		}
		return err
	}
}

func federationFile(t *testing.T, spec string) string {
	t.Helper()
	return testfleet.WriteFile(t, "federation.yaml", "apiVersion: flotilla.dev/v1alpha1\nkind: Federation\nspec: "+spec+"\n")
}

const (
	containerArgs  = ".spec.template.spec.containers[0].args"
	containerImage = ".spec.template.spec.containers[0].image"
	// A simulated hub answers nowhere, and init does not dial a ClusterIP one.
	insideOnly = "--api-server-service-type=ClusterIP"
)

// TestInit runs in a host whose pods are simulated. Each part has a hub and a namespace of its own.
func TestInit(t *testing.T) {
	t.Parallel()
	cluster := testfleet.StartMember(t, 1).Cluster
	part := func(name string, test func(*testing.T, *installHost)) {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			host := newInstallHost(t, cluster)
			host.Cluster = host.In(name)
			test(t, host)
		})
	}

	part("rerun", func(t *testing.T, host *installHost) {
		note := `{name: note, data: "{apiVersion: v1, kind: ConfigMap, metadata: {name: note}}"}`
		first := federationFile(t, "{guard: {maxRemovals: 7}, defaultPlacement: None, addons: [{name: network-policy}, "+note+"]}")
		host.run("init", "rerun", "-n", "rerun", insideOnly, "--image=registry.example/flotilla:broken", "--config", first, "--timeout=1s",
			"--controllermanager-arg-overrides=--controllers=services=false,ingresses=false").
			Fails("still waiting at the end of --timeout")
		testfleet.Eventually(t, "init names the stuck pod", func() error {
			return host.run("init", "rerun", "--timeout=1s").Has("pod rerun-etcd-0 cannot start (ErrImagePull)", "flotilla:broken")
		})
		keys := host.secret("rerun-pki")
		host.Get("configmap/note")
		claim := host.Get("pvc/data-rerun-etcd-0")

		second := federationFile(t, "{defaultPlacement: None, addons: [{name: network-policy}]}")
		host.run("init", "rerun", "--image=registry.example/flotilla:v2", "--config", second, "--controllermanager-arg-overrides=--controllers=jobs=false").
			OK().Contains("Deleted ConfigMap note", "port-forward")
		for _, ref := range []string{"deployment/rerun-controller-manager", "deployment/rerun-apiserver"} {
			workload := host.Get(ref, testfleet.Is(containerImage, "registry.example/flotilla:v2"), testfleet.Has(containerArgs,
				"--controllers=services=false,ingresses=false", "--controllers=jobs=false", "--default-placement=None"))
			if testfleet.Has(containerArgs, "--guard-max-removals")(workload) == nil {
				t.Errorf("%s keeps a setting that was taken out of the file", ref)
			}
		}
		host.Get("networkpolicy/rerun-etcd")
		host.Absent("configmap/note")
		// The only news is that etcd has now run.
		keys.Data[pki.Formed] = []byte("true")
		formed := host.secret("rerun-pki")
		if !maps.EqualFunc(formed.Data, keys.Data, bytes.Equal) {
			t.Error("a rerun changed the keys")
		}
		host.run("init", "rerun").OK()
		host.Get("secret/rerun-pki", testfleet.Is(".metadata.resourceVersion", formed.ResourceVersion))

		renewed := host.ageCertificate("rerun")
		host.run("init", "rerun").OK()
		if err := renewed(); err != nil {
			t.Errorf("a rerun did not renew a certificate: %v", err)
		}
		host.run("init", "rerun", "--etcd-persistent-storage=false").Fails("cannot change", "--delete-data")

		host.run("deinit", "rerun").OK().Contains("data, keys and settings stay")
		host.Absent("deployment/rerun-apiserver", "statefulset/rerun-etcd", "service/rerun-apiserver", "secret/rerun-kubeconfig", "networkpolicy/rerun-etcd")
		host.run("init", "rerun").OK()
		host.Get("deployment/rerun-apiserver", testfleet.Is(containerImage, "registry.example/flotilla:v2"))
		host.Get("pvc/data-rerun-etcd-0", testfleet.Is(".metadata.uid", claim.GetUID()))
		host.Get("secret/rerun-pki", testfleet.Is(`.data.ca\.key`, base64.StdEncoding.EncodeToString(keys.Data["ca.key"])))

		host.Delete("secret/rerun-pki")
		host.run("init", "rerun").Fails("new keys could not read its data")
		host.run("deinit", "rerun", "--delete-data").OK()
		host.Absent("pvc/data-rerun-etcd-0", "secret/rerun-install")
		host.run("deinit", "rerun").Fails("no hub called rerun")
	})

	part("stopping", func(t *testing.T, host *installHost) {
		host.run("init", "stopping", "-n", "stopping", insideOnly).OK()
		labels := testfleet.Field(host.Get("deployment/stopping-apiserver"), ".spec.selector.matchLabels")
		host.Patch("namespace/stopping", `{metadata: {labels: {pod-security.kubernetes.io/enforce: privileged}}}`)
		host.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: old, labels: %s},
			spec: {nodeName: lost, terminationGracePeriodSeconds: 3600, containers: [{name: a, image: a}]}}`, labels)
		host.Delete("pod/old")
		host.run("init", "stopping", "--timeout=1s").Fails("pod old is stopping")
		// A lost node never ends its pods, so the wait is over with the grace period.
		hubOK(t, host.Client.Delete(t.Context(), host.Get("pod/old"), client.GracePeriodSeconds(1)))
		host.run("init", "stopping").OK()
		host.Get("pod/old")
	})

	part("kubefed", func(t *testing.T, host *installHost) {
		host.run("init", "v1", "--host-cluster-context="+host.Name, "--federation-system-namespace=kubefed", "--wait=false",
			"--dns-provider=coredns", "--dns-zone-name=example.com.", "--dns-provider-config="+testfleet.WriteFile(t, "dns.conf", "[Global]"),
			"--image=registry.example/flotilla:v1", "--image-pull-policy=Always", "--image-pull-secrets=pull", "--etcd-image=etcd:3.1.10",
			"--etcd-pv-capacity=1Gi", "--etcd-pv-storage-class=fast", "--node-selector=a=b,c=d", "--apiserver-enable-basic-auth=false",
			"--api-server-service-type=NodePort", "--api-server-advertise-address=127.0.0.9", "--logtostderr", "-v=0").
			OK().Contains("warning: --etcd-image is ignored", "--logtostderr")
		host.Get("statefulset/v1-etcd",
			testfleet.Is(".spec.volumeClaimTemplates[0].spec.storageClassName", "fast"),
			testfleet.Is(".spec.volumeClaimTemplates[0].spec.resources.requests.storage", "1Gi"),
			testfleet.Is(".spec.template.spec.nodeSelector", `{"a":"b","c":"d"}`),
			testfleet.Is(".spec.template.spec.imagePullSecrets[0].name", "pull"),
			testfleet.Is(".spec.template.spec.containers[0].imagePullPolicy", "Always"))
		host.Get("deployment/v1-controller-manager", testfleet.Has(containerArgs, `"--dns-zone=example.com"`, "--dns-provider=coredns"))
		if got := string(host.secret("v1-dns-provider").Data["config"]); got != "[Global]" {
			t.Errorf("the DNS provider's file is stored as %q", got)
		}
		port := testfleet.Field(host.Get("service/v1-apiserver"), ".spec.ports[0].nodePort")
		config, err := clientcmd.LoadFromFile(host.kubeconfig)
		if err != nil || config.Clusters["v1"].Server != "https://127.0.0.9:"+port {
			t.Errorf("the context has %+v, %v", config.Clusters["v1"], err)
		}
		host.run("init", "v1", "--timeout=2s").Fails("is not scheduled", "node affinity/selector")

		fresh := filepath.Join(t.TempDir(), "kubeconfig")
		testfleet.Flotilla(t, "init", "v1", "--kubeconfig", fresh, "--credentials-kubeconfig", host.Kubeconfig, "--wait=false",
			"--reset-settings", insideOnly, "--etcd-pv-capacity=1Gi", "--etcd-pv-storage-class=fast").OK()
		host.Get("statefulset/v1-etcd", testfleet.Is(".spec.template.spec.nodeSelector", ""))
		if config, err = clientcmd.LoadFromFile(fresh); err != nil || len(config.Contexts) != 1 || config.Contexts["v1"] == nil {
			t.Errorf("a new kubeconfig should hold only the hub's context: %v", err)
		}
		host.run("version", "--short").OK().Contains("Client Version: ", "Server Version: v1.")
	})

	part("shared", func(t *testing.T, host *installHost) {
		host.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: shared}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}, data: {a: b}}`)
		host.Await("serviceaccount/default")
		host.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: theirs}, spec: {containers: [{name: a, image: a}]}}`)
		refused := func(spec string, texts ...string) {
			t.Helper()
			host.run("init", "shared", "-n", "shared", insideOnly, "--config", federationFile(t, spec)).Fails(texts...)
			host.Absent("secret/shared-install", "service/shared-etcd")
		}
		refused(`{addons: [{name: a, data: "{apiVersion: v1, kind: ConfigMap, metadata: {name: theirs}}"}]}`, "ConfigMap theirs already exists")
		refused(`{addons: [{name: a, data: "{apiVersion: example.com/v1, kind: Widget, metadata: {name: w}}"}]}`, "the host has no kind Widget")
		refused(`{addons: [{name: a, data: "{apiVersion: v1, kind: Service, metadata: {name: s}}"}]}`, "spec.ports: Required")
		host.run("init", host.Name, "-n", "shared", insideOnly).Fails("that init did not write")

		host.run("init", "shared", "-n", "shared", insideOnly, "--etcd-servers=https://etcd.invalid:2379").OK().Contains("already has pods")
		host.Get("namespace/shared", testfleet.Is(`.metadata.labels.pod-security\.kubernetes\.io/enforce`, ""))
		host.Get("deployment/shared-apiserver", testfleet.Has(containerArgs, "--etcd-servers=https://etcd.invalid:2379", "--etcd-prefix=/flotilla/shared"))
		host.Absent("statefulset/shared-etcd", "secret/shared-etcd")
		host.run("deinit", "shared", "--delete-data").OK()
		host.Get("configmap/theirs")
		host.Get("pod/theirs")
	})
}
