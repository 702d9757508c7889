package cli

import (
	"errors"
	"math"
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/internal/pods"
)

func init() { Register(newLogs) }

func newLogs(g *Globals) *cobra.Command {
	var (
		selection podFlags
		tail      pods.Tail
		lines     int64
		since     time.Duration
	)
	cmd := &cobra.Command{
		Use:     "logs POD | KIND/NAME | --selector SELECTOR",
		GroupID: GroupInspect,
		Short:   "Print the logs of pods in all their members",
		Long: `Print the logs of pods in all their members.

Each line starts with [member/pod/container]. With --follow, pods that start
later, and members that come back, are picked up.`,
		Example: `  flotilla logs deployment/web --follow
  flotilla logs --selector app=web --clusters eu --tail 20`,
		Args: cobra.MaximumNArgs(1),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if len(args) == 0 && selection.query.LabelSelector == "" {
				return errors.New("name a pod or a workload, such as deployment/web, or give --selector")
			}
			if since < 0 {
				return errors.New("--since must not be negative")
			} else if since > 0 {
				tail.Options.SinceSeconds = new(int64(math.Ceil(since.Seconds())))
			}
			if lines >= 0 {
				tail.Options.TailLines = &lines
			}
			if tail.Client, tail.Query, err = selection.resolve(g, args); err != nil {
				return err
			}
			tail.Out, tail.Warn = cmd.OutOrStdout(), linePrinter(cmd.ErrOrStderr(), "warning: ")
			return tail.Run(cmd.Context())
		},
	}
	selection.addTo(cmd)
	flags := cmd.Flags()
	flags.BoolVarP(&tail.Options.Follow, "follow", "f", false, "keep printing new lines")
	flags.StringVarP(&tail.Options.Container, "container", "c", "", "only this container (default: all but init containers)")
	flags.BoolVarP(&tail.Options.Previous, "previous", "p", false, "the log from before the container last restarted")
	flags.BoolVar(&tail.Options.Timestamps, "timestamps", false, "put each line's time before it")
	flags.Int64Var(&lines, "tail", -1, "only the last lines of each container; -1 for all")
	flags.DurationVar(&since, "since", 0, "only lines newer than this, such as 10m")
	cmd.MarkFlagsMutuallyExclusive("follow", "previous")
	return cmd
}
