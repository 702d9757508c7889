package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/overview"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
)

func newRolloutStatus(g *Globals) *cobra.Command {
	var format output
	var watch bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "status KIND/NAME",
		Short: "Follow a rollout stage by stage until it is complete or has failed",
		Long:  "Follow a rollout stage by stage. Exits 0 when every member is healthy on the new revision, and 1 if the rollout fails.",
		Args:  cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			t, err := g.target(args)
			if err != nil {
				return err
			}
			display := newDisplay(cmd.OutOrStdout())
			r, err := t.awaitRecord(ctx, func(r *v1alpha1.Distribution) bool {
				if format == "" {
					display.show(rolloutLines(r))
				}
				return !watch || overview.ObjectOf(r).Ready || rollout.Failed(r.Spec.Rollout) || r.Spec.Deleted
			})
			if err != nil {
				return err
			}
			if err := format.print(cmd.OutOrStdout(), overview.ObjectOf(r), func() error { return nil }); err != nil {
				return err
			}
			if rollout.Failed(r.Spec.Rollout) {
				return errors.New("the rollout failed; change the object to start a new one")
			} else if r.Spec.Deleted {
				return fmt.Errorf("%s has been deleted", t.ref)
			}
			return nil
		},
	}
	cmd.Flags().BoolVarP(&watch, "watch", "w", true, "wait until the rollout is over")
	cmd.Flags().DurationVar(&timeout, "timeout", time.Hour, "how long to wait")
	format.addTo(cmd)
	return cmd
}

// rolloutLines returns a line for each stage, and one for the whole.
func rolloutLines(r *v1alpha1.Distribution) []string {
	object, state := overview.ObjectOf(r), r.Spec.Rollout
	if state == nil {
		return []string{fmt.Sprintf("%s is %s: %s", object.ObjectRef, object.Reason, object.Message)}
	}
	width := 0
	for _, stage := range state.Stages {
		width = max(width, len(stage.Name))
	}
	lines := []string{fmt.Sprintf("%s, revision %s", object.ObjectRef, rollout.Short(state.Revision))}
	for _, stage := range state.Stages {
		if len(stage.Clusters) == 0 && stage.Name == state.Stages[len(state.Stages)-1].Name {
			continue
		}
		word := "waiting"
		switch {
		case stage.Name == state.Stage && rollout.Failed(state):
			word = "failed"
		case stage.Name == state.Stage:
			word = "current"
		case stage.Passed:
			word = "passed"
		case rollout.Failed(state):
			word = "skipped"
		}
		lines = append(lines, fmt.Sprintf("  %-*s  %-7s  %s", width, stage.Name, word, stageMembers(r, stage.Clusters)))
	}
	return append(lines, strings.TrimSuffix(fmt.Sprintf("%s: %s", state.Phase, state.Message), ": "))
}

func stageMembers(r *v1alpha1.Distribution, members []string) string {
	var states []string
	byState := map[string][]string{}
	for _, name := range members {
		state := "on the earlier revision"
		if a := record.Assignment(&r.Spec, name); a != nil && a.Revision == r.Spec.Rollout.Revision {
			if state = "healthy"; a.Since != nil || r.Spec.Rollout.Phase == v1alpha1.RolloutHalted {
				state = strings.ToLower(string(record.Copy(&r.Status, name).State))
			}
		}
		if !slices.Contains(states, state) {
			states = append(states, state)
		}
		byState[state] = append(byState[state], name)
	}
	if len(states) == 0 {
		return "no members"
	}
	for i, state := range states {
		names := byState[state]
		if len(names) > 5 {
			names = []string{fmt.Sprintf("%d members", len(names))}
		}
		states[i] = strings.Join(names, ", ") + " " + state
	}
	return strings.Join(states, "; ")
}
