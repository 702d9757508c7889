package e2e

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

// throughContext adds a context as a user does, and connects through it.
func throughContext(t *testing.T, hub *tf.Cluster, cluster ...string) *tf.Cluster {
	t.Helper()
	command := hub.Command("", append([]string{"context"}, cluster...)...)
	name, path := strings.Join(append([]string{"fleet"}, cluster...), "-"), strings.TrimPrefix(command.Env[0], "KUBECONFIG=")
	command.Run(t).OK().Contains("--context " + name)
	config, err := clientcmd.LoadFromFile(path)
	if err != nil {
		t.Fatal(err)
	}
	config.CurrentContext = name
	if err := clientcmd.WriteToFile(*config, path); err != nil {
		t.Fatal(err)
	}
	return tf.Connect(t, name, path).In(hub.Namespace)
}

func TestALockedKubeconfigIsExplained(t *testing.T) {
	t.Parallel()
	command := tf.Shared(t).Hub.Command("", "context")
	lock := strings.TrimPrefix(command.Env[0], "KUBECONFIG=") + ".lock"
	hubOK(t, os.WriteFile(lock, nil, 0o600))
	command.Run(t).Fails("remove " + lock)
	hubOK(t, os.Remove(lock))
	command.Run(t).OK()
}

// podIn returns the name in the fleet of an app's one pod in a member, once that is in a phase.
func podIn(fleet *tf.Cluster, app, cluster string, phase corev1.PodPhase) string {
	name := fleet.AwaitCount(1, "pods", "app="+app+","+v1alpha1.LabelCluster+"="+cluster)[0].GetName()
	fleet.Await("pod/"+name, tf.Is(".status.phase", phase))
	return name
}

// checkStreams runs kubectl's commands that upgrade their connection, over WebSocket and over SPDY.
func checkStreams(t *testing.T, c *tf.Cluster, pod string) {
	t.Helper()
	for _, websockets := range []bool{true, false} {
		kubectl := func(stdin string, args ...string) tf.Command {
			command := c.Command(tf.Tool(t, tf.Current, "kubectl"), args...)
			command.Stdin = stdin
			command.Env = append(command.Env, fmt.Sprint("KUBECTL_REMOTE_COMMAND_WEBSOCKETS=", websockets), fmt.Sprint("KUBECTL_PORT_FORWARD_WEBSOCKETS=", websockets))
			return command
		}
		kubectl("typed", "exec", "-i", "-v=4", pod, "--", "cat").Run(t).OK().Contains("typed").Lacks("fallback")
		kubectl("", "exec", pod, "--", "missing").Run(t).Exits(127)
		forward := kubectl("", "port-forward", "--address=127.0.0.1", pod, ":8080").Start(t)
		forward.AwaitOutput("-> 8080")
		response, err := http.Get("http://" + regexp.MustCompile(`127\.0\.0\.1:\d+`).FindString(forward.Output()))
		if err != nil {
			t.Fatal(err, forward.Output())
		}
		body, _ := io.ReadAll(response.Body)
		_ = response.Body.Close()
		if forward.Kill(); !strings.Contains(string(body), "port 8080 of pod") {
			t.Errorf("the forwarded port answered %q", body)
		}
	}
}

// TestATenantDebugsTheFleetWithKubectl is not parallel: a list leaves out a member that lags, as other tests on the same cores can make it.
func TestATenantDebugsTheFleetWithKubectl(t *testing.T) {
	shared := tf.Shared(t)
	f := shared.In(tf.UniqueName(t))
	f.Asia.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %q}}`, f.Namespace)
	f.Asia.Apply(tf.Deployment("private", "nginx", 1))
	f.Hub.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %q, annotations: {flotilla.dev/clusters: "region!=asia"}}}`, f.Namespace)
	tenant := f.Hub.Tenant()
	tenant.Apply(tf.Deployment("web", "app:1", 1) + tf.Deployment("job", "app:crashing", 1) + tf.Deployment("typo", "app:broken", 1))
	fleet := throughContext(t, tenant.Cluster)
	web, crashing := podIn(fleet, "web", "eu", corev1.PodRunning), podIn(fleet, "job", "us", corev1.PodRunning)

	t.Log("the hub says the cause")
	f.AwaitDistribution("deployment/job", tf.Copy("us", v1alpha1.CopyProgressing, "CrashLoopBackOff", "exited with code 2"))
	f.AwaitDistribution("deployment/typo", tf.Copy("eu", v1alpha1.CopyProgressing, "ErrImagePull", "app:broken"))
	tenant.Flotilla("status").OK().Contains("exited with code 2")
	tenant.Delete("deployment/typo")

	t.Log("kubectl finds and reads the pod")
	fleet.AwaitCount(4, "pods")
	tf.Eventually(t, "pages of one pod", func() error {
		return fleet.Kubectl("get", "pods", "--chunk-size=1").Has(crashing, web, "CrashLoopBackOff")
	})
	fleet.Kubectl("get", "pods", "--field-selector=metadata.name="+web).OK().Contains(web).Lacks(crashing)
	fleet.Kubectl("describe", "pod", crashing).OK().Contains("flotilla.dev/cluster=us", "Exit Code:    2", "[us] back-off")
	tf.Eventually(t, "the members' events", func() error {
		return fleet.Kubectl("describe", "deployment/web").Has("[eu] Scaled up", "[us] Scaled up")
	})
	tf.Eventually(t, "a pod's events", func() error {
		return fleet.Kubectl("events", "--for=pod/"+crashing).Lacks("Scaled").Has("Pod/" + crashing)
	})
	fleet.Kubectl("logs", crashing).OK().Contains("panic: simulated crash")
	fleet.Command(tf.Tool(t, tf.Current, "kubectl"), "logs", "-f", "deployment/web").Start(t).AwaitOutput("still simulated")
	checkStreams(t, fleet, web)
	attach := fleet.Command(tf.Tool(t, tf.Current, "kubectl"), "attach", web)
	attach.Run(t).OK()
	back := filepath.Join(tf.TempDir(t), "back")
	fleet.Kubectl("cp", tf.WriteFile(t, "note", "there and back"), web+":/tmp/note").OK()
	fleet.Kubectl("cp", web+":/tmp/note", back).OK()
	if text, _ := os.ReadFile(back); string(text) != "there and back" {
		t.Errorf("cp brought back %q", text)
	}

	t.Log("top shows the members that have metrics, and names the others")
	defer f.EU.Proxy.Answer(tf.Match{Resource: "pods", Namespace: f.Namespace, If: func(r tf.Request) bool { return r.Group == "metrics.k8s.io" }},
		func(w http.ResponseWriter, _ *http.Request) {
			_, _ = fmt.Fprintf(w, `{"kind": "PodMetricsList", "apiVersion": "metrics.k8s.io/v1beta1", "items": [{"metadata": {"name": %q, "namespace": %q},
				"containers": [{"name": "app", "usage": {"cpu": "7m", "memory": "3Mi"}}]}]}`, strings.TrimSuffix(web, ".eu"), f.Namespace)
		})()
	tf.Eventually(t, "top", func() error { return fleet.Kubectl("top", "pod").Has(web, "7m", "of us are missing") })

	t.Log("the tenant reaches no other namespace, cluster or member's own pod")
	f.EU.Apply(`{apiVersion: v1, kind: Pod, metadata: {name: own, labels: {flotilla.dev/federation: flotilla}}, spec: {containers: [{name: a, image: a}]}}`)
	fleet.Await("pod/own.eu", tf.Is(".status.phase", "Running"))
	private := f.Asia.AwaitCount(1, "pods")[0].GetName() + ".asia"
	for command, refusal := range map[string]string{
		"exec own.eu -- hostname": "own pod", "attach own.eu": "own pod", "port-forward own.eu :80": "own pod", "delete pod own.eu": "own pod",
		"get pod " + private: "NotFound", "logs " + private: "NotFound", "get pods -A": "Forbidden", "get events -n kube-system": "Forbidden",
		"label pod " + web + " a=b": "does not change it", "get --raw /flotilla/v1/clusters/eu/api/v1/secrets": "clusters/proxy",
	} {
		fleet.Kubectl(strings.Fields(command)...).Fails(refusal)
	}
	tenant.Flotilla("context", "eu").Fails("cannot get clusters/proxy")
	throughContext(t, f.Hub.Account().Bind("view").Cluster).Kubectl("exec", web, "--", "hostname").Fails("pods/exec")
	admin := throughContext(t, f.Hub.Cluster)
	tf.Eventually(t, "all namespaces", func() error { return admin.Kubectl("get", "pods", "-A").Lacks(private).Has(web) })

	t.Log("kubectl and an informer follow a deletion")
	watching := fleet.Command(tf.Tool(t, tf.Current, "kubectl"), "get", "pods", "--watch", "--output-watch-events", "-l=app=web").Start(t)
	watching.AwaitOutput(web)
	factory := informers.NewSharedInformerFactoryWithOptions(admin.Clientset, 0)
	store := factory.Core().V1().Pods().Informer().GetStore()
	factory.Start(t.Context().Done())
	holds := func(pod string, want bool) {
		tf.Eventually(t, "the informer's "+pod, func() error {
			if keys := store.ListKeys(); slices.Contains(keys, f.Namespace+"/"+pod) != want {
				return fmt.Errorf("it has %v", keys)
			}
			return nil
		})
	}
	holds(web, true)
	fleet.Kubectl("delete", "pod", web).OK()
	watching.AwaitOutput("DELETED")
	holds(web, false)
	holds(podIn(fleet, "web", "eu", corev1.PodRunning), true)
	holds(private, false)

	t.Log("a member that hangs is named, and the others answer")
	defer f.US.Proxy.Hang(tf.Match{Verb: "list", Resource: "pods", Namespace: f.Namespace, If: func(r tf.Request) bool { return r.Query.Get("limit") == "250" }})()
	tf.Eventually(t, "a warning", func() error {
		return fleet.Kubectl("get", "pods").Lacks(crashing).Has("own.eu", "the pods of us are missing")
	})
}

func TestAMembersEndpointNeedsTheRightToProxy(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(tf.Deployment("web", "app:1", 1))
	f.AwaitReady("deployment/web")
	pod := f.EU.AwaitCount(1, "pods")[0].GetName()
	reader := f.Hub.Account().GrantEverywhere(`{apiGroups: [flotilla.dev], resources: [clusters/proxy], resourceNames: [eu], verbs: [get]}`)
	eu := throughContext(t, reader.Cluster, "eu")
	eu.Kubectl("get", "pods,nodes").OK().Contains(pod, "simulated").Lacks(pod + ".eu")
	eu.Kubectl("delete", "pod", pod).Fails("cannot delete clusters/proxy")
	eu.Kubectl("exec", pod, "--", "hostname").Fails("cannot create clusters/proxy")
	reader.Flotilla("context", "us").Fails("cannot get clusters/proxy")
	throughContext(t, f.Hub.Cluster, "eu").Kubectl("exec", pod, "--", "hostname").OK().Contains(pod)
	f.Flotilla("context", "atlantis").Fails("not found")

	t.Log("the shell completes names")
	f.Flotilla("__complete", "drain", "").OK().Contains("asia\neu\nus\n")
	f.Flotilla("__complete", "rollout", "status", "dep").OK().Contains("deployment/web\n")
}

// checkAudited requires an entry of the audit log that names the user of an exec.
func checkAudited(t *testing.T, path, pod string) {
	t.Helper()
	tf.Eventually(t, "the audit log has the exec", func() error {
		text, err := os.ReadFile(path)
		for line := range strings.Lines(string(text)) {
			var entry struct {
				User      struct{ Username string }
				ObjectRef struct{ Name, Subresource string }
			}
			if json.Unmarshal([]byte(line), &entry) == nil && entry.ObjectRef.Name == pod && entry.ObjectRef.Subresource == "exec" && strings.Contains(entry.User.Username, "account-") {
				return nil
			}
		}
		return fmt.Errorf("not in %s (%w)", text, err)
	})
}
