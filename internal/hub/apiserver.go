// Package hub makes upstream's API server a federation's hub, and runs a whole hub in one process.
package hub

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"io"
	"net/http"
	"strings"
	"sync"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/apiserver/pkg/storage/value"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/flotilla-k8s/flotilla/internal/hub/admit"
	"github.com/flotilla-k8s/flotilla/internal/hub/backup"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
	"github.com/flotilla-k8s/flotilla/internal/hub/inert"
	"github.com/flotilla-k8s/flotilla/internal/hub/signing"
	"github.com/flotilla-k8s/flotilla/internal/hub/store"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/hubapi/settings"
	"github.com/flotilla-k8s/flotilla/internal/kube/manifest"
	"github.com/flotilla-k8s/flotilla/internal/member/tunnel"
	"github.com/flotilla-k8s/flotilla/internal/routes/fleet"
	"github.com/flotilla-k8s/flotilla/internal/routes/members"
	"github.com/flotilla-k8s/flotilla/internal/routes/pods"
	"github.com/flotilla-k8s/flotilla/internal/routes/preview"
)

// APIServer is kube-apiserver with a hub's defaults, admission, kinds and routes.
// It reports ready once Flotilla's kinds are served.
type APIServer struct {
	*embedded.APIServer
	// Settings are the controllers'. A backup takes the federation's name from them.
	Settings settings.Settings

	// controller reaches this server as hubapi.ControllerUser, and so do the two clients.
	controller *rest.Config
	client     kubernetes.Interface
	dynamic    dynamic.Interface
	// beforeReady, if set, is a last step of the bootstrap.
	beforeReady func(context.Context) error
	conversions *inert.Conversions
	etcd        *clientv3.Client
	space       space
	// restored is the ID of the backup that it waited for, if any.
	restored string

	// keys and signer are set only in serve.
	keys         *keyring
	signer       *signing.Keys
	transformers value.ResourceTransformers
	rotating     sync.Mutex
}

// NewAPIServer returns a server whose flags are kube-apiserver's and those of settings.Settings.
func NewAPIServer() *APIServer {
	s := &APIServer{APIServer: embedded.NewAPIServer(), Settings: settings.Defaults(), conversions: &inert.Conversions{}}
	s.Settings.AddFlags(s.Flags())

	options := s.Options
	options.Authorization.Modes = []string{"RBAC"}
	options.Authentication.ServiceAccounts.Issuers = []string{"https://flotilla.dev/hub"}
	options.Admission.GenericAdmission.DefaultOffPlugins = offPlugins()
	options.Features.EnableProfiling = false
	options.EndpointReconcilerType = "none"
	// Whatever a member could accept must be storable.
	options.AllowPrivileged = true
	options.ServiceClusterIPRanges = "10.0.0.0/16,fd00::/64" // package inert widens these
	options.ServiceNodePortRange = utilnet.PortRange{Base: 1, Size: 65535}
	// A Service's address on the hub leads nowhere, and must never be dialled.
	options.EnableAggregatorRouting = true
	// Otherwise one open watch holds up a shutdown for a minute.
	options.GenericServerRunOptions.ShutdownSendRetryAfter = true
	options.GenericServerRunOptions.ShutdownWatchTerminationGracePeriod = time.Second
	return s
}

// Run serves until ctx ends. Call Parse first.
func (s *APIServer) Run(ctx context.Context) error {
	defer func() {
		if s.etcd != nil {
			_ = s.etcd.Close()
		}
	}()
	s.Configure = func(config *app.Config) error { return s.configure(ctx, config) }
	s.Build = func(config app.CompletedConfig) (*aggregator.APIAggregator, error) {
		server, err := s.buildChain(config)
		if err != nil {
			return nil, err
		}
		return server, server.GenericAPIServer.AddPostStartHook("flotilla-bootstrap", func(hook genericapiserver.PostStartHookContext) error {
			if err := s.bootstrap(hook); err != nil {
				return err
			}
			go s.space.follow(hook, s.etcd)
			go s.publishExpiry(hook, server.GenericAPIServer.SecureServingInfo.Cert)
			return nil
		})
	}
	return s.APIServer.Run(ctx)
}

func (s *APIServer) configure(ctx context.Context, config *app.Config) (err error) {
	if s.etcd, err = store.Dial(s.Options.Etcd.StorageConfig.Transport); err != nil {
		return err
	}
	s.configureKeys(config)
	if err := s.addControllerIdentity(config); err != nil {
		return err
	}
	extensions := &config.ApiExtensions.ExtraConfig
	extensions.CRDRESTOptionsGetter = leanRecords{extensions.CRDRESTOptionsGetter}
	front := config.Aggregator.GenericConfig
	front.LoopbackClientConfig = inert.HideAPIServices(front.LoopbackClientConfig)
	if err := inert.FilterCaches(config.KubeAPIs.ControlPlane.VersionedInformers); err != nil {
		return err
	}
	if err := s.addAdmission(config); err != nil {
		return err
	}
	return s.addRoutes(ctx, &front.Config)
}

// addControllerIdentity gives the controllers and routes in this process a token. Unlike
// a certificate it needs no renewal, and no signature check on each request.
func (s *APIServer) addControllerIdentity(config *app.Config) (err error) {
	s.controller = rest.CopyConfig(config.KubeAPIs.ControlPlane.Generic.LoopbackClientConfig)
	s.controller.BearerToken = rand.Text()
	s.controller.ContentConfig = rest.ContentConfig{}
	s.controller.QPS = -1

	tokens := authenticatorfactory.NewFromTokens(map[string]*user.DefaultInfo{
		s.controller.BearerToken: {Name: hubapi.ControllerUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
	}, config.Aggregator.GenericConfig.Authentication.APIAudiences)
	authentication := &config.Aggregator.GenericConfig.Authentication
	authentication.Authenticator = union.New(tokens, authentication.Authenticator)
	if s.client, err = kubernetes.NewForConfig(s.controller); err != nil {
		return err
	}
	s.dynamic, err = dynamic.NewForConfig(s.controller)
	return err
}

// addRoutes serves hubapi.RoutePrefix behind authentication, free of the time limit on requests.
func (s *APIServer) addRoutes(ctx context.Context, config *genericapiserver.Config) error {
	// Each route authorizes its own requests.
	routes, hub, authz := http.NewServeMux(), rest.CopyConfig(s.controller), config.Authorization.Authorizer
	access, err := members.New(hub, authz)
	if err != nil {
		return err
	}
	pods.AddRoutes(ctx, routes, access)
	endpoints, err := fleet.New(ctx, routes, hub, access)
	err = errors.Join(
		err,
		tunnel.AddRoutes(ctx, routes, hub),
		preview.AddRoutes(ctx, routes, hub, legacyscheme.Scheme.Default, authz),
	)
	if err != nil {
		return err
	}
	routes.Handle(backup.Path, forAdministrators(authz, &backup.Source{Etcd: s.etcd, Prefix: s.Options.Etcd.StorageConfig.Prefix, Describe: s.describe}))
	routes.Handle(hubapi.KeysPath, forAdministrators(authz, hubapi.Handler(s.serveKeys)))
	routes.Handle(hubapi.RestorePath, forAdministrators(authz, hubapi.Handler(s.confirmRestore)))

	longRunning, buildChain := config.LongRunningFunc, config.BuildHandlerChainFunc
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return strings.HasPrefix(r.URL.Path, hubapi.RoutePrefix) || longRunning(r, info)
	}
	config.BuildHandlerChainFunc = func(upstream http.Handler, c *genericapiserver.Config) http.Handler {
		upstream = endpoints.Divert(limitYAML(s.space.warn(warnOfStalls(admit.DelayAnswers(upstream))), c.MaxRequestBodyBytes))
		return fleet.StripPrefix(buildChain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			if strings.HasPrefix(r.URL.Path, hubapi.RoutePrefix) {
				routes.ServeHTTP(w, r)
			} else {
				upstream.ServeHTTP(w, r)
			}
		}), c))
	}
	return nil
}

// forAdministrators keeps a route that handles the hub's keys to those who may do everything.
func forAdministrators(authz authorizer.UnconditionalAuthorizer, route http.Handler) hubapi.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		who, _ := request.UserFrom(r.Context())
		everything := authorizer.AttributesRecord{User: who, ResourceRequest: true, Verb: "*", APIGroup: "*", Resource: "*"}
		if decision, _, _ := authz.Authorize(r.Context(), everything); decision != authorizer.DecisionAllow {
			return hubapi.Errorf(http.StatusForbidden, metav1.StatusReasonForbidden, "this concerns the hub's keys, so it takes the rights of cluster-admin")
		}
		route.ServeHTTP(w, r)
		return nil
	}
}

// limitYAML holds what a YAML body expands to within the limit on requests, which upstream applies only to its text.
func limitYAML(next http.Handler, limit int64) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if limit > 0 && strings.Contains(strings.ToLower(r.Header.Get("Content-Type")), "yaml") {
			// Upstream refuses a body that is longer than this.
			body, err := io.ReadAll(io.LimitReader(r.Body, limit+1))
			if err == nil && int64(len(body)) <= limit {
				err = (&manifest.Expansion{Limit: int(limit)}).Check(body)
			}
			if err != nil {
				hubapi.WriteError(w, apierrors.NewBadRequest(err.Error()))
				return
			}
			r.Body = io.NopCloser(bytes.NewReader(body))
		}
		next.ServeHTTP(w, r)
	})
}
