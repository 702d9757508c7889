package pki

import (
	"errors"
	"time"

	"github.com/flotilla-k8s/flotilla/internal/api"
)

// The pairs that EnsureHub makes, each as NAME.crt and NAME.key.
const (
	// CA signs the API server's certificate and its clients'.
	CA = "ca"
	// Serving is the API server's certificate.
	Serving = "apiserver"
	// Admin is the administrator's client certificate.
	Admin = "admin"
	// Controller is the client certificate of api.ControllerUser.
	Controller = "controller-manager"

	// EtcdCA stands apart from CA, so that no user of the hub is a client of etcd.
	EtcdCA = "etcd-ca"
	// Etcd is the certificate of every etcd member, towards clients and peers.
	Etcd = "etcd"
	// EtcdClient is the API server's certificate towards etcd.
	EtcdClient = "etcd-client"
)

// The single files that EnsureHub makes.
const (
	// SigningKey signs and verifies service account tokens.
	SigningKey = "service-account.key"
	// Encryption holds the key that encrypts Secrets in etcd.
	Encryption = "encryption.yaml"
)

// AdminUser is the user name in the Admin certificate.
const AdminUser = "flotilla-admin"

// Hub describes a hub's certificates.
type Hub struct {
	// Hosts are the names and addresses of the API server, beside the loopback ones.
	Hosts []string
	// EtcdHosts are the names of etcd's members. Without any, etcd gets no certificates.
	EtcdHosts []string
	// Lifetime is DefaultLifetime when zero.
	Lifetime time.Duration
}

// EnsureHub adds every key and certificate of a hub that is missing, and renews those that are due.
func (f Files) EnsureHub(hub Hub) error {
	loopback := []string{"localhost", "127.0.0.1", "::1"}
	masters := []string{"system:masters"}

	ca, err := f.EnsureAuthority(CA)
	if err != nil {
		return err
	}
	f.EnsureEncryption(Encryption)
	err = errors.Join(
		f.EnsureSigningKey(SigningKey),
		f.EnsureLeaf(Serving, ca, Leaf{Name: "flotilla-apiserver", Hosts: append(loopback, hub.Hosts...), Lifetime: hub.Lifetime}),
		f.EnsureLeaf(Admin, ca, Leaf{Name: AdminUser, Groups: masters, Lifetime: hub.Lifetime}),
		f.EnsureLeaf(Controller, ca, Leaf{Name: api.ControllerUser, Groups: masters, Lifetime: hub.Lifetime}),
	)
	if err != nil || len(hub.EtcdHosts) == 0 {
		return err
	}

	etcdCA, err := f.EnsureAuthority(EtcdCA)
	if err != nil {
		return err
	}
	return errors.Join(
		f.EnsureLeaf(Etcd, etcdCA, Leaf{Name: "flotilla-etcd", Hosts: append(loopback, hub.EtcdHosts...), Lifetime: hub.Lifetime}),
		f.EnsureLeaf(EtcdClient, etcdCA, Leaf{Name: "flotilla-apiserver", Lifetime: hub.Lifetime}),
	)
}
