package app_test

import (
	"context"
	"errors"
	"fmt"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/app"
	"github.com/flotilla-k8s/flotilla/platform"
)

// A downstream main attaches its platforms and passes on os.Args[1:]. This one refuses a hub with a single etcd.
func ExampleRun() {
	hooks := platform.Hooks{
		Start: func(_ context.Context, name string) error {
			fmt.Println("installing", name)
			return nil
		},
		Fetched: func(_ context.Context, federation *v1alpha1.Federation) error {
			if replicas := federation.Spec.Etcd.Replicas; replicas == nil || *replicas < 3 {
				return errors.New("set spec.etcd.replicas to 3")
			}
			return nil
		},
		End: func(_ context.Context, _ string, result error) error {
			fmt.Println("ended with:", result)
			return nil
		},
	}
	ctx := platform.With(context.Background(), platform.Platform{
		Name: "site",
		Extend: func(context.Context, platform.Cluster) (*platform.Extension, error) {
			return &platform.Extension{Hooks: hooks}, nil
		},
	})
	fmt.Println("exit code", app.Run(ctx, []string{"init", "prod", "--dry-run", "--image=registry.example/flotilla:v1"}))
	// Output:
	// installing prod
	// ended with: platform site: Fetched hook: set spec.etcd.replicas to 3
	// exit code 1
}
