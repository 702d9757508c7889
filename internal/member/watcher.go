package member

import (
	"context"
	"errors"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/util/retry"
	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

const (
	hubTimeout = 10 * time.Second
	// minProbeTimeout keeps a short period from mistaking distance or load for an outage.
	minProbeTimeout = 2 * time.Second
)

// watcher probes the member of one Cluster object. Its fields belong to the goroutine of run.
type watcher struct {
	*monitor
	name  string
	uid   types.UID
	woken chan struct{}

	// conn is made from the current Cluster and Secret; offered is the last that changed was given.
	conn, offered *Conn
	told          bool
	// shared is the Cluster's generation for which offered can be borrowed, or 0.
	shared int64
	// id is the identity that status.id is known to hold, which the cache may not show yet.
	id types.UID
	// hubID is the hub's own identity, once it has been read.
	hubID types.UID

	failures     int
	failingSince time.Time

	upkeep upkeep
}

// run returns when ctx ends or the Cluster is gone.
func (w *watcher) run(ctx context.Context) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	ticker := time.NewTicker(w.settings.MonitorPeriod)
	defer ticker.Stop()
	defer w.share(nil, 0)
	for ctx.Err() == nil {
		cluster := w.clusters.Get("", w.name)
		if cluster == nil || cluster.UID != w.uid {
			w.offer(nil)
			return
		}
		if err := w.check(ctx, cluster); err != nil && ctx.Err() == nil {
			klog.V(1).InfoS("Leaving a member's readiness as it is", "cluster", w.name, "err", err)
		}
		select {
		case <-ctx.Done():
		case <-ticker.C:
		case <-w.woken:
		case result := <-w.upkeep.running:
			w.upkeep.accept(result)
		}
	}
}

// check probes once, and acts on the outcome if it is conclusive.
func (w *watcher) check(ctx context.Context, cluster *v1alpha1.Cluster) error {
	began := time.Now()
	err := w.verify(ctx, cluster)
	if ctx.Err() != nil {
		return ctx.Err()
	}
	var failed *failure
	if !errors.As(err, &failed) {
		w.failures = 0
		if err != nil {
			return err
		}
		w.offer(w.conn)
		w.share(w.conn, cluster.Generation)
		w.keepUp(ctx, cluster)
		return w.report(ctx, cluster, metav1.ConditionTrue, v1alpha1.ReasonReachable, "the member answers and accepts the credential")
	}

	if w.failures++; w.failures == 1 {
		w.failingSince = began
	}
	wasReady := w.offered != nil || (!w.told && meta.IsStatusConditionTrue(cluster.Status.Conditions, v1alpha1.ConditionReady))
	// This is the third probe that fails at once, or the second that times out.
	persistent := w.failures >= 2 && time.Since(w.failingSince) >= w.settings.MonitorPeriod*3/2
	if wasReady && mayPass(failed.reason) && !persistent {
		return failed
	}
	w.offer(nil)
	w.share(nil, 0)
	if w.conn != nil {
		w.conn.hangUp()
	}
	return w.report(ctx, cluster, metav1.ConditionFalse, failed.reason, failed.message)
}

// verify returns nil if w.conn leads to the Cluster's own member, whose identity is then on record, and no other hub holds it.
func (w *watcher) verify(ctx context.Context, cluster *v1alpha1.Cluster) error {
	e, err := endpointOf(cluster, func(name string) (*corev1.Secret, error) { return w.secret(ctx, name) })
	if err != nil {
		return err
	}
	if w.conn == nil || w.conn.endpoint != e {
		if w.conn, err = e.open(w.name, w.hub); err != nil {
			return err
		}
	}
	timeout := max(w.settings.MonitorPeriod, minProbeTimeout)
	id, err := w.conn.probe(ctx, timeout)
	if errors.Is(err, errBusy) && w.offered != w.conn {
		// Nothing else is using this Conn, so waiting in the member's queue costs nothing.
		patient, cancel := context.WithTimeout(ctx, 6*timeout)
		defer cancel()
		if id, err = w.conn.Identity(patient); err != nil {
			return errBusy
		}
	}
	if err != nil && cluster.Spec.Agent {
		// The way to an agent leads through the hub, whose faults are not the member's.
		quick, cancel := context.WithTimeout(ctx, timeout/2)
		defer cancel()
		if err := w.client.Get(quick, client.ObjectKeyFromObject(cluster), &v1alpha1.Cluster{}); err != nil {
			return fmt.Errorf("asking the hub: %w", err)
		}
	}
	if err != nil {
		return classify(cluster, err)
	}

	known := *cluster
	if known.Status.ID == "" {
		known.Status.ID = w.id
	}
	if err := checkIdentity(&known, id); err != nil {
		return err
	}
	if err := w.claim(cluster, id); err != nil {
		return err
	}
	if cluster.Status.ID == "" {
		err := w.patchStatus(ctx, cluster, func(status *v1alpha1.ClusterStatus) {
			if status.ID == "" {
				status.ID = id
			}
			known.Status.ID = status.ID
		})
		if err != nil {
			return err
		}
	}
	w.id = known.Status.ID
	if err := checkIdentity(&known, id); err != nil {
		return err
	}
	if w.offered != w.conn {
		timeout *= 6
	}
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	return w.checkHolder(ctx, cluster)
}

func (w *watcher) offer(conn *Conn) {
	if !w.told || conn != w.offered {
		w.told, w.offered = true, conn
		w.changed(w.name, conn)
	}
}

// share lets others Borrow conn or, with nil, no longer.
func (w *watcher) share(conn *Conn, generation int64) {
	if generation != w.shared {
		verified.Delete(clusterVersion{w.uid, w.shared})
	}
	if w.shared = generation; conn != nil {
		verified.Store(clusterVersion{w.uid, generation}, conn)
	}
}

func (w *watcher) report(ctx context.Context, cluster *v1alpha1.Cluster, ready metav1.ConditionStatus, reason, message string) error {
	expiry := cluster.Status.CredentialExpiry
	if !cluster.Spec.Agent && w.conn != nil {
		expiry = expiryOf(w.conn.endpoint.token)
	} else if w.upkeep.agentToken != "" {
		expiry = expiryOf(w.upkeep.agentToken)
	}
	if expiry == nil {
		expiryMetric.DeleteLabelValues(w.name)
	} else {
		expiryMetric.WithLabelValues(w.name).Set(float64(expiry.Unix()))
	}
	if ready == metav1.ConditionTrue {
		readyMetric.WithLabelValues(w.name).Set(1)
	} else {
		readyMetric.WithLabelValues(w.name).Set(0)
	}

	// The stored condition says what is a change, so that a restart logs none.
	var condition metav1.Condition
	var changed bool
	err := w.patchStatus(ctx, cluster, func(status *v1alpha1.ClusterStatus) {
		status.CredentialExpiry = expiry
		if w.upkeep.survey != nil {
			w.upkeep.survey.fill(status)
		}
		condition = metav1.Condition{Type: v1alpha1.ConditionReady, Status: ready, Reason: reason, Message: message, ObservedGeneration: cluster.Generation}
		old := meta.FindStatusCondition(status.Conditions, v1alpha1.ConditionReady)
		changed = old == nil
		switch {
		case old == nil:
		case TakenOver(*status) && mayPass(reason):
			// The takeover is why the credential or the agent has gone, so this must not start a failover.
			condition.Reason, condition.Message = old.Reason, MessageTakenOver+" (this hub no longer gets in)"
		case old.Reason != reason:
			// Failover counts from when the member became unreachable, not from an earlier fault.
			old.LastTransitionTime, changed = metav1.Now(), true
		case reason == v1alpha1.ReasonUnreachable && old.ObservedGeneration == cluster.Generation:
			// Network errors differ from one try to the next, and are not worth a write each.
			condition.Message = old.Message
		}
		meta.SetStatusCondition(&status.Conditions, condition)
	})
	if err == nil && changed {
		klog.InfoS("A member's health changed", "cluster", w.name, "ready", ready == metav1.ConditionTrue, "reason", condition.Reason, "message", condition.Message)
	}
	return err
}

// patchStatus writes what edit changes, if anything, and only to the Cluster object that this watcher is for.
func (w *watcher) patchStatus(ctx context.Context, cluster *v1alpha1.Cluster, edit func(*v1alpha1.ClusterStatus)) error {
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	return retry.RetryOnConflict(retry.DefaultRetry, func() error {
		edited := cluster.DeepCopy()
		edit(&edited.Status)
		if equality.Semantic.DeepEqual(cluster.Status, edited.Status) {
			return nil
		}
		patch := client.MergeFromWithOptions(cluster, client.MergeFromWithOptimisticLock{})
		err := w.client.Status().Patch(ctx, edited, patch, client.FieldOwner(fieldManager))
		if apierrors.IsConflict(err) {
			cluster = &v1alpha1.Cluster{}
			if err := w.client.Get(ctx, client.ObjectKey{Name: w.name}, cluster); err != nil {
				return err
			}
			if cluster.UID != w.uid {
				return errors.New("the Cluster has been replaced")
			}
		}
		return err
	})
}

var (
	readyMetric = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "flotilla_member_ready",
		Help: "1 while the member is Ready, otherwise 0.",
	}, []string{"cluster"})
	expiryMetric = metrics.NewGaugeVec(&metrics.GaugeOpts{
		Name: "flotilla_member_credential_expiry_timestamp_seconds",
		Help: "When the hub's token for the member, or the agent's for the hub, expires. Absent for one that does not.",
	}, []string{"cluster"})
)

func init() {
	legacyregistry.MustRegister(readyMetric, expiryMetric)
}
