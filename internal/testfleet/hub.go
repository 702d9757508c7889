package testfleet

import (
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/flotilla-k8s/flotilla/internal/sandbox/child"
)

// A Hub is one test's view of a `flotilla serve`.
type Hub struct {
	*Cluster
	// DataDir is its --data-dir, and Address its --listen.
	DataDir, Address string

	server *server
}

// StartHub starts a hub alone, with more flags for `flotilla serve`.
func StartHub(t testing.TB, args ...string) *Hub {
	t.Helper()
	Slot(t)
	hub, err := theRun(t).startHub(args)
	must(t, err)
	return hub.ownedBy(t)
}

func (r *run) startHub(args []string) (*Hub, error) {
	dir, err := os.MkdirTemp(r.dir, "hub")
	if err != nil {
		return nil, err
	}
	h := &Hub{DataDir: filepath.Join(dir, "data"), server: r.newServer(dir, "hub", r.binary)}
	if h.Address, err = child.FreeAddress(); err != nil {
		return nil, err
	}
	kubeconfig := filepath.Join(h.DataDir, "admin.kubeconfig")
	h.server.ready = child.HubServes(kubeconfig)
	h.SetArgs(args...)
	if err := h.server.start(); err != nil {
		return nil, err
	}
	c, err := connect("hub", kubeconfig)
	h.Cluster = &Cluster{connection: c, Namespace: "default"}
	return h, err
}

func (h *Hub) ownedBy(t testing.TB) *Hub {
	t.Cleanup(func() {
		h.server.kill()
		removeData(h.DataDir)
	})
	h.server.logOnFailure(t)
	return h.view(t, h.Namespace)
}

func (h *Hub) view(t testing.TB, namespace string) *Hub {
	view := *h
	view.Cluster = h.For(t).In(namespace)
	return &view
}

// SetArgs replaces the extra flags, from the next Start on.
func (h *Hub) SetArgs(args ...string) {
	h.server.args = slices.Concat([]string{"serve", "--data-dir=" + h.DataDir, "--listen=" + h.Address}, args)
}

// Kill is kill -9.
func (h *Hub) Kill() { h.server.kill() }

// Stop sends SIGTERM, and requires a clean exit.
func (h *Hub) Stop() {
	h.t.Helper()
	must(h.t, h.server.stop())
}

// Start starts a hub that was stopped or killed, and waits until it serves. DataDir may have been replaced.
func (h *Hub) Start() {
	h.t.Helper()
	must(h.t, h.server.start())
	c, err := connect(h.Name, h.Kubeconfig)
	must(h.t, err)
	if !slices.Equal(c.Config.CertData, h.Config.CertData) {
		*h.connection = *c
	}
}

// Restart is Kill, then Start.
func (h *Hub) Restart() {
	h.t.Helper()
	h.Kill()
	h.Start()
}

// Pid returns the ID of the hub's process.
func (h *Hub) Pid() int { return h.server.current().Pid() }

// Log returns all that the hub has printed.
func (h *Hub) Log() string {
	h.t.Helper()
	return h.server.readLog(h.t)
}
