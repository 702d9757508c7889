package testfleet

import (
	"errors"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"go.etcd.io/etcd/server/v3/embed"

	"github.com/flotilla-k8s/flotilla/internal/install/pki"
	"github.com/flotilla-k8s/flotilla/internal/sandbox/child"
)

// StartStock starts the nth member alone, as a stock kube-apiserver and kube-controller-manager, with more flags
// for the former. It has no node, so no pod starts. The test is skipped without those programs.
func StartStock(t testing.TB, n int, release Release, args ...string) *Member {
	t.Helper()
	start := stockStarter(t, n, release, args)
	Slot(t)
	m, err := start()
	must(t, err)
	return m.ownedBy(t)
}

// With no socket at this path, the API server cannot dial a Service's address, which may be someone's real one.
const noEgress = `
apiVersion: apiserver.k8s.io/v1beta1
kind: EgressSelectorConfiguration
egressSelections:
- name: cluster
  connection: {proxyProtocol: HTTPConnect, transport: {uds: {udsName: %q}}}
`

func stockStarter(t testing.TB, n int, release Release, args []string) func() (*machine, error) {
	t.Helper()
	apiServer, manager := Tool(t, release, "kube-apiserver"), Tool(t, release, "kube-controller-manager")
	r, name := theRun(t), child.MemberName(n)
	return func() (*machine, error) {
		dir, err := os.MkdirTemp(r.dir, name)
		if err != nil {
			return nil, err
		}
		path := func(file string) string { return filepath.Join(dir, file) }
		address, err := child.FreeAddress()
		if err != nil {
			return nil, err
		}
		files, kubeconfig := pki.Files{"egress.yaml": fmt.Appendf(nil, noEgress, path("none"))}, path("admin.kubeconfig")
		inCluster := pki.Hub{Hosts: []string{"kubernetes.default.svc", fmt.Sprintf("10.%d.0.1", 100+n)}}
		err = errors.Join(files.EnsureHub(inCluster), files.WriteDir(dir),
			pki.WriteKubeconfig(kubeconfig, pki.Kubeconfig(name, "https://"+address, files.Pair(pki.CA).Cert, files.Pair(pki.Admin))))
		if err != nil {
			return nil, err
		}
		common, err := apiServerFlags(dir, address)
		if err != nil {
			return nil, err
		}

		api := r.newServer(dir, name, apiServer, slices.Concat(common, []string{
			"--endpoint-reconciler-type=none", "--authorization-mode=RBAC", "--allow-privileged", "--shutdown-send-retry-after",
			"--service-account-issuer=https://" + name + ".invalid",
			"--kubelet-client-certificate=" + path(pki.Admin+".crt"), "--kubelet-client-key=" + path(pki.Admin+".key"),
			fmt.Sprintf("--service-cluster-ip-range=10.%d.0.0/16", 100+n), "--egress-selector-config-file=" + path("egress.yaml"),
		}, args)...)
		api.ready = child.MemberServes(kubeconfig)
		controllers := r.newServer(dir, name+"-controllers", manager,
			"--kubeconfig="+kubeconfig, "--leader-elect=false", "--secure-port=0", "--kube-api-qps=500", "--kube-api-burst=500",
			"--flex-volume-plugin-dir="+path("plugins"),
			"--root-ca-file="+path(pki.CA+".crt"), "--service-account-private-key-file="+path(pki.SigningKey))
		controllers.ready = child.Serves(kubeconfig, "/api/v1/namespaces/default/serviceaccounts/default")

		m := &machine{number: n, dir: dir, servers: []*server{api, controllers}}
		for _, s := range m.servers {
			if err := s.start(); err != nil {
				m.destroy()
				return nil, err
			}
		}
		m.direct, err = connect(name, kubeconfig)
		return m, err
	}
}

// stockEtcd starts, once and in this process, the etcd in which each stock member has a prefix.
var stockEtcd = sync.OnceValues(func() (string, error) {
	socket := url.URL{Scheme: "unix", Path: filepath.Join(started.dir, "etcd.sock")}
	config := embed.NewConfig()
	config.Dir, config.UnsafeNoFsync = filepath.Join(started.dir, "etcd"), true
	config.ListenClientUrls, config.AdvertiseClientUrls, config.ListenPeerUrls = []url.URL{socket}, []url.URL{socket}, nil
	config.EnableGRPCGateway, config.WatchProgressNotifyInterval = false, 5*time.Second
	// A fatal error ends this process, and must say why.
	config.LogLevel = "fatal"
	etcd, err := embed.StartEtcd(config)
	if err != nil {
		return "", err
	}
	started.etcd = etcd
	<-etcd.Server.ReadyNotify()
	return socket.String(), nil
})
