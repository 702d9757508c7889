package hub

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/internal/hub/datadir"
	"github.com/flotilla-k8s/flotilla/internal/pki"
)

// servingBundle holds the server's certificate and key in one file, so that
// the server, which reloads them when they change, never reads half a renewal.
const servingBundle = "apiserver.pem"

// keyring keeps the certificates and the kubeconfig in a data directory current.
type keyring struct {
	dir   *datadir.Dir
	hub   pki.Hub
	files pki.Files
	// name and url are the kubeconfig's context and server.
	name, url string
}

func newKeyring(dir *datadir.Dir, options ServeOptions, listening net.Addr) (*keyring, error) {
	files, err := dir.ReadKeys()
	if err != nil {
		return nil, err
	}
	host, _, err := net.SplitHostPort(options.Listen)
	if err != nil {
		return nil, err
	}
	_, port, err := net.SplitHostPort(listening.String())
	if err != nil {
		return nil, err
	}
	hosts := slices.Clone(options.Federation.Spec.APIServer.Hostnames)
	if host == "" || net.ParseIP(host).IsUnspecified() {
		own, err := ownHosts()
		if err != nil {
			return nil, err
		}
		host, hosts = "127.0.0.1", append(hosts, own...)
	}
	k := &keyring{
		dir:   dir,
		hub:   pki.Hub{Hosts: append(hosts, host), Lifetime: options.CertificateLifetime},
		files: files,
		name:  options.Federation.Name,
		url:   "https://" + net.JoinHostPort(host, port),
	}
	if k.name == "" {
		k.name = "flotilla"
	}
	return k, nil
}

// ownHosts returns this machine's name and addresses.
func ownHosts() ([]string, error) {
	name, err := os.Hostname()
	if err != nil {
		return nil, err
	}
	addresses, err := net.InterfaceAddrs()
	if err != nil {
		return nil, err
	}
	hosts := []string{name}
	for _, address := range addresses {
		if network, ok := address.(*net.IPNet); ok {
			hosts = append(hosts, network.IP.String())
		}
	}
	return hosts, nil
}

// renew makes what is missing, and replaces each certificate with under a third of its life left.
func (k *keyring) renew() error {
	if err := k.files.EnsureHub(k.hub); err != nil {
		return fmt.Errorf("keys in %s: %w", k.dir.Key(""), err)
	}
	serving := k.files.Pair(pki.Serving)
	k.files[servingBundle] = slices.Concat(serving.Cert, serving.Key)
	return k.dir.WriteKeys(k.files)
}

func (k *keyring) writeKubeconfig() error {
	return pki.WriteKubeconfig(k.dir.Kubeconfig(), pki.Kubeconfig(k.name, k.url, k.files.Pair(pki.CA).Cert, k.files.Pair(pki.Admin)))
}

func (k *keyring) keepFresh(ctx context.Context) {
	wait.UntilWithContext(ctx, func(context.Context) {
		if err := errors.Join(k.renew(), k.writeKubeconfig()); err != nil {
			klog.ErrorS(err, "Cannot renew the hub's certificates; will try again")
		}
	}, min(k.hub.Lifetime/20, time.Hour))
}
