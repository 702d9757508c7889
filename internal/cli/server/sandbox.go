package server

import (
	"time"

	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/internal/cli"
	"github.com/flotilla-k8s/flotilla/internal/sandbox"
	"github.com/flotilla-k8s/flotilla/internal/sandbox/child"
)

func init() {
	cli.Register(func(*cli.Globals) *cobra.Command {
		cmd := &cobra.Command{Use: "sandbox", Short: "What the demo and the tests run", Hidden: true}
		cmd.AddCommand(sandboxMember(), sandboxReaper())
		return cmd
	})
}

func sandboxMember() *cobra.Command {
	var member sandbox.Member
	cmd := &cobra.Command{
		Use:   "member NAME --data-dir D",
		Short: "Run a local cluster with a simulated node, until the parent process ends",
		Args:  cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			member.Name = args[0]
			return member.Run(cmd.Context())
		},
	}
	cmd.Flags().StringVar(&member.Dir, "data-dir", "", "where to keep the state, and to write admin.kubeconfig")
	cmd.Flags().IntVar(&member.Number, "number", 1, "which addresses and node ports to hand out")
	cmd.Flags().BoolVar(&member.Bare, "bare", false, "run no controllers and no node, for the benchmark")
	_ = cmd.MarkFlagRequired("data-dir")
	return cmd
}

func sandboxReaper() *cobra.Command {
	var scratch string
	var grace time.Duration
	cmd := &cobra.Command{
		Use:   "reaper",
		Short: "Kill the processes named on standard input, once it closes",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return child.Reap(cmd.InOrStdin(), scratch, grace) },
	}
	cmd.Flags().StringVar(&scratch, "remove", "", "a directory to remove afterwards")
	cmd.Flags().DurationVar(&grace, "grace", 0, "how long a process may take to end on SIGTERM")
	return cmd
}
