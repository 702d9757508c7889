package written_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/flotilla-k8s/flotilla/internal/written"
)

// Defaults are tested against the real defaulter, in internal/hub/upstream.
func TestExtract(t *testing.T) {
	for _, c := range []struct{ name, apiVersion, kind, stored, want string }{
		{
			"bookkeeping", "v1", "ConfigMap",
			`metadata: {name: a, namespace: b, uid: u, resourceVersion: "3", generateName: a-, finalizers: [x/y], ownerReferences: [{name: o}],
			  labels: {flotilla.dev/target: both}, annotations: {note: kept, flotilla.dev/keep: "true", federation.alpha.kubernetes.io/cluster-selector: "[]"}}, data: {k: ""}`,
			`metadata: {name: a, namespace: b, annotations: {note: kept}}, data: {k: ""}`,
		},
		{
			"namespace", "v1", "Namespace",
			`metadata: {name: a, labels: {kubernetes.io/metadata.name: a, team: x}}, spec: {finalizers: [kubernetes]}, status: {phase: Active}`,
			`metadata: {name: a, labels: {team: x}}`,
		},
		{
			"only the node port that was sent", "v1", "Service",
			`metadata: {name: a, managedFields: [{manager: helm, operation: Update, fieldsV1: {"f:spec": {"f:ports": {
			   'k:{"port":53,"protocol":"TCP"}': {"f:port": {}}, 'k:{"port":53,"protocol":"UDP"}': {"f:nodePort": {}}}}}}]},
			 spec: {clusterIP: 10.0.0.1, clusterIPs: [10.0.0.1], ipFamilies: [IPv4], ipFamilyPolicy: SingleStack, healthCheckNodePort: 30001,
			   ports: [{port: 53, protocol: TCP, nodePort: 30002}, {port: 53, protocol: UDP, nodePort: 30007}]}`,
			`metadata: {name: a}, spec: {ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP, nodePort: 30007}]}`,
		},
		{
			"blanks that ask for an allocation", "v1", "Service",
			`metadata: {name: a, annotations: {kubectl.kubernetes.io/last-applied-configuration: '{"spec":{"clusterIP":"","ports":[{"port":80,"nodePort":0}]}}'}},
			 spec: {clusterIP: 10.0.0.1, ports: [{port: 80, nodePort: 30002}]}`,
			`metadata: {name: a}, spec: {ports: [{port: 80}]}`,
		},
		{
			"headless", "v1", "Service",
			`metadata: {name: a}, spec: {clusterIP: None, clusterIPs: [None]}`,
			`metadata: {name: a}, spec: {clusterIP: None}`,
		},
		{
			"generated selector", "batch/v1", "Job",
			`metadata: {name: a, labels: {controller-uid: u, job-name: a}}, spec: {selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}},
			  template: {metadata: {creationTimestamp: null, labels: {batch.kubernetes.io/controller-uid: u, batch.kubernetes.io/job-name: a}}, spec: {restartPolicy: Never}}}`,
			`metadata: {name: a}, spec: {template: {spec: {restartPolicy: Never}}}`,
		},
		{
			"manual selector", "batch/v1", "Job",
			`metadata: {name: a}, spec: {manualSelector: true, selector: {matchLabels: {job-name: a}}, template: {metadata: {labels: {job-name: a}}}}`,
			`metadata: {name: a}, spec: {manualSelector: true, selector: {matchLabels: {job-name: a}}, template: {metadata: {labels: {job-name: a}}}}`,
		},
		{
			"token", "v1", "Secret",
			`metadata: {name: a, annotations: {kubernetes.io/service-account.name: s, kubernetes.io/service-account.uid: u}},
			 type: kubernetes.io/service-account-token, data: {token: eA==, ca.crt: eA==, namespace: eA==}`,
			`metadata: {name: a, annotations: {kubernetes.io/service-account.name: s}}, type: kubernetes.io/service-account-token`,
		},
		{
			"token list", "v1", "ServiceAccount",
			`metadata: {name: a}, secrets: [{name: a-token-x7k2p}, {name: git-login}]`,
			`metadata: {name: a}, secrets: [{name: git-login}]`,
		},
		{
			"aggregated rules", "rbac.authorization.k8s.io/v1", "ClusterRole",
			`metadata: {name: a}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}, rules: [{verbs: [get]}]`,
			`metadata: {name: a}, aggregationRule: {clusterRoleSelectors: [{matchLabels: {a: b}}]}`,
		},
		{
			"repeated list keys", "v1", "Pod",
			`metadata: {name: a}, spec: {imagePullSecrets: [{name: s}, {}, {name: s}], hostAliases: [{ip: "::1", hostnames: [a]}, {ip: "::1", hostnames: [b]}],
			  containers: [{name: c, env: [{name: A, value: old}, {name: B}, {name: A, value: new}]}]}`,
			`metadata: {name: a}, spec: {imagePullSecrets: [{name: s}], hostAliases: [{ip: "::1", hostnames: [a, b]}],
			  containers: [{name: c, env: [{name: B}, {name: A, value: new}]}]}`,
		},
		{
			"merged label keys", "v1", "Pod",
			`metadata: {name: a}, spec: {topologySpreadConstraints: [{matchLabelKeys: [rev], labelSelector: {matchExpressions: [{key: rev, operator: In, values: [r]}]}}]}`,
			`metadata: {name: a}, spec: {topologySpreadConstraints: [{matchLabelKeys: [rev], labelSelector: {}}]}`,
		},
		{
			"custom resource", "example.com/v1", "Widget",
			`metadata: {name: a, generation: 4}, spec: {nullable: null, enabled: {}}, status: {ready: true}`,
			`metadata: {name: a}, spec: {nullable: null, enabled: {}}`,
		},
	} {
		t.Run(c.name, func(t *testing.T) {
			object := func(fields string) *unstructured.Unstructured {
				obj := &unstructured.Unstructured{}
				if err := yaml.Unmarshal([]byte("{"+fields+"}"), &obj.Object); err != nil {
					t.Fatal(err)
				}
				obj.SetAPIVersion(c.apiVersion)
				obj.SetKind(c.kind)
				return obj
			}
			got, err := written.Extract(object(c.stored), func(runtime.Object) {})
			if err != nil {
				t.Fatal(err)
			}
			if diff := cmp.Diff(object(c.want), got); diff != "" {
				t.Errorf("(-want +got):\n%s", diff)
			}
		})
	}
}
