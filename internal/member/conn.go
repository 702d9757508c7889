// Package member connects the hub to its members, and keeps each Cluster's
// health, capacity and credential up to date.
package member

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	utilnet "k8s.io/apimachinery/pkg/util/net"
	"k8s.io/client-go/kubernetes"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/member/tunnel"
)

// Conn reaches one member. It is never changed: a new address or credential makes a new Conn.
type Conn struct {
	// Name is the Cluster's name.
	Name string
	// Config has no rate limit, and shares its connections with HTTP.
	Config *rest.Config
	// HTTP is authenticated and has no overall timeout. It notices dead connections, and carries upgrades.
	HTTP *http.Client
	// Kube is a client for the member's built-in kinds.
	Kube kubernetes.Interface

	endpoint endpoint
	// hangUp closes every connection, so that no request goes on waiting on a dead one.
	hangUp func()
}

// endpoint is everything that a Conn is made from.
type endpoint struct {
	server, serverName, proxy string
	ca, token                 string
	// tunnel is the path on the hub that leads to an agent.
	tunnel string
}

// endpointOf combines a Cluster with its Secret, which it asks for only if there is one to have.
func endpointOf(cluster *v1alpha1.Cluster, getSecret func(name string) (*corev1.Secret, error)) (endpoint, error) {
	spec := cluster.Spec
	if spec.Agent {
		return endpoint{tunnel: tunnel.Path(cluster.UID)}, nil
	}
	if spec.SecretRef == nil || spec.SecretRef.Name == "" {
		return endpoint{}, failf(v1alpha1.ReasonCredentialMissing, "spec.secretRef names no Secret: run `flotilla join %s` again", cluster.Name)
	}
	secret, err := getSecret(spec.SecretRef.Name)
	if apierrors.IsNotFound(err) {
		return endpoint{}, failf(v1alpha1.ReasonCredentialMissing, "the Secret %s/%s does not exist: run `flotilla join %s` again",
			v1alpha1.SystemNamespace, spec.SecretRef.Name, cluster.Name)
	} else if err != nil {
		return endpoint{}, fmt.Errorf("reading the credential of %s from the hub: %w", cluster.Name, err)
	}
	if err := checkSecret(secret); err != nil {
		return endpoint{}, failf(v1alpha1.ReasonCredentialInvalid, "the Secret %s/%s %v: run `flotilla join %s` again",
			v1alpha1.SystemNamespace, spec.SecretRef.Name, err, cluster.Name)
	}
	e := endpoint{server: spec.Server, serverName: spec.TLSServerName, ca: string(secret.Data[hubapi.KeyCA]), token: tokenIn(secret)}
	if spec.ProxyURL != "" {
		proxy, err := url.Parse(spec.ProxyURL)
		if err != nil {
			return endpoint{}, failf(v1alpha1.ReasonCredentialInvalid, "spec.proxyURL is not a URL")
		}
		e.proxy = hubapi.WithProxyAuth(*proxy, string(secret.Data[hubapi.KeyProxyAuth])).String()
	}
	return e, nil
}

// open makes a Conn without sending anything. hub may be nil unless there is a tunnel.
func (e endpoint) open(name string, hub *rest.Config) (*Conn, error) {
	conn := &Conn{Name: name, endpoint: e, hangUp: func() {}}
	if e.tunnel != "" {
		base, _, err := rest.DefaultServerUrlFor(hub)
		if err != nil {
			return nil, err
		}
		conn.Config = rest.CopyConfig(hub)
		conn.Config.Host = strings.TrimSuffix(base.String(), "/") + e.tunnel
		conn.Config.ContentConfig = rest.ContentConfig{}
		conn.Config.Timeout, conn.Config.RateLimiter = 0, nil
		conn.Config.Wrap(tunnel.Transport)
	} else {
		transport, hangUp, err := e.transport()
		if err != nil {
			return nil, failf(v1alpha1.ReasonCredentialInvalid, "%v", err)
		}
		conn.Config = &rest.Config{Host: strings.TrimSuffix(e.server, "/"), BearerToken: e.token, Transport: kube.WithUpgrades(transport)}
		conn.hangUp = hangUp
		if hub != nil {
			// A leader's wrapper stops its writes when its lease runs out, to members as to the hub.
			conn.Config.WrapTransport = hub.WrapTransport
		}
	}
	conn.Config.QPS = -1
	conn.Config.UserAgent = "flotilla"
	conn.Config.WarningHandlerWithContext = rest.NoWarnings{}

	transport, err := kube.TransportFor(conn.Config)
	if err != nil {
		return nil, err
	}
	// The token is added to every request, so a redirect would hand it to whoever it names.
	conn.HTTP = &http.Client{Transport: transport, CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }}
	compact := rest.CopyConfig(conn.Config)
	compact.AcceptContentTypes = runtime.ContentTypeProtobuf + "," + runtime.ContentTypeJSON
	if conn.Kube, err = kubernetes.NewForConfigAndClient(compact, conn.HTTP); err != nil {
		return nil, failf(v1alpha1.ReasonCredentialInvalid, "spec.server: %v", err)
	}
	return conn, nil
}

// transport is the member's own, not one of client-go's cache, so that it can be hung up alone.
func (e endpoint) transport() (*http.Transport, func(), error) {
	tlsConfig, err := rest.TLSConfigFor(&rest.Config{TLSClientConfig: rest.TLSClientConfig{CAData: []byte(e.ca), ServerName: e.serverName}})
	if err != nil {
		return nil, nil, fmt.Errorf("%s in the Secret: %w", hubapi.KeyCA, err)
	}
	proxy := utilnet.NewProxierWithNoProxyCIDR(http.ProxyFromEnvironment)
	if e.proxy != "" {
		fixed, err := url.Parse(e.proxy)
		if err != nil {
			return nil, nil, errors.New("spec.proxyURL is not a URL")
		}
		proxy = http.ProxyURL(fixed)
	}
	dialer := connrotation.NewDialer((&net.Dialer{Timeout: 10 * time.Second, KeepAlive: 15 * time.Second}).DialContext)
	return &http.Transport{
		Proxy:               proxy,
		DialContext:         dialer.DialContext,
		TLSClientConfig:     tlsConfig,
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 15 * time.Second, PingTimeout: 15 * time.Second},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     90 * time.Second,
	}, dialer.CloseAll, nil
}

// Open makes a Conn from a Cluster and its Secret as the hub would, without
// sending anything. The Cluster must not be an agent's.
func Open(cluster *v1alpha1.Cluster, secret *corev1.Secret) (*Conn, error) {
	e, err := endpointOf(cluster, func(string) (*corev1.Secret, error) { return secret, nil })
	if err != nil {
		return nil, err
	}
	return e.open(cluster.Name, nil)
}

// verified holds each Conn that a Monitor in this process has on offer, by the Cluster that it was made from.
var verified sync.Map

type clusterVersion struct {
	uid        types.UID
	generation int64
}

// Borrow is Connect for short requests. It uses the Conn that this process syncs the member through, if there is one,
// which saves a handshake for each member. A long stream would take the engine's bandwidth, and end if a probe failed.
func Borrow(ctx context.Context, hub *rest.Config, cluster *v1alpha1.Cluster) (*Conn, error) {
	if conn, ok := verified.Load(clusterVersion{cluster.UID, cluster.Generation}); ok {
		return conn.(*Conn).checked(ctx, cluster)
	}
	return Connect(ctx, hub, cluster)
}

// connected holds Connect's latest Conn for each hub and name.
var connected sync.Map

// Connect returns a Conn to a member, having checked that it is the cluster that joined.
// Calls share connections for as long as the address and the credential stay the same.
func Connect(ctx context.Context, hub *rest.Config, cluster *v1alpha1.Cluster) (*Conn, error) {
	if cluster.Status.ID == "" {
		return nil, failf(v1alpha1.ReasonUnreachable, "the hub has never reached %s", cluster.Name)
	}
	e, err := endpointOf(cluster, func(name string) (*corev1.Secret, error) {
		client, err := corev1client.NewForConfig(hub)
		if err != nil {
			return nil, err
		}
		return client.Secrets(v1alpha1.SystemNamespace).Get(ctx, name, metav1.GetOptions{})
	})
	if err != nil {
		return nil, err
	}
	key := [2]string{hub.Host, cluster.Name}
	cached, _ := connected.Load(key)
	conn, _ := cached.(*Conn)
	if conn == nil || conn.endpoint != e {
		if conn, err = e.open(cluster.Name, hub); err != nil {
			return nil, err
		}
		connected.Store(key, conn)
	}
	return conn.checked(ctx, cluster)
}

func (c *Conn) checked(ctx context.Context, cluster *v1alpha1.Cluster) (*Conn, error) {
	id, err := c.Identity(ctx)
	if err = cmp.Or(classify(cluster, err), checkIdentity(cluster, id)); err != nil {
		return nil, err
	}
	return c, nil
}
