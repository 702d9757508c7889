// Package federation gathers what Flotilla adds to a plain API server: its controllers and its routes.
package federation

import (
	"context"
	"errors"
	"net/http"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/internal/engine"
	"github.com/flotilla-k8s/flotilla/internal/inventory"
	"github.com/flotilla-k8s/flotilla/internal/pods"
	"github.com/flotilla-k8s/flotilla/internal/preview"
	"github.com/flotilla-k8s/flotilla/internal/servicedns"
	"github.com/flotilla-k8s/flotilla/internal/settings"
	"github.com/flotilla-k8s/flotilla/internal/tunnel"
)

// Options are what the controllers and the routes need from the process that hosts them.
type Options struct {
	// Hub reaches the hub's API server with every right.
	Hub      *rest.Config
	Settings settings.Settings
	// Default fills in a built-in kind's defaults as the API server does.
	Default func(runtime.Object)
}

// RunControllers runs Flotilla's controllers until ctx ends. The CRDs must be established.
func RunControllers(ctx context.Context, o Options) error {
	sync, err := engine.New(o.Hub, o.Settings, o.Default)
	if err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return inventory.Run(ctx, o.Hub, o.Settings) })
	group.Go(func() error { return servicedns.Publish(ctx, o.Hub, o.Settings) })
	group.Go(func() error { return sync.Run(ctx) })
	return group.Wait()
}

// Routes serves api.RoutePrefix. Requests arrive authenticated, and each route authorizes its own.
func Routes(ctx context.Context, o Options, authz authorizer.Authorizer) (http.Handler, error) {
	mux := http.NewServeMux()
	return mux, errors.Join(
		tunnel.AddRoutes(ctx, mux, o.Hub),
		pods.AddRoutes(ctx, mux, o.Hub, authz),
		preview.AddRoutes(ctx, mux, o.Hub, o.Default, authz),
	)
}
