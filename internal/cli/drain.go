package cli

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/overview"
	"github.com/flotilla-k8s/flotilla/internal/preview"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

func init() { Register(newDrain) }

func newDrain(g *Globals) *cobra.Command {
	var format output
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "drain CLUSTER",
		GroupID: GroupSteer,
		Short:   "Move divided and counted workloads off a member, replacements first",
		Long: `Cordon a member, move its divided and counted workloads to others, and list what stays.
Nothing leaves before its replacement is ready. The drain goes on if this command is interrupted; uncordon ends it.`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			hub, err := g.hubWire()
			if err != nil {
				return err
			}
			member := args[0]
			if err := setTaints(ctx, hub, member, cordoned, draining); err != nil {
				return err
			}
			var drain preview.Drain
			if err := g.askHub(ctx, &drain, func(hub rest.Interface) *rest.Request {
				return hub.Get().AbsPath(preview.DrainRoute).Param("cluster", member)
			}); err != nil {
				return err
			}
			progress := cmd.OutOrStdout()
			if format != "" {
				progress = cmd.ErrOrStderr()
			}
			if err := awaitDrain(ctx, hub, member, &drain, newDisplay(progress)); err != nil {
				return fmt.Errorf("%s is still draining: %w", member, err)
			}
			if err := format.print(cmd.OutOrStdout(), drain, func() error { return drainText(member, &drain).Print(cmd.OutOrStdout()) }); err != nil {
				return err
			}
			if slices.ContainsFunc(drain.Staying, func(s preview.Stay) bool { return s.Stuck }) {
				return fmt.Errorf("%s is not empty of movable workloads: some have nowhere to go, and will move when they have", member)
			}
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", 30*time.Minute, "how long to wait for the workloads to move")
	format.addTo(cmd)
	return cmd
}

func awaitDrain(ctx context.Context, hub *wire.Client, member string, drain *preview.Drain, display *display) error {
	moving := map[v1alpha1.ObjectRef]bool{}
	for _, ref := range drain.Moving {
		moving[ref] = true
	}
	return poll(ctx, func() (bool, string, error) {
		records, err := record.List(ctx, hub, "")
		if err != nil {
			return false, "", err
		}
		records = slices.DeleteFunc(records, func(r *v1alpha1.Distribution) bool { return !moving[r.Spec.Object] || hasLeft(r, member) })
		lines := []string{fmt.Sprintf("Draining %s: %d of %d moved", member, len(moving)-len(records), len(moving))}
		for _, r := range records[:min(len(records), 10)] {
			lines = append(lines, fmt.Sprintf("  %s: %s", r.Spec.Object, movingState(r)))
		}
		display.show(lines)
		return len(records) == 0, lines[len(lines)-1], nil
	})
}

// hasLeft reports whether a member runs none of an object. One that cannot be reached has left once it is asked to.
func hasLeft(r *v1alpha1.Distribution, member string) bool {
	a, c := record.Assignment(&r.Spec, member), record.Copy(&r.Status, member)
	if a != nil && (a.Replicas == nil || *a.Replicas > 0) {
		return false
	}
	return c.State == "" || c.State == v1alpha1.CopyUnreachable || a != nil && c.State == v1alpha1.CopyReady && c.ReadyReplicas == 0
}

func movingState(r *v1alpha1.Distribution) string {
	if object := overview.ObjectOf(r); !object.Ready {
		return object.Message
	}
	return "moving"
}

func drainText(member string, drain *preview.Drain) *overview.Page {
	p := &overview.Page{}
	for _, ref := range drain.Moving {
		p.Line("  moved %s", ref)
	}
	if len(drain.Staying) == 0 {
		p.Line("Nothing stays in %s.", member)
		return p
	}
	p.Line("\nThese stay in %s:", member)
	rows := [][]string{{"OBJECT", "WHY"}}
	for _, stay := range drain.Staying {
		name := stay.String()
		if stay.Replicas != nil {
			name += fmt.Sprintf(" (%s)", overview.Count(int(*stay.Replicas), "replica", "replicas"))
		}
		rows = append(rows, []string{name, stay.Reason})
	}
	p.Table(rows)
	return p
}
