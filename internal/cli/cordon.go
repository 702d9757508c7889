package cli

import (
	"context"
	"slices"

	"github.com/spf13/cobra"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

var (
	cordoned = corev1.Taint{Key: v1alpha1.TaintCordoned, Effect: corev1.TaintEffectNoSchedule}
	draining = corev1.Taint{Key: v1alpha1.TaintDraining, Effect: corev1.TaintEffectNoExecute}
)

func init() {
	Register(func(g *Globals) *cobra.Command {
		return newTainting(g, "cordon", "Keep new objects and replicas away from a member", "is cordoned; what it has stays", cordoned)
	})
	Register(func(g *Globals) *cobra.Command {
		return newTainting(g, "uncordon", "End a cordon or a drain", "takes objects and replicas again")
	})
}

func newTainting(g *Globals, verb, short, done string, add ...corev1.Taint) *cobra.Command {
	return &cobra.Command{
		Use:     verb + " CLUSTER",
		GroupID: GroupSteer,
		Short:   short,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			hub, err := g.hubWire()
			if err == nil {
				err = setTaints(cmd.Context(), hub, args[0], add...)
			}
			if err == nil {
				cmd.Printf("%s %s.\n", args[0], done)
			}
			return err
		},
	}
}

// setTaints adds Flotilla's taints to a Cluster or, given none, removes them.
func setTaints(ctx context.Context, hub *wire.Client, name string, add ...corev1.Taint) error {
	remove := add
	if len(add) == 0 {
		remove = []corev1.Taint{cordoned, draining}
	}
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		clusters, err := clustersNamed(ctx, hub, []string{name})
		if err != nil {
			return err
		}
		taints := slices.DeleteFunc(clusters[0].Spec.Taints, func(t corev1.Taint) bool {
			return slices.ContainsFunc(remove, func(r corev1.Taint) bool { return r.Key == t.Key })
		})
		_, err = hub.As(cliManager).Patch(ctx, wire.Clusters, "", name, types.MergePatchType, map[string]any{
			"metadata": map[string]any{"resourceVersion": clusters[0].ResourceVersion},
			"spec":     map[string]any{"taints": append(taints, add...)},
		})
		return err
	})
}
