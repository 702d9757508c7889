package server

import (
	"cmp"
	"errors"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"

	"github.com/flotilla-k8s/flotilla/internal/cli"
	"github.com/flotilla-k8s/flotilla/internal/hub/backup"
	"github.com/flotilla-k8s/flotilla/internal/pki"
	"github.com/flotilla-k8s/flotilla/internal/settings"
)

func init() { cli.Register(newRestore) }

func newRestore(*cli.Globals) *cobra.Command {
	var (
		dataDir, passphraseFile, identityFile string
		dryRun                                bool
	)
	cmd := &cobra.Command{
		Use:   "restore FILE --data-dir DIR",
		Short: "Make a hub's data directory from a backup",
		Long: "Make a new data directory from a backup, for serve to run. The hub then starts paused,\n" +
			"so that nothing old reaches a member before you have read `flotilla diff` and run `flotilla resume`.",
		Example: "  flotilla restore hub.backup --data-dir ./hub --passphrase-file ./passphrase",
		GroupID: cli.GroupOperate,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if dataDir == "" && !dryRun {
				return errors.New("pass a new or empty directory with --data-dir, or --dry-run to only check the backup")
			}
			identities, err := readIdentities(passphraseFile, identityFile)
			if err != nil {
				return err
			}
			var summary backup.Summary
			if dryRun {
				summary, err = backup.Verify(args[0], identities)
			} else {
				summary, err = backup.Restore(cmd.Context(), args[0], identities, dataDir)
			}
			if errors.Is(err, backup.ErrEncrypted) {
				return fmt.Errorf("%w: pass --passphrase-file or --identity", err)
			}
			if err != nil {
				return err
			}
			contents := fmt.Sprintf("%d objects of federation %s, saved at %s", summary.Objects, summary.Federation, summary.Time.Format(time.RFC3339))
			if dryRun {
				_, err = fmt.Fprintf(cmd.OutOrStdout(), "%s is whole: %s\n", args[0], contents)
				return err
			}
			if summary.Keys.Pair(pki.CA).Key == nil {
				cmd.PrintErrf("warning: the backup has no certificate authority. To keep kubeconfigs and agents working, first copy ca.crt and ca.key "+
					"from the host's Secret %s-pki into %s\n", summary.Federation, filepath.Join(dataDir, "pki"))
			}
			serve := "flotilla serve --data-dir " + dataDir
			if summary.Federation != settings.Defaults().Name {
				serve += " --controllermanager-arg-overrides=--federation-name=" + summary.Federation
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Restored %s\nThe hub will start paused. Run it with the settings that it had:\n  %s\n", contents, serve)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&dataDir, "data-dir", "", "the new or empty directory to restore into")
	flags.StringVar(&passphraseFile, "passphrase-file", "", "decrypt with the passphrase in this file")
	flags.StringVar(&identityFile, "identity", "", "decrypt with the age private key in this file")
	flags.BoolVar(&dryRun, "dry-run", false, "only check that the backup is whole")
	cmd.MarkFlagsMutuallyExclusive("passphrase-file", "identity")
	return cmd
}

func readIdentities(passphraseFile, identityFile string) ([]age.Identity, error) {
	if passphraseFile == "" && identityFile == "" {
		return nil, nil
	}
	text, err := readSecretText(cmp.Or(passphraseFile, identityFile))
	if err != nil {
		return nil, err
	}
	if passphraseFile != "" {
		identity, err := age.NewScryptIdentity(text)
		return []age.Identity{identity}, err
	}
	identities, err := age.ParseIdentities(strings.NewReader(text))
	if err != nil {
		return nil, fmt.Errorf("%s does not hold an age private key, which starts with AGE-SECRET-KEY-", identityFile)
	}
	return identities, nil
}
