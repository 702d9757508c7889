// Command minikube is a downstream build of flotilla: the whole product, plus a platform for minikube clusters.
package main

import (
	"context"
	"os"

	"github.com/flotilla-k8s/flotilla/app"
	"github.com/flotilla-k8s/flotilla/examples/minikube/minikube"
	"github.com/flotilla-k8s/flotilla/platform"
)

func main() {
	ctx := platform.With(context.Background(), minikube.Platform())
	os.Exit(app.Run(ctx, os.Args[1:]))
}
