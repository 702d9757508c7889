// Package hub makes upstream's API server a federation's hub, and runs a whole hub in one process.
package hub

import (
	"context"
	"crypto/rand"
	"net/http"
	"strings"
	"time"

	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/apiserver/pkg/authentication/authenticatorfactory"
	"k8s.io/apiserver/pkg/authentication/request/union"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/apiserver/pkg/endpoints/request"
	genericapiserver "k8s.io/apiserver/pkg/server"
	"k8s.io/client-go/rest"
	aggregator "k8s.io/kube-aggregator/pkg/apiserver"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	"k8s.io/kubernetes/pkg/api/legacyscheme"

	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/federation"
	"github.com/flotilla-k8s/flotilla/internal/hub/backup"
	"github.com/flotilla-k8s/flotilla/internal/hub/cargo"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
	"github.com/flotilla-k8s/flotilla/internal/settings"
)

// APIServer is kube-apiserver with a hub's defaults, admission, kinds and routes.
// It reports ready once Flotilla's kinds are served.
type APIServer struct {
	*embedded.APIServer
	// Settings are the controllers', which the routes need to reach the same decisions.
	Settings settings.Settings

	// controller reaches this server as api.ControllerUser.
	controller *rest.Config
	// beforeReady, if set, is a last step of the bootstrap.
	beforeReady func(context.Context) error
	// authorityFile is the certificate of the hub's own authority, where that may not be --client-ca-file.
	authorityFile string
	conversions   *cargo.Conversions
}

// NewAPIServer returns a server whose flags are kube-apiserver's and those of settings.Settings.
func NewAPIServer() *APIServer {
	s := &APIServer{APIServer: embedded.NewAPIServer(), Settings: settings.Defaults(), conversions: &cargo.Conversions{}}
	s.Settings.AddFlags(s.Flags())

	options := s.Options
	options.Authorization.Modes = []string{"RBAC"}
	options.Authentication.ServiceAccounts.Issuers = []string{"https://flotilla.dev/hub"}
	options.Admission.GenericAdmission.DefaultOffPlugins = offPlugins()
	options.Features.EnableProfiling = false
	options.EndpointReconcilerType = "none"
	// Whatever a member could accept must be storable.
	options.AllowPrivileged = true
	options.ServiceClusterIPRanges = "10.0.0.0/16,fd00::/64" // package cargo widens these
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
			go s.publishExpiry(hook, server.GenericAPIServer.SecureServingInfo.Cert)
			return nil
		})
	}
	return s.APIServer.Run(ctx)
}

func (s *APIServer) configure(ctx context.Context, config *app.Config) error {
	s.addControllerIdentity(config)
	front := config.Aggregator.GenericConfig
	front.LoopbackClientConfig = cargo.HideAPIServices(front.LoopbackClientConfig)
	if err := cargo.Disarm(config.KubeAPIs.ControlPlane.VersionedInformers); err != nil {
		return err
	}
	if err := s.addAdmission(config); err != nil {
		return err
	}
	return s.addRoutes(ctx, &front.Config)
}

// addControllerIdentity gives the controllers and routes in this process a token. Unlike
// a certificate it needs no renewal, and no signature check on each request.
func (s *APIServer) addControllerIdentity(config *app.Config) {
	s.controller = rest.CopyConfig(config.KubeAPIs.ControlPlane.Generic.LoopbackClientConfig)
	s.controller.BearerToken = rand.Text()
	s.controller.ContentConfig = rest.ContentConfig{}
	s.controller.QPS = -1

	tokens := authenticatorfactory.NewFromTokens(map[string]*user.DefaultInfo{
		s.controller.BearerToken: {Name: api.ControllerUser, Groups: []string{user.SystemPrivilegedGroup, user.AllAuthenticated}},
	}, config.Aggregator.GenericConfig.Authentication.APIAudiences)
	authentication := &config.Aggregator.GenericConfig.Authentication
	authentication.Authenticator = union.New(tokens, authentication.Authenticator)
}

// addRoutes serves api.RoutePrefix behind authentication, free of the time limit on requests.
func (s *APIServer) addRoutes(ctx context.Context, config *genericapiserver.Config) error {
	options := federation.Options{Hub: rest.CopyConfig(s.controller), Settings: s.Settings, Default: legacyscheme.Scheme.Default}
	routes, err := federation.Routes(ctx, options, config.Authorization.Authorizer)
	if err != nil {
		return err
	}
	backups := &backup.Source{Storage: s.Options.Etcd.StorageConfig, Authorizer: config.Authorization.Authorizer, Describe: s.describe}

	longRunning, buildChain := config.LongRunningFunc, config.BuildHandlerChainFunc
	config.LongRunningFunc = func(r *http.Request, info *request.RequestInfo) bool {
		return strings.HasPrefix(r.URL.Path, api.RoutePrefix) || longRunning(r, info)
	}
	config.BuildHandlerChainFunc = func(kubernetes http.Handler, c *genericapiserver.Config) http.Handler {
		return buildChain(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			switch {
			case r.URL.Path == backup.Path:
				backups.ServeHTTP(w, r)
			case strings.HasPrefix(r.URL.Path, api.RoutePrefix):
				routes.ServeHTTP(w, r)
			default:
				kubernetes.ServeHTTP(w, r)
			}
		}), c)
	}
	return nil
}
