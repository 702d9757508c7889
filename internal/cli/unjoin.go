package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/join"
)

func init() { Register(newUnjoin) }

func newUnjoin(g *Globals) *cobra.Command {
	var (
		o       join.UnjoinOptions
		member  memberFlags
		timeout time.Duration
	)
	cmd := &cobra.Command{
		Use:     "unjoin NAME",
		GroupID: GroupSetup,
		Short:   "Remove a member, dead or alive",
		Long: `Remove a member, dead or alive.

Its copies stay and keep running, and a later join takes them back. With
--purge they are deleted first, for which the member must be Ready.`,
		Args: memberNameArg,
		RunE: func(cmd *cobra.Command, args []string) error {
			o.Name, o.KeepAccount, o.Progress = args[0], member.credentials != "", linePrinter(cmd.ErrOrStderr(), "")
			var err error
			if o.Hub, err = g.Hub(); err != nil {
				return err
			}
			if o.Member, err = member.config(g, o.Name); err != nil && member.given() {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			left, err := join.Unjoin(ctx, o)
			if errors.Is(err, join.ErrNotMember) {
				// As in Federation v1, so that a script can run twice.
				linePrinter(cmd.ErrOrStderr(), "warning: ")("%s is not a member; `kubectl get clusters.flotilla.dev` lists them", o.Name)
				return nil
			} else if err != nil {
				return err
			}
			printLeftovers(linePrinter(cmd.OutOrStdout(), ""), o.Name, o.Purge, left)
			return nil
		},
	}
	member.addTo(cmd)
	cmd.Flags().BoolVar(&o.Purge, "purge", false, "delete the member's copies first")
	cmd.Flags().DurationVar(&timeout, "timeout", 5*time.Minute, "how long to wait for a purge, before calling it off")
	return cmd
}

func printLeftovers(say func(string, ...any), name string, purged bool, left *join.Leftovers) {
	say("%s has left the federation", name)
	if left.Copies > 0 {
		say("Copies that stay in it: %d, labelled %s=%s. Joining it again takes them back.", left.Copies, v1alpha1.LabelFederation, left.Federation)
	}
	for _, kept := range left.Kept {
		say("Kept %s", kept)
	}
	if purged && (len(left.Kept) > 0 || !left.KeptKnown) {
		say("A Namespace or CRD that holds someone else's objects stays, labelled %s=%s.", v1alpha1.LabelFederation, left.Federation)
	}
	if len(left.InMember) > 0 {
		say("Could not remove Flotilla's access from the member: %v", left.Cause)
		say("To remove it, run this against the member:\n  kubectl -n %s delete --ignore-not-found %s", v1alpha1.SystemNamespace, strings.Join(left.InMember, " "))
	}
	if len(left.OnHub) > 0 {
		say("Left on the hub, in %s: %s", v1alpha1.SystemNamespace, strings.Join(left.OnHub, " "))
	}
}
