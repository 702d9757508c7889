package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/cli/overview"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
)

// measurement is one system's run. Its steps do nothing once one has failed.
type measurement struct {
	*lab
	*figures
	ctx    context.Context
	load   *load
	copies float64
	err    error
}

func measure(ctx context.Context, o options, withHub bool, results *figures) (err error) {
	l, err := newLab(o)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(ctx)
	defer func() { cancel(); err = errors.Join(err, l.group.Close()) }()
	if err := l.startMembers(ctx); err != nil {
		return err
	}
	m := &measurement{lab: l, figures: results, ctx: ctx, copies: float64(o.objects * o.members)}
	if withHub {
		m.withHub()
	} else if m.load, m.err = startLoad(ctx, "bench", l.fleet, l.fleet); m.err == nil {
		m.rate("create", 0)
		m.latency()
		m.rate("delete", gone)
	}
	return m.err
}

// step returns what take does, unless a step has failed.
func step[T any](m *measurement, take func() (T, error)) (value T) {
	if m.err == nil {
		value, m.err = take()
	}
	return value
}

func (m *measurement) do(action func() error) {
	if m.err == nil {
		m.err = action()
	}
}

func (m *measurement) report(name string, value float64) {
	if m.err == nil {
		m.add(name, value)
	}
}

func (m *measurement) settle() float64 {
	return step(m, func() (float64, error) { return m.hub.settle(m.ctx) })
}

func (m *measurement) writes(servers ...*server) float64 {
	return step(m, func() (float64, error) { return writes(m.ctx, servers...) })
}

func (m *measurement) rate(what string, round int) {
	took := step(m, func() (time.Duration, error) { return m.load.time(m.ctx, m.objects, round) })
	m.report(what+", copies/s", m.copies/took.Seconds())
}

func (m *measurement) latency() {
	var took []time.Duration
	for round := 1; round <= m.updates && m.err == nil; round++ {
		took = append(took, step(m, func() (time.Duration, error) { return m.load.time(m.ctx, 1, round) }))
		time.Sleep(200 * time.Millisecond)
	}
	if slices.Sort(took); len(took) > 0 {
		m.report("one change reaches all members, p50 ms", milliseconds(took[(len(took)-1)/2]))
		m.report("one change reaches all members, p99 ms", milliseconds(took[(len(took)-1)*99/100]))
	}
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1000 }

func (m *measurement) withHub() {
	if m.do(func() error { return m.startHub(m.ctx) }); m.err != nil {
		return
	}
	idle, alone := m.settle(), m.hub.memory("VmRSS")
	m.report("hub memory with no members, MiB", alone)
	m.do(func() error {
		return each(m.ctx, len(m.fleet), func(ctx context.Context, i int) error { return m.join(ctx, m.fleet[i]) })
	})
	if m.slow > 0 {
		slow := step(m, func() (*server, error) { return simulate(m.ctx, "slow", m.slow) })
		m.do(func() error { return m.join(m.ctx, slow) })
	}
	if m.release != "" {
		m.releases()
		return
	}
	if m.pods > 0 {
		m.listPods()
		return
	}
	hub := []*server{m.hub}
	m.load = step(m, func() (*load, error) { return startLoad(m.ctx, "bench", hub, m.fleet) })
	m.useTenant()
	if m.override {
		step(m, func() (*kube.Object, error) {
			return m.hub.client.Create(m.ctx, kube.Overrides, "bench", json.RawMessage(override))
		})
	}
	other := step(m, func() (*load, error) { return startLoad(m.ctx, "other", hub, m.fleet) })
	step(m, func() (time.Duration, error) { return other.time(m.ctx, 1, 0) })
	m.settle()
	if m.simulated && !m.quick {
		m.report("hub CPU at rest per member, millicores", (m.hub.coresAtRest()-idle)*1000/float64(m.members))
		m.report("hub memory per empty member, MiB", (m.hub.memory("VmRSS")-alone)/float64(m.members))
	}

	m.creation(other)
	if m.workloads {
		m.rollout()
	}
	m.latency()
	if m.unmanaged > 0 {
		m.crowd()
	}
	if m.statuses {
		m.timeStatusChanges()
	}
	if m.answers {
		m.timeAnswers()
	}
	if !m.quick {
		m.restart()
		var side errgroup.Group
		side.Go(func() error { return m.profileHub(".delete") })
		m.rate("delete", gone)
		m.do(side.Wait)
	}
}

// profileHub writes a profile of the next seconds, if that was asked for.
func (m *measurement) profileHub(suffix string) error {
	if m.profile == "" {
		return nil
	}
	profile, err := m.hub.get(m.ctx, fmt.Sprint("/debug/pprof/profile?seconds=", min(max(int(m.copies)/700, 1), 20)))
	return errors.Join(err, os.WriteFile(m.profile+suffix, profile, 0o600))
}

// creation measures the burst of creations, and meanwhile changes one object in another namespace.
func (m *measurement) creation(other *load) {
	hubWrites, memberWrites, cpu := m.writes(m.hub), m.writes(m.fleet...), m.hub.cpu()
	var side errgroup.Group
	side.Go(func() error { return m.profileHub("") })
	var meanwhile []time.Duration
	over := make(chan struct{})
	side.Go(func() error {
		for {
			select {
			case <-over:
				return nil
			case <-time.After(3 * time.Second):
			}
			took, err := other.time(m.ctx, 1, len(meanwhile)+1)
			if err != nil {
				return err
			}
			meanwhile = append(meanwhile, took)
		}
	})
	m.rate("create", 0)
	close(over)
	m.do(side.Wait)
	changes := float64(len(meanwhile))
	if slices.Sort(meanwhile); changes > 0 {
		m.report("a change in another namespace meanwhile, p50 ms", milliseconds(meanwhile[len(meanwhile)/2]))
		m.report("a change in another namespace meanwhile, slowest ms", milliseconds(slices.Max(meanwhile)))
	}
	if m.slow > 0 {
		m.report("backlog of the slow member", step(m, func() (float64, error) {
			return metric(m.ctx, func(series string) bool { return strings.HasPrefix(series, `flotilla_member_backlog{cluster="slow"}`) }, m.hub)
		}))
	}
	if m.workloads || m.simulated && m.slow == 0 {
		m.awaitReady(1)
	}
	m.settle()
	m.report("hub CPU per copy, ms", milliseconds(m.hub.cpu()-cpu)/(m.copies+changes*float64(m.members)))
	hubWrites = m.writes(m.hub) - hubWrites
	m.report("hub writes per copy, the user's included", hubWrites/m.copies)
	m.report("hub writes per object", hubWrites/(float64(m.objects)+changes))
	if !m.workloads {
		m.report("member writes per copy", (m.writes(m.fleet...)-memberWrites)/(m.copies+changes*float64(m.members)))
	}
	m.report("hub memory, loaded, MiB", m.hub.memory("VmRSS"))
	m.report("hub memory, peak, MiB", m.hub.memory("VmHWM"))
	if m.profile != "" {
		profile := step(m, func() ([]byte, error) { return m.hub.get(m.ctx, "/debug/pprof/heap?gc=1") })
		m.do(func() error { return os.WriteFile(m.profile+".heap", profile, 0o600) })
	}
}

func (m *measurement) awaitReady(generation int64) {
	m.do(func() error {
		return wait.PollUntilContextCancel(m.ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
			// Listing a large fleet's records again and again would count as the hub's work.
			waiting, err := m.unreadyCopies(ctx)
			if err != nil || waiting > 0 {
				return false, err
			}
			records, err := record.List(ctx, m.hub.client, "bench")
			return !slices.ContainsFunc(records, func(r *v1alpha1.Distribution) bool {
				return !overview.ObjectOf(r).Ready || r.Status.ObjectGeneration < generation
			}), err
		})
	})
}

func (m *measurement) rollout() {
	before := m.writes(m.hub)
	step(m, func() (time.Duration, error) { return m.load.time(m.ctx, m.objects, m.updates+1) })
	m.awaitReady(2)
	m.settle()
	m.report("hub writes per object in a rollout, the user's included", (m.writes(m.hub)-before)/float64(m.objects))
}

// crowd gives a member many objects of its own, of a kind that the hub watches there.
func (m *measurement) crowd() {
	create := func(ctx context.Context, s *server, name string) error {
		_, err := s.client.Create(ctx, kube.ConfigMaps, "bench", map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": name}})
		return err
	}
	m.do(func() error { return create(m.ctx, m.hub, "managed") })
	m.settle()
	before := m.hub.memory("VmRSS")
	m.do(func() error {
		return each(m.ctx, m.unmanaged, func(ctx context.Context, i int) error { return create(ctx, m.fleet[0], fmt.Sprint("own-", i)) })
	})
	m.settle()
	m.report(fmt.Sprintf("hub memory after %d unmanaged objects, %% change", m.unmanaged), 100*(m.hub.memory("VmRSS")-before)/before)
}

func (m *measurement) restart() {
	if m.slow > 0 || m.workloads {
		return
	}
	m.settle()
	before := m.writes(m.fleet...)
	m.hub.process.Kill()
	killed := time.Now()
	if m.do(func() error { return m.startHub(m.ctx) }); m.err != nil {
		return
	}
	m.report("the hub is ready after a restart, ms", milliseconds(time.Since(killed)))
	m.load.targets = []*server{m.hub}
	m.useTenant()
	fresh := step(m, func() (*load, error) { return startLoad(m.ctx, "fresh", []*server{m.hub}, m.fleet) })
	m.report("a new object lands after a restart, ms", milliseconds(step(m, func() (time.Duration, error) { return fresh.time(m.ctx, 1, 0) })))
	m.settle()
	// The new object and its namespace are two writes to each member.
	m.report("member writes after a restart", m.writes(m.fleet...)-before-2*float64(m.members))
	m.report("hub memory, peak in a restart, MiB", m.hub.memory("VmHWM"))
}
