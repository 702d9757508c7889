package platform_test

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/platform"
)

// A platform takes some clusters, and edits what is bound for them.
func ExamplePlatform() {
	edge := platform.Platform{
		Name: "edge",
		Extend: func(_ context.Context, cluster platform.Cluster) (*platform.Extension, error) {
			if cluster.Role != platform.Member || cluster.Labels["tier"] != "edge" {
				return nil, nil
			}
			return &platform.Extension{Transform: func(object *unstructured.Unstructured) error {
				if object.GetKind() != "PersistentVolumeClaim" {
					return nil
				}
				return unstructured.SetNestedField(object.Object, "local", "spec", "storageClassName")
			}}, nil
		},
	}

	// Flotilla does this for each member.
	for _, tier := range []string{"edge", "core"} {
		claim := &unstructured.Unstructured{Object: map[string]any{"kind": "PersistentVolumeClaim"}}
		extension, err := edge.Extend(context.Background(), platform.Cluster{Role: platform.Member, Labels: map[string]string{"tier": tier}})
		if extension != nil {
			err = extension.Transform(claim)
		}
		fmt.Println(tier, claim.Object["spec"], err)
	}
	// Output:
	// edge map[storageClassName:local] <nil>
	// core <nil> <nil>
}

// Platforms run in the order in which they were attached.
func ExampleWith() {
	ctx := platform.With(context.Background(), platform.Platform{Name: "vendor"})
	ctx = platform.With(ctx, platform.Platform{Name: "site"})
	for _, p := range platform.From(ctx) {
		fmt.Println(p.Name)
	}
	// Output:
	// vendor
	// site
}
