package e2e

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"filippo.io/age"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

// TestAnInstalledHubOutlivesItsHost takes one hub through all that can happen to it, since each start of its pods is costly.
func TestAnInstalledHubOutlivesItsHost(t *testing.T) {
	t.Parallel()
	draw := seeded(t)
	host, runner := hostThatRunsPods(t)
	member := tf.StartMember(t, 1)
	key, err := age.GenerateX25519Identity()
	hubOK(t, err)
	host.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: flotilla-system}}
---
{apiVersion: v1, kind: PersistentVolumeClaim, metadata: {name: offsite}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}`)
	host.run("init", "prod", "--image", runnableImage, "--timeout=3m",
		"--config", federationFile(t, fmt.Sprintf("{addons: [{name: backup}], backup: {claim: offsite, every: 3s, keep: 2, recipients: [%s]}}", key.Recipient()))).OK()
	hub := host.hub("prod")
	hub.Join(member)
	tenant := tf.Connect(t, "tenant", tf.WriteFile(t, "kubeconfig", hub.Flotilla("kubeconfig", "ci", "--role=edit").OK().Stdout))
	hub.Apply(`{apiVersion: v1, kind: Secret, metadata: {name: key}, stringData: {a: b}}`)
	before := member.Await("secret/key")

	t.Log("the addon keeps the latest backups")
	var backups []string
	written := time.Now()
	tf.Eventually(t, "two backups have the Secret", func() error {
		backups, _ = filepath.Glob(filepath.Join(runner.Claim(v1alpha1.SystemNamespace, "offsite"), "hub-*"))
		last, _ := time.Parse(time.RFC3339, tf.Field(hub.In(v1alpha1.SystemNamespace).Get("configmap/fleet"), ".data.lastBackup"))
		if len(backups) != 2 || last.Sub(written) < 6*time.Second {
			return fmt.Errorf("there are %v, the last from %s", backups, last)
		}
		return nil
	})
	contents, err := os.ReadFile(backups[1])
	hubOK(t, err)
	backup, identity := tf.WriteFile(t, "hub.backup", string(contents)), "--identity="+tf.WriteFile(t, "key", key.String())
	lost, _ := strconv.Atoi(hub.Apply(tf.ConfigMap("later", "a")).GetResourceVersion())
	member.Await("configmap/later")

	t.Log("with nothing left in the host, one command brings the hub back, although it is interrupted")
	restore := []string{"init", "prod", "--image", runnableImage, "--timeout=3m", "--restore", backup, identity}
	host.run(restore...).Fails("only makes a new one")
	host.run("init", "other", "--restore", backup, identity).Fails(`"prod"`)
	host.run("deinit", "prod", "--delete-data").OK()
	hubOK(t, os.RemoveAll(runner.Claim(v1alpha1.SystemNamespace, "data-prod-etcd-0")))
	member.Proxy.Forget()
	host.killWithin(draw, 4*time.Second, restore...)
	if result := host.run(restore...); result.Has("only makes a new one") != nil {
		result.OK().Contains("is paused")
	}
	restored := tenant.Await("secret/key", tf.Is(".data.a", "Yg=="))
	if revision, _ := strconv.Atoi(restored.GetResourceVersion()); revision <= lost {
		t.Errorf("the revision went from %d back to %d", lost, revision)
	}
	hub.In(v1alpha1.SystemNamespace).Get("configmap/fleet", tf.Is(".data.paused", "true"))
	hub.Absent("configmap/later")
	hub.Await(clusterRef(member.Name), tf.Is(".status.strayCount", 1))
	member.AssertNoWrites(tf.Match{Resource: "secrets"})
	hub.Flotilla("resume").OK()

	t.Log("etcd goes from one replica to three, and one that loses its volume joins again")
	writer := startAcknowledgedWrites(t, hub)
	host.run("init", "prod", "--timeout=3m", "--config", federationFile(t, "{etcd: {replicas: 3}}")).OK()
	replicas := runner.Containers("prod-etcd")
	draw.Shuffle(len(replicas), func(i, j int) { replicas[i], replicas[j] = replicas[j], replicas[i] })
	replicas[0].Kill()
	hubOK(t, os.RemoveAll(filepath.Join(runner.Claim(v1alpha1.SystemNamespace, "data-"+replicas[0].Name), "data")))
	replicas[0].Revive()
	tf.Eventually(t, replicas[0].Name+" is back", func() error {
		if !replicas[0].Ready() || replicas[0].Starts() < 2 {
			return errors.New("it is not ready")
		}
		return nil
	})
	// The quorum now depends on it.
	replicas[1].Kill()
	count := writer.count()
	tf.Eventually(t, "the hub takes writes", func() error {
		if writer.count() < count+3 {
			return errors.New("it takes none")
		}
		return nil
	})
	replicas[1].Revive()

	t.Log("its keys are rotated, although that is interrupted too")
	rotate := []string{"--context=prod", "rotate", "--host-cluster-context", host.Name}
	host.run("--context=prod", "rotate", "authority").Fails("--host-cluster-context")
	host.killWithin(draw, 10*time.Second, append(rotate, allKeys...)...)
	host.run(append(rotate, allKeys...)...).OK()
	tenant.Get("secret/key")
	names := writer.stop()
	host.run(append(rotate, "--finish")...).OK()
	awaitLockedOut(t, tenant)
	awaitLockedOut(t, hub)
	hub = host.hub("prod")
	hub.Get("secret/key", tf.Is(".data.a", "Yg=="))
	for _, name := range names {
		hub.Get("configmap/" + name)
		member.Await("configmap/" + name)
	}
	member.Get("secret/key", tf.Is(".metadata.resourceVersion", before.GetResourceVersion()))
}
