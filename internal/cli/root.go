// Package cli is the flotilla command line. Each command has a file, which registers it.
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
)

// The groups in which help lists commands.
const (
	GroupSetup      = "setup"
	GroupInspect    = "inspect"
	GroupSteer      = "steer"
	GroupOperate    = "operate"
	GroupComponents = "components"
)

var commands []func(*Globals) *cobra.Command

// Register adds a top-level command. Call it from an init function.
func Register(build func(*Globals) *cobra.Command) {
	commands = append(commands, build)
}

// ExitError ends a command with a code other than 1. Err may be nil, which prints nothing.
type ExitError struct {
	Code int
	Err  error
}

func (e *ExitError) Error() string {
	if e.Err == nil {
		return fmt.Sprintf("exit status %d", e.Code)
	}
	return e.Err.Error()
}

// Run executes a command line and returns its exit code.
func Run(ctx context.Context, args []string) int {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	// A second signal ends a shutdown that hangs.
	context.AfterFunc(ctx, stop)

	root := newRoot()
	root.SetOut(os.Stdout)
	root.SetArgs(append([]string{}, args...))
	err := root.ExecuteContext(ctx)
	if err == nil {
		return 0
	}
	exit := &ExitError{Code: 1, Err: err}
	errors.As(err, &exit)
	if exit.Err != nil {
		fmt.Fprintln(os.Stderr, "error:", err)
	}
	return exit.Code
}

func newRoot() *cobra.Command {
	root := &cobra.Command{
		Use:           "flotilla",
		Short:         "Flotilla makes many Kubernetes clusters look like one",
		SilenceUsage:  true,
		SilenceErrors: true,
	}
	root.AddGroup(
		&cobra.Group{ID: GroupSetup, Title: "Set up:"},
		&cobra.Group{ID: GroupInspect, Title: "Inspect:"},
		&cobra.Group{ID: GroupSteer, Title: "Steer:"},
		&cobra.Group{ID: GroupOperate, Title: "Operate:"},
		&cobra.Group{ID: GroupComponents, Title: "What the pods run:"},
	)
	globals := newGlobals(root.PersistentFlags())
	addOptions(root)
	for _, build := range commands {
		root.AddCommand(build(globals))
	}
	return root
}
