package main

import (
	"os"
	"os/exec"
	"testing"

	"github.com/flotilla-k8s/flotilla/internal/testfleet"
)

func TestMain(m *testing.M) { testfleet.Main(m) }

// TestPlatform builds this command, and has the fixture run it as the hub, the members and the CLI.
func TestPlatform(t *testing.T) {
	if os.Getenv("FLOTILLA_REQUIRE_TOOLS") != "1" {
		t.Skip("skipped: this test builds another binary, and runs only with FLOTILLA_REQUIRE_TOOLS=1")
	}
	binary := testfleet.Path(t, "dist", "e2e", "minikube")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, ".").CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Setenv("FLOTILLA_BINARY", binary)
	f := testfleet.New(t, testfleet.Options{Members: 2, Unjoined: 2})
	taken, declined := f.EU, f.US
	taken.Patch("node/simulated", `{metadata: {labels: {minikube.k8s.io/name: laptop}}}`)

	t.Run("as a member", func(t *testing.T) {
		f := f.For(t)
		f.Join(f.Members...)
		f.Hub.Apply(`{apiVersion: v1, kind: Service, metadata: {name: web}, spec: {type: LoadBalancer, ports: [{port: 80}]}}`)
		taken.For(t).Await("service/web", testfleet.Is(".spec.type", "NodePort"))
		declined.For(t).Await("service/web", testfleet.Is(".spec.type", "LoadBalancer"))
		f.Hub.Get("service/web", testfleet.Is(".spec.type", "LoadBalancer"))
	})

	t.Run("as a host", func(t *testing.T) {
		host := taken.For(t).In("flotilla-system")
		host.Flotilla("init", "prod", "--wait=false").OK().Contains("Profile laptop")
		host.Get("service/prod-apiserver", testfleet.Is(".spec.type", "NodePort"))
		host.Get("statefulset/prod-etcd", testfleet.Is(".spec.volumeClaimTemplates[0].spec.storageClassName", "standard"))

		other := declined.For(t).In("flotilla-system")
		other.Flotilla("init", "prod", "--wait=false").OK().Lacks("Profile")
		other.Get("service/prod-apiserver", testfleet.Is(".spec.type", "LoadBalancer"))
	})
}
