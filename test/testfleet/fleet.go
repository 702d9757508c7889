package testfleet

import (
	"fmt"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"golang.org/x/sync/errgroup"
)

// A Fleet is one test's view of a hub and its members, in one namespace.
type Fleet struct {
	Hub *Hub
	// Members are eu, us, asia, m4 and so on. Each is joined with the label region=<name>.
	Members []*Member
	// EU, US and Asia are the first three, or nil.
	EU, US, Asia *Member
	Namespace    string

	t testing.TB
}

// Options describe a fleet.
type Options struct {
	// Members is how many members there are.
	Members int
	// Unjoined is how many of them, at the end, are left for the test to Join.
	Unjoined int
	// Stock makes the first members stock clusters of these releases. Members is at least their number.
	Stock []Release
	// HubBinary runs the hub, in place of the binary under test.
	HubBinary string
	// HubArgs are more flags for `flotilla serve`.
	HubArgs []string
	// ControllerArgs are flags of the controller manager, such as --deletion-wait=2s.
	ControllerArgs []string
}

func (o Options) serveArgs() []string {
	var args []string
	for _, arg := range o.ControllerArgs {
		args = append(args, "--controllermanager-arg-overrides="+arg)
	}
	return append(args, o.HubArgs...)
}

// New starts a fleet for one test, and returns a view of the namespace "default".
func New(t testing.TB, options Options) *Fleet {
	t.Helper()
	r := theRun(t)
	starters := make([]func() (*machine, error), max(options.Members, len(options.Stock)))
	for i := range starters {
		starters[i] = func() (*machine, error) { return r.takeSandbox(i + 1) }
		if i < len(options.Stock) {
			starters[i] = stockStarter(t, i+1, options.Stock[i], nil)
		}
	}
	Slot(t)
	hub, machines, err := r.startAll(options, starters)
	must(t, err)

	f := &Fleet{}
	for _, m := range machines {
		f.Members = append(f.Members, m.ownedBy(t))
	}
	// Cleanups run in reverse, so the hub is gone before its members are emptied.
	f.Hub = hub.ownedBy(t)
	f = f.view(t, "default")
	f.Join(f.Members[:len(f.Members)-options.Unjoined]...)
	return f
}

func (r *run) startAll(options Options, starters []func() (*machine, error)) (hub *Hub, machines []*machine, err error) {
	var group errgroup.Group
	group.Go(func() (err error) {
		hub, err = r.startHub(options.HubBinary, options.serveArgs())
		return err
	})
	machines = make([]*machine, len(starters))
	for i, start := range starters {
		group.Go(func() (err error) {
			machines[i], err = start()
			return err
		})
	}
	if err = group.Wait(); err != nil {
		if hub != nil {
			hub.server.kill()
		}
		for _, m := range machines {
			if m != nil {
				m.destroy()
			}
		}
	}
	return hub, machines, err
}

var shared struct {
	once  sync.Once
	fleet *Fleet
}

// Shared returns a new namespace in the one fleet of eu, us and asia that tests share. The test must leave
// the rest as it is: no faults but those that match its namespace, no Proxy.Forget, no changes to Clusters,
// and cluster-scoped objects only with names of its own that affect nobody else.
func Shared(t testing.TB) *Fleet {
	t.Helper()
	r := theRun(t)
	acquire(t, sharedSlots)
	shared.once.Do(func() {
		var starters []func() (*machine, error)
		for n := 1; n <= 3; n++ {
			starters = append(starters, func() (*machine, error) { return r.startSandbox(n) })
		}
		// Removals add up over a fleet, and one test's must not hold another's.
		hub, machines, err := r.startAll(Options{ControllerArgs: []string{"--guard-max-removals=1000000"}}, starters)
		must(t, err)
		f := &Fleet{Hub: hub}
		for _, m := range machines {
			proxy, _ := startProxy(t, m.direct.Name, m.direct.Config)
			f.Members = append(f.Members, &Member{Cluster: &Cluster{connection: m.direct}, Proxy: proxy, machine: m})
		}
		f = f.view(t, "default")
		f.Join(f.Members...)
		shared.fleet = f
	})
	if shared.fleet == nil {
		t.Fatal("the shared fleet did not start; the first test that used it says why")
	}
	shared.fleet.Hub.server.logOnFailure(t)
	return shared.fleet.NewNamespace(t)
}

func (f *Fleet) view(t testing.TB, namespace string) *Fleet {
	view := &Fleet{Hub: f.Hub.view(t, namespace), Namespace: namespace, t: t}
	named := []**Member{&view.EU, &view.US, &view.Asia}
	for i, m := range f.Members {
		view.Members = append(view.Members, m.view(t, namespace))
		if i < len(named) {
			*named[i] = view.Members[i]
		}
	}
	return view
}

// For returns a view for a subtest.
func (f *Fleet) For(t testing.TB) *Fleet { return f.view(t, f.Namespace) }

// In returns a view of another namespace, which it does not create.
func (f *Fleet) In(namespace string) *Fleet { return f.view(f.t, namespace) }

var (
	serial    atomic.Int64
	notInName = regexp.MustCompile(`[^a-z0-9]+`)
)

// UniqueName returns a name, made from the test's, that nothing else in this run has.
func UniqueName(t testing.TB) string {
	name := notInName.ReplaceAllString(strings.ToLower(strings.TrimPrefix(t.Name(), "Test")), "-")
	return fmt.Sprintf("%s-%d", strings.Trim(name[:min(len(name), 30)], "-"), serial.Add(1))
}

// NewNamespace creates a namespace on the hub, and returns a view of it for t. It does not wait for the members.
func (f *Fleet) NewNamespace(t testing.TB) *Fleet {
	t.Helper()
	return f.NamedNamespace(t, UniqueName(t))
}

// NamedNamespace is NewNamespace for a test whose result rests on the name, which breaks ties between members.
func (f *Fleet) NamedNamespace(t testing.TB, name string) *Fleet {
	t.Helper()
	view := f.view(t, name)
	namespaceOwners.Store(view.Namespace, topLevelName(t))
	view.Hub.Apply(`{apiVersion: v1, kind: Namespace, metadata: {name: %q}}`, view.Namespace)
	return view
}

// Flotilla runs the binary against the hub, in the view's namespace.
func (f *Fleet) Flotilla(args ...string) Result {
	f.t.Helper()
	return f.Hub.Flotilla(args...)
}

// Join joins members, side by side, and empties their proxies' logs.
func (f *Fleet) Join(members ...*Member) {
	f.t.Helper()
	f.Hub.Join(members...)
}

// Join joins members through their proxies with the label region=<name>, and empties the proxies' logs.
func (c *Cluster) Join(members ...*Member) {
	c.t.Helper()
	var joins []*Running
	for _, m := range members {
		joins = append(joins, c.Command("", m.JoinArgs()...).Start(c.t))
	}
	for i, join := range joins {
		join.Wait().OK()
		members[i].Proxy.Forget()
	}
}

// JoinArgs returns the command line that joins the member through its proxy.
func (m *Member) JoinArgs() []string {
	return []string{"join", m.Name, "--cluster-kubeconfig=" + m.Proxy.Kubeconfig, "--labels=region=" + m.Name}
}
