package cli

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/overview"
	"github.com/flotilla-k8s/flotilla/internal/preview"
)

func init() { Register(newExplain) }

func newExplain(g *Globals) *cobra.Command {
	var format output
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:     "explain KIND/NAME",
		GroupID: GroupInspect,
		Short:   "Say why an object is in a cluster or not, and what changed which field",
		Example: "  flotilla explain deployment/web -n shop",
		Args:    cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			t, err := g.target(args)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			e, err := g.explain(ctx, t.ref)
			if err != nil {
				return err
			}
			return format.print(cmd.OutOrStdout(), e, func() error { return explanationText(e).Print(cmd.OutOrStdout()) })
		},
	}
	cmd.Flags().DurationVar(&timeout, "timeout", time.Minute, "how long to wait for the hub")
	format.addTo(cmd)
	return cmd
}

func (g *Globals) explain(ctx context.Context, ref v1alpha1.ObjectRef) (*preview.Explanation, error) {
	e := &preview.Explanation{}
	return e, g.askHub(ctx, e, func(hub rest.Interface) *rest.Request {
		return hub.Get().AbsPath(preview.ExplainRoute).
			Param("group", ref.Group).Param("kind", ref.Kind).Param("namespace", ref.Namespace).Param("name", ref.Name)
	})
}

func explanationText(e *preview.Explanation) *overview.Page {
	p := &overview.Page{}
	p.Line("%s", e.Object)
	if len(e.Clusters) > 0 {
		p.Line("Placement: %s", cmp.Or(e.Placement, "none matches"))
	}
	if len(e.Outranked) > 0 {
		p.Line("Outranked: %s", strings.Join(e.Outranked, ", "))
	}
	for _, note := range e.Notes {
		p.Line("%s", note)
	}
	for _, c := range e.Clusters {
		verdict := "not chosen"
		if c.Chosen {
			verdict = "chosen"
		}
		p.Line("\n%s: %s: %s", c.Name, verdict, c.Rule)
		if c.Replicas != nil {
			p.Line("  replicas: %s", strings.TrimSuffix(fmt.Sprintf("%d: %s", *c.Replicas, c.Share), ": "))
		} else if c.Share != "" {
			p.Line("  replicas: %s", c.Share)
		}
		if c.Behind != "" {
			p.Line("  kept at an earlier revision: %s", c.Behind)
		}
		for _, change := range c.Changes {
			p.Line("  %s changed %s", change.By, strings.Join(change.Fields, ", "))
		}
		if c.State != "" {
			p.Line("  copy: %s", strings.TrimSuffix(string(c.State)+": "+c.Message, ": "))
		}
	}
	return p
}
