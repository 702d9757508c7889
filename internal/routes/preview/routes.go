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
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/platform"
)

// maxRunning bounds the previews in progress, each of which may read the whole hub.
const maxRunning = 8

type server struct {
	config *rest.Config
	hub    kube.API
	// dial connects to a member.
	dial       func(context.Context, *v1alpha1.Cluster) (kube.API, *rest.Config, error)
	defaulter  func(runtime.Object)
	authorizer authorizer.Authorizer
	platforms  []platform.Platform
	running    chan struct{}
}

// AddRoutes serves the previews. config has every right; what a caller may see is asked of authz.
func AddRoutes(ctx context.Context, mux *http.ServeMux, config *rest.Config, defaulter func(runtime.Object), authz authorizer.Authorizer) error {
	hub, err := kube.NewClient(config, nil)
	if err != nil {
		return err
	}
	s := &server{config: config, hub: hub, defaulter: defaulter, authorizer: authz, platforms: platform.From(ctx), running: make(chan struct{}, maxRunning)}
	s.dial = s.dialMember
	mux.Handle("GET "+hubapi.ExplainRoute, s.handle(func(c *call, r *http.Request) (any, error) {
		return c.explain(queried(r))
	}))
	mux.Handle("GET "+hubapi.RollbackRoute, s.handle(func(c *call, r *http.Request) (any, error) {
		return c.rollback(queried(r), r.URL.Query().Get("revision"))
	}))
	mux.Handle("GET "+hubapi.DrainRoute, s.handle(func(c *call, r *http.Request) (any, error) { return c.drain(r.URL.Query().Get("cluster")) }))
	mux.Handle("POST "+hubapi.DiffRoute, s.handle(func(c *call, r *http.Request) (any, error) {
		var body hubapi.DiffRequest
		err := json.NewDecoder(http.MaxBytesReader(nil, r.Body, hubapi.MaxDiffBytes)).Decode(&body)
		if tooLarge := new(http.MaxBytesError); errors.As(err, &tooLarge) || len(body.Documents) > hubapi.MaxDiffObjects {
			return nil, hubapi.Errorf(http.StatusRequestEntityTooLarge, "RequestEntityTooLarge", "one diff takes at most %d objects and %d MiB", hubapi.MaxDiffObjects, hubapi.MaxDiffBytes>>20)
		} else if err != nil {
			return nil, apierrors.NewBadRequest(err.Error())
		} else if body.Pending {
			return c.pending(body.Namespace)
		}
		return c.diff(body)
	}))
	return nil
}

func queried(r *http.Request) v1alpha1.ObjectRef {
	query := r.URL.Query()
	return v1alpha1.ObjectRef{Group: query.Get("group"), Kind: query.Get("kind"), Namespace: query.Get("namespace"), Name: query.Get("name")}
}

// call is one request.
type call struct {
	*server
	ctx    context.Context
	caller user.Info
	now    time.Time
	// engine is nil unless it runs in this process. It saves work, and changes no answer.
	engine *engine.Engine
}

func (s *server) handle(answer func(*call, *http.Request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		caller, ok := request.UserFrom(r.Context())
		if !ok {
			hubapi.WriteError(w, apierrors.NewUnauthorized("the request has no user"))
			return
		}
		select {
		case s.running <- struct{}{}:
			defer func() { <-s.running }()
		default:
			w.Header().Set("Retry-After", "1")
			hubapi.WriteError(w, apierrors.NewTooManyRequests("the hub is busy with other previews; try again", 1))
			return
		}
		result, err := answer(&call{server: s, ctx: platform.With(r.Context(), s.platforms...), caller: caller, now: time.Now(), engine: engine.Current()}, r)
		if err != nil {
			hubapi.WriteError(w, err)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		_ = json.NewEncoder(w).Encode(result) // the caller has gone
	}
}

// may reports whether the caller may do that on the hub.
func (c *call) may(verb string, r kube.Resource, namespace, name string) bool {
	decision, _, _ := c.authorizer.Authorize(c.ctx, authorizer.AttributesRecord{User: c.caller, Verb: verb, ResourceRequest: true,
		APIGroup: r.Group, APIVersion: r.Version, Resource: r.Resource, Namespace: namespace, Name: name})
	return decision == authorizer.DecisionAllow
}

// require is may as an error.
func (c *call) require(verb string, r kube.Resource, namespace, name string) error {
	if c.may(verb, r, namespace, name) {
		return nil
	}
	where := "in all namespaces"
	if namespace != "" {
		where = "in the namespace " + namespace
	}
	return hubapi.Errorf(http.StatusForbidden, "Forbidden", "%s may not %s %s %s", c.caller.GetName(), verb, r.GroupResource(), where)
}

// asCaller returns a client with the caller's rights, whose writes are dry runs.
func (c *call) asCaller() (*kube.Client, error) {
	config := rest.CopyConfig(c.config)
	config.Impersonate = rest.ImpersonationConfig{UserName: c.caller.GetName(), UID: c.caller.GetUID(), Groups: c.caller.GetGroups(), Extra: c.caller.GetExtra()}
	client, err := kube.NewClient(config, nil)
	if err != nil {
		return nil, err
	}
	return client.DryRun().(*kube.Client), nil
}
