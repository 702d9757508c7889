package server

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"filippo.io/age"
	"github.com/spf13/cobra"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
	"k8s.io/client-go/discovery"

	"github.com/flotilla-k8s/flotilla/internal/cli"
	"github.com/flotilla-k8s/flotilla/internal/config"
	"github.com/flotilla-k8s/flotilla/internal/hub/backup"
)

func init() { cli.Register(newBackup) }

func newBackup(globals *cli.Globals) *cobra.Command {
	var (
		passphraseFile string
		publicKeys     []string
		overwrite      bool
		timeout        time.Duration
	)
	cmd := &cobra.Command{
		Use:   "backup FILE",
		Short: "Save a running hub, with its keys, in one file",
		Long: "Save every object of a running hub, and its keys, in one file. This takes the rights of cluster-admin.\n" +
			"Whoever can read the backup controls the hub and every member, so encrypt it.",
		Example: "  flotilla backup hub.backup --passphrase-file ./passphrase",
		GroupID: cli.GroupOperate,
		Args:    cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			path := args[0]
			if info, err := os.Lstat(path); err == nil && !info.Mode().IsRegular() {
				return fmt.Errorf("%s is not a regular file: name a new one", path)
			} else if err == nil && !overwrite {
				return fmt.Errorf("%s exists: name a new file, or pass --overwrite", path)
			}
			recipients, err := readRecipients(passphraseFile, publicKeys)
			if err != nil {
				return err
			}
			hub, err := globals.Hub()
			if err != nil {
				return err
			}
			hub.Timeout = timeout
			client, err := discovery.NewDiscoveryClientForConfig(hub)
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(cmd.Context(), timeout)
			defer cancel()
			stream, err := client.RESTClient().Get().AbsPath(backup.Path).Stream(ctx)
			if err != nil {
				return fmt.Errorf("asking the hub at %s for a backup: %w", hub.Host, err)
			}
			defer func() { _ = stream.Close() }()
			summary, err := backup.Save(path, stream, recipients)
			if err != nil {
				return fmt.Errorf("%s was not written: %w", path, err)
			}
			if len(recipients) == 0 {
				cmd.PrintErrf("warning: %s is not encrypted, and holds the hub's keys and every member's credentials; see --passphrase-file and --recipient\n", path)
			}
			_, err = fmt.Fprintf(cmd.OutOrStdout(), "Saved %d objects of federation %s in %s\n", summary.Objects, summary.Federation, path)
			return err
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&passphraseFile, "passphrase-file", "", "encrypt with the passphrase in this file")
	flags.StringArrayVar(&publicKeys, "recipient", nil, "encrypt to this age public key; may be repeated")
	flags.BoolVar(&overwrite, "overwrite", false, "replace FILE, once the new backup is complete")
	flags.DurationVar(&timeout, "timeout", 5*time.Minute, "how long the backup may take")
	cmd.MarkFlagsMutuallyExclusive("passphrase-file", "recipient")
	return cmd
}

func readRecipients(passphraseFile string, publicKeys []string) ([]age.Recipient, error) {
	if len(publicKeys) > 0 {
		recipients, err := age.ParseRecipients(strings.NewReader(strings.Join(publicKeys, "\n")))
		if err != nil {
			return nil, errors.New("--recipient takes an age public key, which starts with age1")
		}
		return recipients, nil
	}
	if passphraseFile == "" {
		return nil, nil
	}
	passphrase, err := readSecretText(passphraseFile)
	if err != nil {
		return nil, err
	}
	recipient, err := age.NewScryptRecipient(passphrase)
	return []age.Recipient{recipient}, err
}

// readSecretText reads a file without what an editor adds, so that a passphrase means the same wherever it was typed.
func readSecretText(path string) (string, error) {
	data, err := config.ReadFile(path)
	if err != nil {
		return "", err
	}
	data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	if err != nil {
		return "", fmt.Errorf("%s: %w", path, err)
	}
	text := strings.TrimSpace(string(data))
	if text == "" {
		return "", fmt.Errorf("%s is empty", path)
	}
	return text, nil
}
