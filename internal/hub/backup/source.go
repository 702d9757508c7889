package backup

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"path"
	"strings"
	"time"

	"go.etcd.io/etcd/client/pkg/v3/transport"
	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/internal/api"
)

// Path is where the hub serves a backup of itself.
const Path = api.RoutePrefix + "backup"

// Source serves Path.
type Source struct {
	Storage    storagebackend.Config
	Authorizer authorizer.UnconditionalAuthorizer
	// Describe returns a header with all but the time and the revision.
	Describe func(context.Context) (Header, error)
}

func (s *Source) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	ctx := r.Context()
	user, _ := request.UserFrom(ctx)
	everything := authorizer.AttributesRecord{User: user, ResourceRequest: true, Verb: "*", APIGroup: "*", Resource: "*"}
	if decision, _, _ := s.Authorizer.Authorize(ctx, everything); decision != authorizer.DecisionAllow {
		http.Error(w, "a backup holds every key and credential, so it takes the rights of cluster-admin", http.StatusForbidden)
		return
	}
	if r.Method != http.MethodGet {
		http.Error(w, "use GET", http.StatusMethodNotAllowed)
		return
	}

	etcd, err := dial(s.Storage.Transport)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	defer func() { _ = etcd.Close() }()
	prefix := keyPrefix(s.Storage.Prefix)
	header, err := s.header(ctx, etcd, prefix)
	if err != nil {
		http.Error(w, err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	if err := dump(ctx, w, etcd, prefix, header); err != nil {
		// The client sees that the backup has no end.
		klog.ErrorS(err, "A backup failed", "user", user.GetName())
		return
	}
	klog.InfoS("Served a backup", "user", user.GetName(), "revision", header.Revision)
}

func (s *Source) header(ctx context.Context, etcd clientv3.KV, prefix string) (Header, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	header, err := s.Describe(ctx)
	if err != nil {
		return header, err
	}
	now, err := etcd.Get(ctx, prefix)
	if err != nil {
		return header, fmt.Errorf("reading etcd: %w", err)
	}
	header.Revision, header.Time = now.Header.Revision, time.Now().UTC().Truncate(time.Second)
	return header, nil
}

// dump reads page by page at one revision, so writes during it neither wait nor show.
func dump(ctx context.Context, w io.Writer, etcd clientv3.KV, prefix string, header Header) error {
	return write(w, header, func(add func(entry) error) error {
		end := clientv3.GetPrefixRangeEnd(prefix)
		for from := prefix; ; {
			page, err := etcd.Get(ctx, from, clientv3.WithRange(end), clientv3.WithRev(header.Revision), clientv3.WithLimit(200))
			if err != nil {
				return err
			}
			for _, stored := range page.Kvs {
				from = string(stored.Key) + "\x00"
				// What has a lease, such as an event, would never expire once restored.
				if stored.Lease != 0 {
					continue
				}
				if err := add(entry{Key: strings.TrimPrefix(string(stored.Key), prefix), Value: stored.Value}); err != nil {
					return err
				}
			}
			if !page.More {
				return nil
			}
		}
	})
}

func keyPrefix(flag string) string {
	return strings.TrimSuffix(path.Join("/", flag), "/") + "/"
}

func dial(to storagebackend.TransportConfig) (*clientv3.Client, error) {
	config := clientv3.Config{Endpoints: to.ServerList, Logger: zap.NewNop()}
	if to.CertFile != "" || to.TrustedCAFile != "" {
		var err error
		if config.TLS, err = (transport.TLSInfo{CertFile: to.CertFile, KeyFile: to.KeyFile, TrustedCAFile: to.TrustedCAFile}).ClientConfig(); err != nil {
			return nil, err
		}
	}
	return clientv3.New(config)
}
