package cli

import (
	"errors"
	"fmt"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/internal/api"
)

// Globals are kubectl's connection flags, which every command takes.
type Globals struct {
	*genericclioptions.ConfigFlags
}

func newGlobals(flags *pflag.FlagSet) *Globals {
	config := genericclioptions.NewConfigFlags(true)
	config.AddFlags(flags)
	return &Globals{ConfigFlags: config}
}

// Hub returns the configuration of the context that the flags select.
func (g *Globals) Hub() (*rest.Config, error) {
	raw, err := g.ToRawKubeConfigLoader().RawConfig()
	if err == nil && clientcmd.IsEmptyConfig(clientcmd.Validate(raw)) && *g.APIServer == "" {
		return nil, errors.New("no kubeconfig found: pass the hub's with --kubeconfig, or set KUBECONFIG")
	}
	config, err := g.ToRESTConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the hub's kubeconfig: %w", err)
	}
	config.QPS = -1
	return config, nil
}

// HubClient returns a client of the hub that knows Kubernetes' and Flotilla's kinds.
func (g *Globals) HubClient() (client.WithWatch, error) {
	config, err := g.Hub()
	if err != nil {
		return nil, err
	}
	return api.NewClient(config)
}

// CurrentNamespace returns the value of -n, or else the context's namespace.
func (g *Globals) CurrentNamespace() (string, error) {
	namespace, _, err := g.ToRawKubeConfigLoader().Namespace()
	return namespace, err
}
