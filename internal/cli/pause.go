package cli

import (
	"strconv"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/overview"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

func init() {
	Register(func(g *Globals) *cobra.Command {
		return newPause(g, true, "pause", "Stop all writes to one member, or to the whole fleet", "paused; `flotilla diff` shows what waits")
	})
	Register(func(g *Globals) *cobra.Command {
		return newPause(g, false, "resume", "Let writes to one member, or to the fleet, go on", "resumed")
	})
}

func newPause(g *Globals, paused bool, verb, short, done string) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " [CLUSTER]",
		GroupID: GroupSteer,
		Short:   short,
		Args:    cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx := cmd.Context()
			hub, err := g.hubWire()
			if err != nil {
				return err
			}
			if _, err := clustersNamed(ctx, hub, args); err != nil {
				return err
			}
			if len(args) == 0 {
				_, err = hub.As(cliManager).Patch(ctx, wire.ConfigMaps, v1alpha1.SystemNamespace, api.FleetConfigMap, types.ApplyPatchType, map[string]any{
					"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": api.FleetConfigMap},
					"data": map[string]string{api.FleetPaused: strconv.FormatBool(paused)},
				})
				args = []string{"The fleet"}
			} else {
				_, err = hub.As(cliManager).Patch(ctx, wire.Clusters, "", args[0], types.MergePatchType, map[string]any{"spec": map[string]any{"paused": paused}})
			}
			if err != nil {
				return err
			}
			cmd.Printf("%s is %s.\n", args[0], done)
			if paused {
				return nil
			}
			return noteOtherPauses(cmd, hub)
		},
	}
}

// noteOtherPauses says what a resume has left paused: the fleet's pause and a member's are apart.
func noteOtherPauses(cmd *cobra.Command, hub *wire.Client) error {
	fleet, err := overview.Read(cmd.Context(), hub, v1alpha1.SystemNamespace)
	if err != nil {
		return err
	}
	if fleet.Paused {
		cmd.Println("The fleet as a whole is still paused; `flotilla resume` ends that.")
	}
	for _, c := range fleet.Clusters {
		if c.Paused {
			cmd.Printf("%s is still paused; `flotilla resume %[1]s` ends that.\n", c.Name)
		}
	}
	return nil
}
