// Command flotilla is the CLI, the hub, the operator and the agent of a Kubernetes federation.
package main

import (
	"context"
	"os"

	"github.com/flotilla-k8s/flotilla/app"
)

func main() {
	os.Exit(app.Run(context.Background(), os.Args[1:]))
}
