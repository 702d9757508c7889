// Package minikube adapts Flotilla to minikube, which has no load balancers unless a tunnel is running.
package minikube

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/platform"
)

// profileLabel is on every node that minikube makes.
const profileLabel = "minikube.k8s.io/name"

// Platform takes any host or member that is a minikube cluster.
func Platform() platform.Platform {
	return platform.Platform{Name: "minikube", Extend: extend}
}

func extend(ctx context.Context, cluster platform.Cluster) (*platform.Extension, error) {
	if cluster.Config == nil {
		return nil, nil // a dry run has no cluster to look at
	}
	client, err := corev1client.NewForConfig(cluster.Config)
	if err != nil {
		return nil, err
	}
	// A failed look is an error, not a "no": declining would undo the changes in a cluster that has them.
	nodes, err := client.Nodes().List(ctx, metav1.ListOptions{LabelSelector: profileLabel, Limit: 1})
	if err != nil || len(nodes.Items) == 0 {
		return nil, err
	}
	profile := nodes.Items[0].Labels[profileLabel]

	return &platform.Extension{
		Transform: useNodePorts,
		Hooks: platform.Hooks{
			Fetched: func(_ context.Context, federation *v1alpha1.Federation) error {
				if federation.Spec.Etcd.Storage.ClassName == "" {
					federation.Spec.Etcd.Storage.ClassName = "standard"
				}
				return nil
			},
			Applied: func(_ context.Context, federation *v1alpha1.Federation, _ []*unstructured.Unstructured) error {
				meta.SetStatusCondition(&federation.Status.Conditions, metav1.Condition{
					Type: "Minikube", Status: metav1.ConditionTrue, Reason: "Adapted", ObservedGeneration: federation.Generation,
					Message: fmt.Sprintf("Profile %s has node ports in place of load balancers.", profile),
				})
				return nil
			},
		},
	}, nil
}

// useNodePorts turns a LoadBalancer Service into a NodePort one.
func useNodePorts(object *unstructured.Unstructured) error {
	kind, _, _ := unstructured.NestedString(object.Object, "spec", "type")
	if object.GetAPIVersion() != "v1" || object.GetKind() != "Service" || kind != "LoadBalancer" {
		return nil
	}
	// The API server refuses these on any other type.
	for _, field := range []string{"loadBalancerClass", "loadBalancerSourceRanges", "allocateLoadBalancerNodePorts", "healthCheckNodePort"} {
		unstructured.RemoveNestedField(object.Object, "spec", field)
	}
	return unstructured.SetNestedField(object.Object, "NodePort", "spec", "type")
}
