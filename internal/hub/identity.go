package hub

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/server/dynamiccertificates"
	"k8s.io/client-go/kubernetes"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/hub/backup"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
	"github.com/flotilla-k8s/flotilla/internal/pki"
)

var certificateExpiry = metrics.NewGauge(&metrics.GaugeOpts{
	Name: "flotilla_certificate_expiry_timestamp_seconds",
	Help: "When the certificate that this API server presents expires, in seconds since 1970.",
})

// publishExpiry reports the certificate that the server presents, not the one on disk, until ctx ends.
// The hub's other certificates are issued and renewed with it.
func (s *APIServer) publishExpiry(ctx context.Context, serving dynamiccertificates.CertKeyContentProvider) {
	legacyregistry.MustRegister(certificateExpiry)
	var published time.Time
	wait.UntilWithContext(ctx, func(ctx context.Context) {
		cert, _ := serving.CurrentCertKeyContent()
		expiry, err := pki.Expiry(cert)
		if err == nil && !expiry.Equal(published) {
			certificateExpiry.Set(float64(expiry.Unix()))
			if err = s.setFleet(ctx, api.FleetCertificatesExpire, expiry.UTC().Format(time.RFC3339)); err == nil {
				published = expiry
			}
		}
		if err != nil {
			klog.ErrorS(err, "Cannot record when the hub's certificates expire")
		}
	}, time.Second)
}

// describe gathers the name and the keys that a restored hub needs to be this one.
func (s *APIServer) describe(ctx context.Context) (backup.Header, error) {
	header := backup.Header{Federation: s.Settings.Name, Kubernetes: embedded.KubernetesVersion(), Keys: pki.Files{}}
	for _, override := range s.Options.Etcd.EtcdServersOverrides {
		if !strings.HasPrefix(override, "/events#") {
			return header, errors.New("--etcd-servers-overrides keeps objects in a second etcd, which a backup would miss")
		}
	}
	client, err := kubernetes.NewForConfig(s.controller)
	if err != nil {
		return header, err
	}
	// Controllers in another process may have been given another name.
	fleet, err := client.CoreV1().ConfigMaps(v1alpha1.SystemNamespace).Get(ctx, api.FleetConfigMap, metav1.GetOptions{})
	if err == nil && fleet.Data[api.FleetName] != "" {
		header.Federation = fleet.Data[api.FleetName]
	}

	files := map[string]string{
		pki.SigningKey: s.Options.ServiceAccountSigningKeyFile,
		pki.Encryption: s.Options.Etcd.EncryptionProviderConfigFilepath,
	}
	// An authority is of use only with its key, which a pod may not have been given.
	caCert := cmp.Or(s.authorityFile, s.Options.Authentication.ClientCert.ClientCA)
	caKey := strings.TrimSuffix(caCert, ".crt") + ".key"
	if _, err := os.Stat(caKey); !errors.Is(err, fs.ErrNotExist) {
		files[pki.CA+".crt"], files[pki.CA+".key"] = caCert, caKey
	}
	for name, path := range files {
		if path == "" {
			continue
		}
		if header.Keys[name], err = os.ReadFile(path); err != nil {
			return header, fmt.Errorf("reading the hub's keys: %w", err)
		}
	}
	return header, nil
}
