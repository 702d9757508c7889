package controllers

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"os"
	"sync/atomic"
	"time"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/klog/v2"
)

var errLeaseLost = errors.New("lost the leader's lease; exiting so that only the new leader writes")

// lead calls run once this process holds the lease. If the lease is lost it returns without waiting for run.
func (m *Manager) lead(ctx context.Context, hub *rest.Config, run func(context.Context, *rest.Config) error) error {
	host, err := os.Hostname()
	if err != nil {
		return err
	}
	e := m.election
	identity := resourcelock.ResourceLockConfig{Identity: host + "_" + rand.Text()[:8]}
	lease, err := resourcelock.NewFromKubeconfig(e.ResourceLock, e.ResourceNamespace, e.ResourceName, identity, hub, e.RenewDeadline.Duration)
	if err != nil {
		return err
	}
	lock := &timedLock{Interface: lease}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Name: e.ResourceName, Lock: lock, ReleaseOnCancel: true,
		LeaseDuration: e.LeaseDuration.Duration, RenewDeadline: e.RenewDeadline.Duration, RetryPeriod: e.RetryPeriod.Duration,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(leading context.Context) { won <- leading },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}

	// The lease is given up only after the controllers have stopped.
	electing, resign := context.WithCancel(context.WithoutCancel(ctx))
	defer resign()
	resigned := make(chan struct{})
	go func() { elector.Run(electing); close(resigned) }()

	select {
	case <-ctx.Done():
	case leading := <-won:
		klog.InfoS("Leading", "identity", identity.Identity)
		held := func() bool { return leading.Err() == nil && lock.age() < e.RenewDeadline.Duration }
		fenced := rest.CopyConfig(hub)
		fenced.Wrap(func(next http.RoundTripper) http.RoundTripper { return fence{next, held} })
		err = whileHeld(ctx, func(ctx context.Context) error { return run(ctx, fenced) }, held)
		if errors.Is(err, errLeaseLost) {
			return err
		}
	}
	resign()
	<-resigned
	return err
}

// fence refuses each write once the lease has run out. A process that wakes from a
// freeze would otherwise write from its old caches until whileHeld next looks.
type fence struct {
	next http.RoundTripper
	held func() bool
}

func (f fence) RoundTrip(request *http.Request) (*http.Response, error) {
	if request.Method == http.MethodGet || f.held() {
		return f.next.RoundTrip(request)
	}
	if request.Body != nil {
		_ = request.Body.Close()
	}
	return nil, errLeaseLost
}

// whileHeld runs run, and gives it up as soon as held is false.
func whileHeld(ctx context.Context, run func(context.Context) error, held func() bool) error {
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	done := make(chan error, 1)
	go func() { done <- run(ctx) }()
	ticker := time.NewTicker(100 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case err := <-done:
			return err
		case <-ticker.C:
			if !held() {
				return errLeaseLost
			}
		}
	}
}

// timedLock knows when the lease was last renewed. The elector does not: after the
// process has been frozen, it would go on leading for a whole RenewDeadline.
type timedLock struct {
	resourcelock.Interface
	renewed atomic.Pointer[time.Time]
}

func (l *timedLock) Create(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(record, l.Interface.Create(ctx, record))
}

func (l *timedLock) Update(ctx context.Context, record resourcelock.LeaderElectionRecord) error {
	return l.note(record, l.Interface.Update(ctx, record))
}

func (l *timedLock) note(record resourcelock.LeaderElectionRecord, err error) error {
	if err == nil {
		l.renewed.Store(&record.RenewTime.Time)
	}
	return err
}

func (l *timedLock) age() time.Duration {
	return time.Since(*l.renewed.Load())
}
