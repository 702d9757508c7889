package api

import (
	"net/url"
	"strings"
)

// Keys of the Secret that holds a credential: the hub's for a member, or an agent's for the hub.
const (
	KeyToken = "token"
	// KeyCA may be absent, for a server that the system's roots vouch for.
	KeyCA = "ca.crt"
	// KeyProxyAuth is user:password for the proxy, which a Cluster would show to all who can read it.
	KeyProxyAuth = "proxy-auth"
)

// WithProxyAuth adds the value of KeyProxyAuth, if there is one, to a proxy's URL.
func WithProxyAuth(proxy url.URL, auth string) *url.URL {
	if user, password, ok := strings.Cut(strings.TrimSpace(auth), ":"); ok {
		proxy.User = url.UserPassword(user, password)
	}
	return &proxy
}
