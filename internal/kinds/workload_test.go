package kinds_test

import (
	"fmt"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

func TestReferences(t *testing.T) {
	obj := parse(t, `{apiVersion: batch/v1, kind: CronJob, metadata: {namespace: s}, spec: {jobTemplate: {spec: {template: {spec: {
		serviceAccountName: runner, imagePullSecrets: [{name: pull}],
		initContainers: [{envFrom: [{configMapRef: {name: a}}]}],
		containers: [{env: [{valueFrom: {secretKeyRef: {name: key}}}, {valueFrom: {configMapKeyRef: {name: a}}}]}],
		volumes: [{name: v, secret: {secretName: tls}}, {persistentVolumeClaim: {claimName: data}},
			{projected: {sources: [{configMap: {name: b}}]}}, {csi: {nodePublishSecretRef: {name: csi}}}]}}}}}}`)
	const want = "[ConfigMap/s/a ConfigMap/s/b PersistentVolumeClaim/s/data Secret/s/csi Secret/s/key Secret/s/pull Secret/s/tls ServiceAccount/s/runner]"
	if got := fmt.Sprint(kindOf(obj).References(obj)); got != want {
		t.Errorf("got %s", got)
	}
}

func TestWorkload(t *testing.T) {
	job := parse(t, `{apiVersion: batch/v1, kind: Job, metadata: {name: j}, spec: {completions: 8, completionMode: Indexed, template: {spec: {
		initContainers: [{resources: {requests: {memory: 1Gi}}}, {restartPolicy: Always, resources: {requests: {cpu: 100m}}}],
		containers: [{resources: {requests: {memory: 64Mi}, limits: {cpu: 200m, memory: 2Gi}}}]}}}}`)
	replicas, completions, indivisible, requests, ok := kindOf(job).Workload(job)
	if got := fmt.Sprint(replicas, *completions, indivisible, requests.Cpu(), requests.Memory(), ok); got != "1 8 true 300m 1Gi true" {
		t.Errorf("got %s", got)
	}
	if selector, ok := kindOf(job).PodSelector(job); !ok || selector.String() != "batch.kubernetes.io/job-name=j" {
		t.Errorf("the selector is %v", selector)
	}
	daemons := parse(t, `{apiVersion: apps/v1, kind: DaemonSet}`)
	if _, _, _, _, ok := kindOf(daemons).Workload(daemons); ok {
		t.Error("a DaemonSet has replicas")
	}
}

func TestSetShare(t *testing.T) {
	share := v1alpha1.Assignment{Replicas: new(int32(3)), MinReplicas: new(int32(1)), Completions: new(int32(5))}
	for kind, spec := range map[string]string{
		`apiVersion: apps/v1, kind: Deployment`:                     `{replicas: 3}`,
		`apiVersion: batch/v1, kind: Job`:                           `{parallelism: 3, completions: 5}`,
		`apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler`: `{maxReplicas: 3, minReplicas: 1}`,
		`apiVersion: v1, kind: Service`:                             `{}`,
	} {
		obj := parse(t, `{%s, spec: {}}`, kind)
		kindOf(obj).SetShare(obj, share)
		if diff := cmp.Diff(parse(t, `{%s, spec: %s}`, kind, spec), obj); diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}
}
