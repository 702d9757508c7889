package member

import (
	"context"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/settings"
)

const fieldManager = "flotilla-monitor"

// Monitor watches over every member until ctx ends, each on its own, and keeps its Cluster's status.
//
// It calls changed with a Conn once the member has proved to be the cluster
// that joined, under no other name; with a new Conn when the address or the
// credential changes; and with nil when the member is unready or its Cluster
// is gone. Calls for one member are serial, and none follows Monitor's return.
func Monitor(ctx context.Context, hub *rest.Config, s settings.Settings, changed func(name string, conn *Conn)) error {
	hub = rest.CopyConfig(hub)
	hub.QPS, hub.RateLimiter = -1, nil
	m := &monitor{hub: hub, settings: s, changed: changed, watchers: map[string]*watcher{}, claims: map[types.UID]string{}}
	var err error
	if m.kube, err = kubernetes.NewForConfig(hub); err != nil {
		return err
	}
	if m.client, err = api.NewClient(hub); err != nil {
		return err
	}
	config := rest.CopyConfig(hub)
	config.APIPath = "/apis"
	config.ContentConfig = rest.ContentConfig{
		GroupVersion:         &v1alpha1.GroupVersion,
		ContentType:          runtime.ContentTypeJSON,
		NegotiatedSerializer: serializer.NewCodecFactory(api.Scheme).WithoutConversion(),
	}
	flotilla, err := rest.RESTClientFor(config)
	if err != nil {
		return err
	}

	clusters := cache.NewSharedInformer(cache.NewListWatchFromClient(flotilla, "clusters", "", fields.Everything()), &v1alpha1.Cluster{}, 0)
	secrets := cache.NewSharedInformer(cache.NewListWatchFromClient(m.kube.CoreV1().RESTClient(), "secrets", v1alpha1.SystemNamespace, fields.Everything()), &corev1.Secret{}, 0)
	// Rollouts keep their revisions in this namespace too, in Secrets of any size.
	if err := secrets.SetTransform(keepCredentials); err != nil {
		return err
	}
	m.clusters, m.secrets = clusters.GetStore(), secrets.GetStore()
	defer m.running.Wait()
	m.running.Go(func() { clusters.RunWithContext(ctx) })
	m.running.Go(func() { secrets.RunWithContext(ctx) })
	// Telling duplicates apart takes all the Clusters.
	if !cache.WaitForCacheSync(ctx.Done(), clusters.HasSynced) {
		return nil
	}
	// Adding a handler fails only once the informer has stopped, which is when ctx has ended.
	_, _ = clusters.AddEventHandler(onChange(func(name string) { m.wake(ctx, name) }, func(old, now metav1.Object) bool {
		return old.GetUID() != now.GetUID() || old.GetGeneration() != now.GetGeneration()
	}))
	_, _ = secrets.AddEventHandler(onChange(func(name string) {
		for _, cluster := range m.allClusters() {
			if ref := cluster.Spec.SecretRef; ref != nil && ref.Name == name {
				m.wake(ctx, cluster.Name)
			}
		}
	}, func(old, now metav1.Object) bool { return old.GetResourceVersion() != now.GetResourceVersion() }))
	<-ctx.Done()
	return nil
}

// monitor is what the members' watchers share.
type monitor struct {
	hub               *rest.Config
	kube              kubernetes.Interface
	client            client.Client
	settings          settings.Settings
	changed           func(name string, conn *Conn)
	clusters, secrets cache.Store
	running           sync.WaitGroup

	mu       sync.Mutex
	watchers map[string]*watcher
	// claims names the Cluster that has each identity, from before the cache shows it until its Conn is withdrawn.
	claims map[types.UID]string
}

func onChange(notify func(name string), matters func(old, now metav1.Object) bool) cache.ResourceEventHandler {
	always := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			notify(name.Name)
		}
	}
	return cache.ResourceEventHandlerFuncs{AddFunc: always, DeleteFunc: always, UpdateFunc: func(old, now any) {
		if matters(old.(metav1.Object), now.(metav1.Object)) {
			always(now)
		}
	}}
}

func keepCredentials(object any) (any, error) {
	if secret, ok := object.(*corev1.Secret); ok {
		secret.ManagedFields = nil
		if _, found := secret.Data[api.KeyToken]; !found {
			for key := range secret.Data {
				secret.Data[key] = nil
			}
		}
	}
	return object, nil
}

// wake has a member looked at now, and starts its watcher if it has none.
func (m *monitor) wake(ctx context.Context, name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if w := m.watchers[name]; w != nil {
		select {
		case w.woken <- struct{}{}:
		default:
		}
		return
	}
	cluster := m.cluster(name)
	if cluster == nil {
		return
	}
	w := &watcher{monitor: m, name: name, uid: cluster.UID, woken: make(chan struct{}, 1)}
	m.watchers[name] = w
	m.running.Go(func() {
		w.run(ctx)
		m.forget(name)
		if ctx.Err() == nil {
			// The name may belong to a new Cluster by now.
			m.wake(ctx, name)
		}
	})
}

func (m *monitor) forget(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.watchers, name)
	for id, holder := range m.claims {
		if holder == name {
			delete(m.claims, id)
		}
	}
	readyMetric.DeleteLabelValues(name)
	expiryMetric.DeleteLabelValues(name)
}

// claim gives an identity to a Cluster, unless another has it. Of two that both record it, the older keeps it.
func (m *monitor) claim(cluster *v1alpha1.Cluster, id types.UID) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	holder := m.claims[id]
	if holder == "" {
		var oldest *v1alpha1.Cluster
		for _, other := range m.allClusters() {
			if other.Status.ID == id && (oldest == nil || older(other, oldest)) {
				oldest = other
			}
		}
		holder = cluster.Name
		if oldest != nil {
			holder = oldest.Name
		}
	}
	if holder != cluster.Name {
		return failf(v1alpha1.ReasonDuplicate, "this cluster has already joined as %s: unjoin one of the two", holder)
	}
	m.claims[id] = holder
	return nil
}

func older(a, b *v1alpha1.Cluster) bool {
	if a.CreationTimestamp.Equal(&b.CreationTimestamp) {
		return a.Name < b.Name
	}
	return a.CreationTimestamp.Before(&b.CreationTimestamp)
}

func (m *monitor) cluster(name string) *v1alpha1.Cluster {
	item, _, _ := m.clusters.GetByKey(name)
	cluster, _ := item.(*v1alpha1.Cluster)
	return cluster
}

func (m *monitor) allClusters() []*v1alpha1.Cluster {
	var clusters []*v1alpha1.Cluster
	for _, item := range m.clusters.List() {
		clusters = append(clusters, item.(*v1alpha1.Cluster))
	}
	return clusters
}

// secret believes the cache that a Secret exists, and only the hub that it does not.
func (m *monitor) secret(ctx context.Context, name string) (*corev1.Secret, error) {
	if item, found, _ := m.secrets.GetByKey(v1alpha1.SystemNamespace + "/" + name); found {
		return item.(*corev1.Secret), nil
	}
	ctx, cancel := context.WithTimeout(ctx, hubTimeout)
	defer cancel()
	return m.kube.CoreV1().Secrets(v1alpha1.SystemNamespace).Get(ctx, name, metav1.GetOptions{})
}
