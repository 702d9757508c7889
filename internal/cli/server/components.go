package server

import (
	"context"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/flotilla-k8s/flotilla/internal/cli"
	"github.com/flotilla-k8s/flotilla/internal/hub"
	"github.com/flotilla-k8s/flotilla/internal/hub/controllers"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
)

// APIServerFlags returns the flags of `flotilla apiserver`, to check a command line against.
func APIServerFlags() *pflag.FlagSet { return hub.NewAPIServer().Flags() }

// ControllerManagerFlags returns the flags of `flotilla controller-manager`, to check a command line against.
func ControllerManagerFlags() *pflag.FlagSet { return controllers.NewStandalone().Flags() }

// EtcdFlags returns the flags of `flotilla etcd`, to check a command line against.
func EtcdFlags() *pflag.FlagSet { return embedded.EtcdFlags() }

func init() {
	registerComponent("apiserver", "Run the hub's API server, with kube-apiserver's flags", APIServerFlags,
		func(ctx context.Context, args []string) error {
			server := hub.NewAPIServer()
			if err := server.Parse(args); err != nil {
				return err
			}
			return server.Run(ctx)
		})
	registerComponent("controller-manager", "Run the hub's controllers", ControllerManagerFlags,
		func(ctx context.Context, args []string) error {
			manager := controllers.NewStandalone()
			if err := manager.Flags().Parse(args); err != nil {
				return err
			}
			if manager.Flags().NArg() > 0 {
				return fmt.Errorf("%q is not a flag", manager.Flags().Arg(0))
			}
			return manager.Run(ctx)
		})
	registerComponent("etcd", "Run a member of the hub's etcd, with etcd's flags", EtcdFlags,
		func(_ context.Context, args []string) error {
			embedded.RunEtcd(args)
			return nil
		})
}

// registerComponent adds a command that parses its own flags, some of which share a name with kubectl's.
func registerComponent(name, short string, flags func() *pflag.FlagSet, run func(context.Context, []string) error) {
	cli.ComponentFlags[name] = flags
	cli.Register(func(*cli.Globals) *cobra.Command {
		cmd := &cobra.Command{
			Use:                name,
			Short:              short,
			GroupID:            cli.GroupComponents,
			DisableFlagParsing: true,
			RunE: func(cmd *cobra.Command, args []string) error {
				if slices.Contains(args, "--help") || slices.Contains(args, "-h") {
					return cmd.Help()
				}
				return run(cmd.Context(), args)
			},
		}
		cmd.SetHelpFunc(func(cmd *cobra.Command, _ []string) {
			_, _ = fmt.Fprintf(cmd.OutOrStdout(), "%s\n\nUsage:\n  flotilla %s [flags]\n\nFlags:\n%s", short, name, flags().FlagUsagesWrapped(120))
		})
		return cmd
	})
}
