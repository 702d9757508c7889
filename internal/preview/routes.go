// Package preview answers `flotilla diff`, `explain` and `drain` on the hub.
//
// It plans with the engine's own functions against a snapshot, so it works in
// any API server, whichever controller manager leads. It writes nothing.
package preview

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/wire"
	"github.com/flotilla-k8s/flotilla/platform"
)

// The routes, and the limits of one diff.
const (
	DiffRoute    = api.RoutePrefix + "diff"
	ExplainRoute = api.RoutePrefix + "explain"
	DrainRoute   = api.RoutePrefix + "drain"

	MaxBytes   = 32 << 20
	MaxObjects = 10000
	// maxRunning bounds the previews in progress, each of which may read the whole hub.
	maxRunning = 8
)

type server struct {
	config     *rest.Config
	hub        *wire.Client
	defaulter  func(runtime.Object)
	authorizer authorizer.Authorizer
	platforms  []platform.Platform
	running    chan struct{}
}

// AddRoutes serves the previews. config has every right; what a caller may see is asked of authz.
func AddRoutes(ctx context.Context, mux *http.ServeMux, config *rest.Config, defaulter func(runtime.Object), authz authorizer.Authorizer) error {
	hub, err := wire.NewClient(config, nil)
	if err != nil {
		return err
	}
	s := &server{config: config, hub: hub, defaulter: defaulter, authorizer: authz, platforms: platform.From(ctx), running: make(chan struct{}, maxRunning)}
	mux.Handle("GET "+ExplainRoute, s.handle(func(c *call, r *http.Request) (any, error) {
		query := r.URL.Query()
		return c.explain(v1alpha1.ObjectRef{Group: query.Get("group"), Kind: query.Get("kind"), Namespace: query.Get("namespace"), Name: query.Get("name")})
	}))
	mux.Handle("GET "+DrainRoute, s.handle(func(c *call, r *http.Request) (any, error) { return c.drain(r.URL.Query().Get("cluster")) }))
	mux.Handle("POST "+DiffRoute, s.handle(func(c *call, r *http.Request) (any, error) {
		var body DiffRequest
		err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, MaxBytes)).Decode(&body)
		if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) || len(body.Documents) > MaxObjects {
			return nil, api.Errorf(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "one diff takes at most %d objects and %d MiB", MaxObjects, MaxBytes>>20)
		} else if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		}
		return c.diff(body)
	}))
	return nil
}

// call is one request.
type call struct {
	*server
	ctx    context.Context
	caller user.Info
}

func (s *server) handle(answer func(*call, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, ok := request.UserFrom(r.Context())
		if !ok {
			api.WriteError(w, apierrors.NewUnauthorized("the request has no user"))
			return
		}
		select {
		case s.running <- struct{}{}:
			defer func() { <-s.running }()
		default:
			w.Header().Set("Retry-After", "1")
			api.WriteError(w, apierrors.NewTooManyRequests("the hub is busy with other previews; try again", 1))
			return
		}
		result, err := answer(&call{server: s, ctx: platform.With(r.Context(), s.platforms...), caller: caller}, r)
		if err != nil {
			api.WriteError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the caller has gone
	}
}

// may reports whether the caller may do that on the hub.
func (c *call) may(verb string, r wire.Resource, namespace, name string) bool {
	decision, _, _ := c.authorizer.Authorize(c.ctx, authorizer.AttributesRecord{User: c.caller, Verb: verb, ResourceRequest: true,
		APIGroup: r.Group, APIVersion: r.Version, Resource: r.Resource, Namespace: namespace, Name: name})
	return decision == authorizer.DecisionAllow
}

// require is may as an error.
func (c *call) require(verb string, r wire.Resource, namespace, name string) error {
	if c.may(verb, r, namespace, name) {
		return nil
	}
	where := "in all namespaces"
	if namespace != "" {
		where = "in the namespace " + namespace
	}
	return api.Errorf(http.StatusForbidden, "Forbidden", "%s may not %s %s %s", c.caller.GetName(), verb, r.GroupResource(), where)
}

// asCaller returns a client with the caller's rights, whose writes are dry runs.
func (c *call) asCaller() (*wire.Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: c.caller.GetName(), UID: c.caller.GetUID(), Groups: c.caller.GetGroups(), Extra: c.caller.GetExtra()}
	client, err := wire.NewClient(config, nil)
	if err != nil {
		return nil, err
	}
	return client.DryRun(), nil
}
