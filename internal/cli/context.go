package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"strings"

	"github.com/spf13/cobra"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
)

func newContext(g *Globals) *cobra.Command {
	var name string
	cmd := &cobra.Command{
		Use:     "context [CLUSTER]",
		GroupID: GroupInspect,
		Short:   "Add a kubectl context for the whole fleet, or for one member",
		Long: `Add the context "fleet" to your kubeconfig. It is the hub, with the members' pods, events and pod metrics.
With CLUSTER, add "fleet-CLUSTER", which is that member as the hub reaches it.

Both use your credentials for the hub. The current context stays as it is.`,
		Example: "  flotilla context\n  kubectl --context fleet logs deployment/web",
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path, usualName := hubapi.FleetPath, "fleet"
			if len(args) > 0 {
				path, usualName = hubapi.ClustersPath+"/"+args[0], "fleet-"+args[0]
			}
			name = cmp.Or(name, usualName)
			access := g.ToRawKubeConfigLoader().ConfigAccess()
			config, err := access.GetStartingConfig()
			if err != nil {
				return err
			}
			if err := addContext(config, cmp.Or(*g.Context, config.CurrentContext), name, path, *g.Namespace); err != nil {
				return err
			}
			if err := g.probe(cmd, config.Clusters[name].Server); err != nil {
				return fmt.Errorf("no context was added, since it would not work: %w", err)
			}
			if err := writeKubeconfig(access, config, true); err != nil {
				return fmt.Errorf("writing your kubeconfig: %w", err)
			}
			cmd.Printf("Added the context %s. Try `kubectl --context %[1]s get pods`.\n", name)
			return nil
		},
	}
	cmd.Flags().StringVar(&name, "name", "", "the name of the new context")
	return cmd
}

// writeKubeconfig never breaks the file's lock, which kubectl takes too.
func writeKubeconfig(access clientcmd.ConfigAccess, config *clientcmdapi.Config, relativePaths bool) error {
	err := clientcmd.ModifyConfig(access, *config, relativePaths)
	if lock, ok := errors.AsType[*fs.PathError](err); ok && errors.Is(err, fs.ErrExist) && strings.HasSuffix(lock.Path, ".lock") {
		return fmt.Errorf("another command is changing it, or was killed while it did; if none is running, remove %s and try again", lock.Path)
	}
	return err
}

// addContext adds a context that is like the hub's, with a path on its server.
func addContext(config *clientcmdapi.Config, hub, name, path, namespace string) error {
	context := config.Contexts[hub].DeepCopy()
	if context == nil || config.Clusters[context.Cluster] == nil {
		return errors.New("no context of a hub is chosen: pass --kubeconfig or --context")
	}
	cluster := config.Clusters[context.Cluster].DeepCopy()
	cluster.Server = onHub(cluster.Server, path)
	context.Cluster, context.Namespace = name, cmp.Or(namespace, context.Namespace)
	oldCluster, oldContext := config.Clusters[name], config.Contexts[name]
	if oldCluster != nil && oldCluster.Server != cluster.Server || oldContext != nil && oldContext.Cluster != name {
		return fmt.Errorf("your kubeconfig already has a context or cluster %q that leads elsewhere; choose another with --name", name)
	}
	config.Clusters[name], config.Contexts[name] = cluster, context
	return nil
}

// onHub returns the URL of a path on the hub that has this server URL, which may be the fleet's or a member's.
func onHub(server, path string) string {
	server, _, _ = strings.Cut(server, hubapi.RoutePrefix)
	return strings.TrimSuffix(server, "/") + path
}

// probe asks another server for its version, with the hub's credentials.
func (g *Globals) probe(cmd *cobra.Command, server string) error {
	config, err := g.Hub()
	if err != nil {
		return err
	}
	config.Host = server
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	err = client.RESTClient().Get().AbsPath("/version").Do(cmd.Context()).Error()
	if apierrors.IsUnexpectedServerError(err) {
		return notAHub(err)
	}
	return err
}
