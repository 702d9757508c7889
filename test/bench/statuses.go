package main

import (
	"context"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/util/wait"
)

// timeStatusChanges has simulated Deployments lose their pod and get it back: first one copy of each, and then all copies.
func (m *measurement) timeStatusChanges() {
	m.settle()
	idle := m.hub.coresAtRest()

	var side errgroup.Group
	side.Go(func() error { return m.profileHub(".status") })
	defer m.do(side.Wait)
	for _, c := range []struct {
		name    string
		members []*server
	}{{"of one copy", m.fleet[:1]}, {"of every copy", m.fleet}} {
		copies := m.objects * len(c.members)
		lost := m.changeStatus(c.members, rollout[1].status, idle)
		m.awaitUnready(copies)
		back := m.changeStatus(c.members, rollout[2].status, idle)
		m.awaitUnready(0)
		m.report("hub CPU per change of status "+c.name+", ms", milliseconds(lost+back)/float64(2*copies))
	}
}

// changeStatus gives one object after another that status in these members, and returns the hub's CPU beyond so many idle cores.
func (m *measurement) changeStatus(members []*server, status string, idle float64) time.Duration {
	began, before := time.Now(), m.hub.cpu()
	for i := 0; i < m.objects && m.err == nil; i++ {
		for _, member := range members {
			member.simulated.setStatus(place{deployments.Resource, "bench", appName(i)}, status)
		}
		time.Sleep(100 * time.Millisecond)
	}
	m.settle()
	return m.hub.cpu() - before - time.Duration(idle*float64(time.Since(began)))
}

func (m *measurement) awaitUnready(copies int) {
	m.do(func() error {
		return wait.PollUntilContextCancel(m.ctx, 2*time.Second, true, func(ctx context.Context) (bool, error) {
			unready, err := m.unreadyCopies(ctx)
			return int(unready) == copies, err
		})
	})
}

func (m *measurement) unreadyCopies(ctx context.Context) (float64, error) {
	return metric(ctx, func(series string) bool {
		return strings.HasPrefix(series, "flotilla_copies{") && !strings.Contains(series, `"Ready"`)
	}, m.hub)
}
