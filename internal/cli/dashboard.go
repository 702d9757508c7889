package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/internal/dashboard"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

func init() { Register(newDashboard) }

func newDashboard(g *Globals) *cobra.Command {
	var all bool
	var port uint16
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "dashboard",
		GroupID: GroupInspect,
		Short:   "Watch the fleet in a browser",
		Long: `Serve a live, read-only page of members, objects, rollouts and held changes, until Ctrl-C.

The page is on loopback, has the rights of your kubeconfig, and opens only through the link that is printed.
Where neither -n nor the context names a namespace, all namespaces are shown.`,
		Example: "  flotilla dashboard\n  flotilla dashboard -n shop --port 8090",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			hub, err := g.hubWire()
			if err != nil {
				return err
			}
			contexts, err := g.ToRawKubeConfigLoader().RawConfig()
			if err != nil {
				return err
			}
			o := dashboard.Options{Hub: hub, Title: cmp.Or(*g.Context, contexts.CurrentContext), Explain: g.explain}
			o.Ready = func(link string) {
				fmt.Fprintf(cmd.OutOrStdout(), "Open %s\nAnyone on this machine who has the link sees what you see. Press Ctrl-C to stop.\n", link)
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			if err := g.inWidestScope(all, func(namespace string) error {
				o.Namespace = namespace
				// This selects nothing, and shows whether the user may list.
				_, _, err := hub.List(ctx, wire.Query{Resource: wire.Distributions, Namespace: namespace, FieldSelector: "metadata.name=-"})
				return err
			}); err != nil {
				return notAHub(err)
			}
			listener, err := net.Listen("tcp", net.JoinHostPort("127.0.0.1", strconv.Itoa(int(port))))
			if err != nil {
				return fmt.Errorf("%w; choose another --port, or leave it out for a free one", err)
			}
			return dashboard.Serve(cmd.Context(), listener, o)
		},
	}
	cmd.Flags().BoolVarP(&all, "all-namespaces", "A", false, "show every namespace, whatever the context names")
	cmd.Flags().Uint16Var(&port, "port", 0, "the port on 127.0.0.1 (default: a free one)")
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Second, "how long to wait for the hub's first answer")
	return cmd
}
