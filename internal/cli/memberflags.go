package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// memberFlags find a member in the user's kubeconfigs, for join and unjoin.
type memberFlags struct {
	kubeconfig, context, credentials string
}

func (f *memberFlags) addTo(cmd *cobra.Command) {
	flags := cmd.Flags()
	flags.StringVar(&f.kubeconfig, "cluster-kubeconfig", "", "the member's kubeconfig (default: the one that --kubeconfig or KUBECONFIG names)")
	flags.StringVar(&f.context, "cluster-context", "", "the member's context (default: NAME, else the current one of --cluster-kubeconfig)")
	flags.StringVar(&f.credentials, "credentials-kubeconfig", "", "a kubeconfig whose own token the hub uses; no service account is made or removed")
	cmd.MarkFlagsMutuallyExclusive("cluster-kubeconfig", "credentials-kubeconfig")
	ignoreFlag(cmd, "host-cluster-context", "", "credentials are kept on the hub")
	ignoreFlag(cmd, "federation-system-namespace", "", "the namespace is always flotilla-system")
}

// ignoreFlag accepts a flag of Federation v1 that has no meaning any more, with a warning.
// name may be "name,shorthand", and bare is the value of a flag that needs none.
func ignoreFlag(cmd *cobra.Command, name, bare, why string) {
	name, shorthand, _ := strings.Cut(name, ",")
	cmd.Flags().StringP(name, shorthand, "", "")
	flag := cmd.Flags().Lookup(name)
	flag.NoOptDefVal, flag.Hidden = bare, true
	next := cmd.PreRun
	cmd.PreRun = func(cmd *cobra.Command, args []string) {
		if next != nil {
			next(cmd, args)
		}
		if flag.Changed {
			linePrinter(cmd.ErrOrStderr(), "warning: ")("--%s is ignored: %s", name, why)
		}
	}
}

func (f *memberFlags) given() bool { return *f != memberFlags{} }

func (f *memberFlags) config(g *Globals, name string) (*rest.Config, error) {
	file := cmp.Or(f.kubeconfig, f.credentials)
	rules := clientcmd.NewDefaultClientConfigLoadingRules()
	rules.ExplicitPath = cmp.Or(file, *g.KubeConfig)
	raw, err := rules.Load()
	if err != nil {
		return nil, fmt.Errorf("reading the member's kubeconfig: %w", err)
	}
	context := cmp.Or(f.context, name)
	if raw.Contexts[context] == nil && f.context == "" && file != "" {
		context = cmp.Or(raw.CurrentContext, name)
	}
	if raw.Contexts[context] == nil {
		return nil, fmt.Errorf("%s has no context %q, only [%s]: name the member with --cluster-context or --cluster-kubeconfig",
			cmp.Or(rules.ExplicitPath, "the kubeconfig"), context, strings.Join(slices.Sorted(maps.Keys(raw.Contexts)), ", "))
	}
	config, err := clientcmd.NewNonInteractiveClientConfig(*raw, context, &clientcmd.ConfigOverrides{}, rules).ClientConfig()
	if err != nil {
		return nil, fmt.Errorf("reading the context %q: %w", context, err)
	}
	return config, nil
}

func memberNameArg(_ *cobra.Command, args []string) error {
	if len(args) != 1 {
		return errors.New("give one argument, the member's name")
	}
	return nil
}

// linePrinter prints lines for people, whose loss is no reason to stop.
func linePrinter(w io.Writer, prefix string) func(format string, args ...any) {
	return func(format string, args ...any) {
		_, _ = fmt.Fprintf(w, prefix+format+"\n", args...)
	}
}
