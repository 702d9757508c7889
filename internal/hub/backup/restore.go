package backup

import (
	"context"
	"fmt"

	"filippo.io/age"
	clientv3 "go.etcd.io/etcd/client/v3"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"

	"github.com/flotilla-k8s/flotilla/internal/hub/datadir"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
	"github.com/flotilla-k8s/flotilla/internal/pki"
)

// revisionBump puts a restored hub's revisions beyond any that the lost one can have reached since
// its backup. A client that still holds one of those then lists again, instead of missing changes.
const revisionBump = 1_000_000_000

// Verify reads a backup to its end, and reports whether this release can restore it.
func Verify(path string, identities []age.Identity) (Summary, error) {
	summary, err := readFile(path, identities, func(entry) error { return nil })
	if err != nil {
		return summary, fmt.Errorf("%s: %w", path, err)
	}
	written, err := version.ParseMajorMinor(summary.Kubernetes)
	if err != nil {
		return summary, fmt.Errorf("%s: %w", path, damaged(err))
	}
	if own := embedded.KubernetesVersion(); written.GreaterThan(version.MustParseMajorMinor(own)) {
		return summary, fmt.Errorf("%s is from Kubernetes %s, and this release has %s: use a newer flotilla", path, summary.Kubernetes, own)
	}
	return summary, nil
}

// Restore makes a new or empty data directory hold the hub in a backup. On an error it leaves nothing there.
func Restore(ctx context.Context, path string, identities []age.Identity, dataDir string) (Summary, error) {
	summary, err := Verify(path, identities)
	if err != nil {
		return summary, err
	}
	dir, err := datadir.OpenEmpty(dataDir)
	if err != nil {
		return summary, err
	}
	if err := fill(ctx, dir, summary, func(use func(entry) error) error {
		_, err := readFile(path, identities, use)
		return err
	}); err != nil {
		dir.Abandon()
		return summary, fmt.Errorf("restoring into %s: %w", dataDir, err)
	}
	dir.Close()
	return summary, nil
}

func fill(ctx context.Context, dir *datadir.Dir, summary Summary, entries func(use func(entry) error) error) error {
	keys := pki.Files{}
	// Only known names are taken, since they become paths.
	for _, name := range []string{pki.CA + ".crt", pki.CA + ".key", pki.SigningKey, pki.Encryption} {
		if data := summary.Keys[name]; data != nil {
			keys[name] = data
		}
	}
	if keys[pki.Encryption] == nil {
		keys.EnsureEncryption(pki.Encryption)
	}
	if err := dir.WriteKeys(keys); err != nil {
		return err
	}

	// Each object lands in etcd's log and in its database, which has slack.
	etcd, err := embedded.StartEtcdAt(ctx, embedded.EtcdOptions{Dir: dir.Etcd(), Room: 3 * summary.Bytes}, summary.Revision+revisionBump)
	if err != nil {
		return err
	}
	err = load(ctx, etcd.Endpoint, entries)
	etcd.Close()
	if err != nil {
		return err
	}
	return dir.FinishRestore()
}

func load(ctx context.Context, endpoint string, entries func(use func(entry) error) error) error {
	etcd, err := dial(storagebackend.TransportConfig{ServerList: []string{endpoint}})
	if err != nil {
		return err
	}
	defer func() { _ = etcd.Close() }()

	var (
		batch []clientv3.Op
		size  int
	)
	commit := func() error {
		_, err := etcd.Txn(ctx).Then(batch...).Commit()
		batch, size = nil, 0
		return err
	}
	err = entries(func(e entry) error {
		// Within etcd's limits of 128 operations and 1.5 MiB a transaction.
		if len(batch) == 100 || size+len(e.Value) > 1<<20 {
			if err := commit(); err != nil {
				return err
			}
		}
		batch = append(batch, clientv3.OpPut(keyPrefix(kubeoptions.DefaultEtcdPathPrefix)+e.Key, string(e.Value)))
		size += len(e.Value)
		return nil
	})
	if err != nil {
		return err
	}
	return commit()
}
