package embedded

import (
	"context"

	"go.etcd.io/etcd/server/v3/storage/backend"
	"go.etcd.io/etcd/server/v3/storage/datadir"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// StartEtcdAt starts a new etcd whose first write follows the given revision. All before it count as compacted.
func StartEtcdAt(ctx context.Context, options EtcdOptions, revision int64) (*Etcd, error) {
	etcd, err := StartEtcd(ctx, options)
	if err != nil {
		return nil, err
	}
	etcd.Close()

	// etcd never starts below its last compaction.
	database := backend.NewDefaultBackend(etcdLogger(), datadir.ToBackendFileName(options.Dir))
	tx := database.BatchTx()
	tx.LockOutsideApply()
	mvcc.UnsafeSetScheduledCompact(tx, revision)
	mvcc.UnsafeSetFinishedCompact(tx, revision)
	tx.Unlock()
	database.ForceCommit()
	if err := database.Close(); err != nil {
		return nil, err
	}
	return StartEtcd(ctx, options)
}
