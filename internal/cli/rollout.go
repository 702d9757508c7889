package cli

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

func init() { Register(newRollout) }

// steering is one request to a rollout.
type steering struct {
	annotation string
	// value is nil to remove the annotation.
	value any
	// heeded reports whether the hub has acted on it; nil if that need not be awaited.
	heeded func(*v1alpha1.RolloutState) bool
	says   string
}

func newRollout(g *Globals) *cobra.Command {
	cmd := &cobra.Command{Use: "rollout", GroupID: GroupSteer, Short: "Follow and steer the staged rollout of one object",
		Args: cobra.NoArgs, RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() }}
	cmd.AddCommand(
		newRolloutStatus(g),
		newSteering(g, "pause", "Stop a rollout from reaching more members, now and for later changes", func(*v1alpha1.RolloutState) (steering, error) {
			return steering{api.AnnotationRolloutPaused, "true", func(s *v1alpha1.RolloutState) bool {
				return s.Phase == v1alpha1.RolloutPaused || s.Phase == v1alpha1.RolloutComplete || rollout.Failed(s)
			}, "paused; no further member gets a new revision until `flotilla rollout resume`"}, nil
		}),
		newSteering(g, "resume", "Let a paused rollout go on", func(*v1alpha1.RolloutState) (steering, error) {
			return steering{api.AnnotationRolloutPaused, nil, func(s *v1alpha1.RolloutState) bool { return s.Phase != v1alpha1.RolloutPaused }, "resumed"}, nil
		}),
		newSteering(g, "promote", "Approve the stage in progress, and cut its soak short", promote),
		newSteering(g, "undo", "Put every member back on the last good revision", undo),
	)
	return cmd
}

func promote(state *v1alpha1.RolloutState) (steering, error) {
	switch {
	case rollout.Failed(state):
		return steering{}, fmt.Errorf("it has failed (%s); change the object to start a new one", state.Message)
	case state.Phase == v1alpha1.RolloutPaused:
		return steering{}, errors.New("it is paused; run `flotilla rollout resume` first")
	case state.Stage == "":
		return steering{}, errors.New("no stage is in progress")
	}
	request := rollout.Promote(state, rand.Text()[:8])
	if state.Phase == v1alpha1.RolloutProgressing {
		return steering{api.AnnotationRolloutRequest, request, nil, "stage " + state.Stage + " will pass as soon as it is healthy"}, nil
	}
	return steering{api.AnnotationRolloutRequest, request, func(s *v1alpha1.RolloutState) bool {
		return s.Request == request || s.Stage != state.Stage || s.Phase != state.Phase
	}, "stage " + state.Stage + " promoted"}, nil
}

func undo(state *v1alpha1.RolloutState) (steering, error) {
	target := rollout.UndoTarget(state)
	switch {
	case state.Phase == v1alpha1.RolloutRolledBack:
		return steering{}, errors.New("it has been rolled back already")
	case target == "":
		return steering{}, errors.New("there is no earlier good revision")
	}
	request := rollout.Undo(state, rand.Text()[:8])
	return steering{api.AnnotationRolloutRequest, request, func(s *v1alpha1.RolloutState) bool { return s.Phase == v1alpha1.RolloutRolledBack },
		"rolled back to revision " + rollout.Short(target) + "; the hub's object is unchanged, and reads as failed until you change it"}, nil
}

func newSteering(g *Globals, verb, short string, decide func(*v1alpha1.RolloutState) (steering, error)) *cobra.Command {
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   verb + " KIND/NAME",
		Short: short,
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			t, err := g.target(args)
			if err != nil {
				return err
			}
			r, err := t.awaitRecord(ctx, func(*v1alpha1.Distribution) bool { return true })
			if err != nil {
				return err
			}
			if r.Spec.Rollout == nil {
				return fmt.Errorf("%s has no staged rollout; its placement needs spec.rollout, and a ConfigMap or Secret moves with the workload that uses it", t.ref)
			}
			s, err := decide(r.Spec.Rollout)
			if err != nil {
				return fmt.Errorf("cannot %s the rollout of %s: %w", verb, t.ref, err)
			}
			if err := annotate(ctx, t.hub, record.Resource(r.Namespace), r.Namespace, r.Name, s.annotation, s.value); err != nil {
				return err
			}
			if s.heeded != nil {
				if _, err := t.awaitRecord(ctx, func(r *v1alpha1.Distribution) bool { return r.Spec.Rollout == nil || s.heeded(r.Spec.Rollout) }); err != nil {
					return fmt.Errorf("the request is stored, and the hub has not acted on it: %w", err)
				}
			}
			cmd.Printf("%s: %s\n", t.ref, s.says)
			return nil
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "how long to wait for the hub to act")
	return cmd
}

// annotate sets one annotation, or with a nil value removes it.
func annotate(ctx context.Context, hub *wire.Client, r wire.Resource, namespace, name, key string, value any) error {
	patch := map[string]any{"metadata": map[string]any{"annotations": map[string]any{key: value}}}
	_, err := hub.As(cliManager).Patch(ctx, r, namespace, name, types.MergePatchType, patch)
	return err
}

// cliManager is the field manager of what commands write to the hub.
const cliManager = "flotilla-cli"
