package cli

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/flotilla-k8s/flotilla/internal/install"
)

// hubContext is the cluster, user and context, all of one name, that init keeps in the user's kubeconfig.
type hubContext struct {
	name  string
	paths *clientcmd.PathOptions
}

// newHubContext refuses a name whose entries hold someone else's credentials, such as the host's.
func newHubContext(g *Globals, name string) (*hubContext, error) {
	c := &hubContext{name: name, paths: clientcmd.NewDefaultPathOptions()}
	c.paths.LoadingRules.ExplicitPath = *g.KubeConfig
	config, err := c.read()
	if err != nil {
		return nil, err
	}
	if taken := config.Contexts[name] != nil || config.Clusters[name] != nil || config.AuthInfos[name] != nil; taken && !c.isOurs(config) {
		return nil, fmt.Errorf("your kubeconfig has a context, cluster or user called %q that init did not write and would replace; "+
			"rename or remove it, or choose another name for the federation", name)
	}
	return c, nil
}

func (c *hubContext) isOurs(config *clientcmdapi.Config) bool {
	return config.Clusters[c.name] != nil && config.Clusters[c.name].Extensions[install.KubeconfigExtension] != nil
}

func (c *hubContext) read() (*clientcmdapi.Config, error) {
	if file := c.paths.GetExplicitFile(); file != "" {
		if _, err := os.Stat(file); errors.Is(err, fs.ErrNotExist) {
			return clientcmdapi.NewConfig(), nil
		}
	}
	config, err := c.paths.GetStartingConfig()
	if err != nil {
		return nil, fmt.Errorf("reading your kubeconfig: %w", err)
	}
	return config, nil
}

// write leaves the current context as it is.
func (c *hubContext) write(hub *clientcmdapi.Config, progress func(string)) error {
	config, err := c.read()
	if err != nil {
		return err
	}
	hub = hub.DeepCopy()
	if earlier := config.Contexts[c.name]; earlier != nil {
		hub.Contexts[c.name].Namespace = earlier.Namespace
	}
	maps.Copy(config.Clusters, hub.Clusters)
	maps.Copy(config.AuthInfos, hub.AuthInfos)
	maps.Copy(config.Contexts, hub.Contexts)
	if err := writeKubeconfig(c.paths, config, false); err != nil {
		return fmt.Errorf("adding the context %s to your kubeconfig: %w", c.name, err)
	}
	progress(fmt.Sprintf("Wrote the context %s to %s", c.name, c.paths.GetDefaultFilename()))
	return nil
}
