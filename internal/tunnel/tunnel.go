// Package tunnel lets the hub use a member that it cannot dial. An agent in the
// member dials the hub's API server and upgrades the connection to yamux. The
// API server then sends the controllers' requests down it, and the agent passes
// them to the member under a credential that never leaves the member.
package tunnel

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
)

// ReasonStarting is why an API server that has only just started has no tunnel yet. It says nothing about the member.
const ReasonStarting metav1.StatusReason = "HubStarting"

// Path is where the hub serves the API of a Cluster's member. Tunnels and agents go by
// the Cluster's UID, so that none is ever taken for a later member of the same name.
func Path(cluster types.UID) string {
	return api.RoutePrefix + "tunnels/" + string(cluster)
}

// AgentAccount names the service account, in the hub's system namespace, of a Cluster's agent.
func AgentAccount(cluster types.UID) string {
	return "agent-" + string(cluster)
}

// AgentUser is that account's user name.
func AgentUser(cluster types.UID) string {
	return serviceaccount.MakeUsername(v1alpha1.SystemNamespace, AgentAccount(cluster))
}
