package cli

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/join"
)

func init() { Register(newJoin) }

type joinFlags struct {
	options                  join.Options
	member                   memberFlags
	agent                    join.Agent
	useAgent, printManifests bool
	hubProxy                 string
	timeout                  time.Duration
	output                   output
}

func newJoin(g *Globals) *cobra.Command {
	var f joinFlags
	cmd := &cobra.Command{
		Use:     "join NAME",
		GroupID: GroupSetup,
		Short:   "Add a member and wait until it is Ready",
		Long: `Add a member and wait until it is Ready.

Your kubeconfig is used once, to make a service account in the member. The hub
stores only that account's token, and renews it. Run join again to change the
member's address, to add labels, or to replace a credential that was lost.`,
		Example: `  flotilla join eu --cluster-kubeconfig eu.kubeconfig --labels region=eu,tier=prod
  flotilla join shop-42 --agent --image registry.example/flotilla:v1 --print-manifests > agent.yaml`,
		Args: memberNameArg,
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, g, args[0]) },
	}
	f.member.addTo(cmd)
	f.output.addTo(cmd)
	flags := cmd.Flags()
	flags.StringToStringVar(&f.options.Labels, "labels", nil, "labels to set on the Cluster, as key=value,...")
	flags.StringVar(&f.options.Server, "cluster-server", "", "the URL at which the hub dials the member (default: the kubeconfig's)")
	flags.StringVar(&f.options.SecretName, "secret-name", "", "the hub's Secret for the credential (default: cluster-NAME)")
	flags.DurationVar(&f.options.TokenLifetime, "token-lifetime", join.DefaultTokenLifetime, "how long each token lasts; 0 for one that never expires")
	flags.BoolVar(&f.options.DryRun, "dry-run", false, "check the hub and the member, and write nothing")
	flags.DurationVar(&f.timeout, "timeout", 3*time.Minute, "how long to wait for the member to become Ready")
	flags.BoolVar(&f.useAgent, "agent", false, "run an agent in the member that dials the hub, which then never dials the member")
	flags.StringVar(&f.agent.Image, "image", "", "with --agent: the Flotilla image")
	flags.StringSliceVar(&f.agent.PullSecrets, "image-pull-secrets", nil, "with --agent: Secrets in the member's flotilla-system to pull the image with")
	flags.StringVar(&f.agent.HubServer, "hub-server", "", "with --agent: the URL at which it dials the hub (default: the kubeconfig's)")
	flags.StringVar(&f.hubProxy, "hub-proxy", "", "with --agent: an http, https or socks5 proxy that it dials through")
	flags.BoolVar(&f.printManifests, "print-manifests", false, "with --agent: print its manifests, which hold a token, for someone else to apply")
	for _, other := range []string{"cluster-server", "secret-name", "credentials-kubeconfig"} {
		cmd.MarkFlagsMutuallyExclusive("agent", other)
	}
	for _, other := range []string{"dry-run", "output"} {
		cmd.MarkFlagsMutuallyExclusive("print-manifests", other)
	}
	for _, name := range []string{"generator", "template", "sort-by"} {
		ignoreFlag(cmd, name, "", "it belonged to kubectl create")
	}
	for _, name := range []string{"validate", "save-config", "no-headers", "show-labels", "show-all,a", "allow-missing-template-keys"} {
		ignoreFlag(cmd, name, "true", "it belonged to kubectl create")
	}
	return cmd
}

func (f *joinFlags) run(cmd *cobra.Command, g *Globals, name string) error {
	o := f.options
	o.Name, o.StoreOwnToken = name, f.member.credentials != ""
	o.Progress, o.Warn = linePrinter(cmd.ErrOrStderr(), ""), linePrinter(cmd.ErrOrStderr(), "warning: ")
	var err error
	if o.Agent, err = f.agentOptions(cmd); err != nil {
		return err
	}
	if o.Hub, err = g.Hub(); err != nil {
		return err
	}
	if !f.printManifests || f.member.given() {
		if o.Member, err = f.member.config(g, name); err != nil {
			return err
		}
	}

	ctx, cancel := context.WithTimeout(cmd.Context(), f.timeout)
	defer cancel()
	cluster, err := join.Join(ctx, o)
	if err != nil {
		return err
	}
	if f.printManifests {
		o.Progress("%s becomes Ready once these manifests are applied in it. They hold its token for the hub: pass them on as a secret.", name)
		return nil
	}
	cluster.SetGroupVersionKind(v1alpha1.GroupVersion.WithKind("Cluster"))
	cluster.ManagedFields = nil
	return f.output.print(cmd.OutOrStdout(), cluster, func() error {
		outcome := "joined and is Ready"
		if o.DryRun {
			outcome = "can join (dry run: nothing was written)"
		}
		_, err := fmt.Fprintln(cmd.OutOrStdout(), name, outcome)
		return err
	})
}

func (f *joinFlags) agentOptions(cmd *cobra.Command) (*join.Agent, error) {
	if !f.useAgent {
		for _, name := range []string{"image", "image-pull-secrets", "hub-server", "hub-proxy", "print-manifests"} {
			if cmd.Flags().Changed(name) {
				return nil, fmt.Errorf("--%s needs --agent", name)
			}
		}
		return nil, nil
	}
	if f.agent.Image == "" {
		return nil, errors.New("--agent needs --image, a Flotilla image that the member can pull; `flotilla image` builds one")
	}
	if f.printManifests {
		f.agent.Manifests = cmd.OutOrStdout()
	}
	var err error
	f.agent.HubProxy, err = parseHubProxy(f.hubProxy)
	return &f.agent, err
}

func parseHubProxy(value string) (*url.URL, error) {
	if value == "" {
		return nil, nil
	}
	proxy, err := url.Parse(value)
	if err != nil || proxy.Host == "" || !slices.Contains([]string{"http", "https", "socks5"}, proxy.Scheme) {
		// The value is not repeated, since it may hold a password.
		return nil, errors.New("--hub-proxy must be a URL that starts with http://, https:// or socks5://")
	}
	return proxy, nil
}
