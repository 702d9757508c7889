// Package inventory publishes each member as a ClusterProfile, by which other multi-cluster tools find clusters.
package inventory

import (
	"context"
	_ "embed"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/dynamicinformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/yaml"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/settings"
)

const (
	labelManager = "x-k8s.io/cluster-manager"
	managerName  = "flotilla"
	fieldManager = "flotilla-inventory"
)

var profiles = schema.GroupVersionResource{Group: "multicluster.x-k8s.io", Version: "v1alpha1", Resource: "clusterprofiles"}

//go:embed clusterprofiles.yaml
var definition []byte

// Run keeps a ClusterProfile for each Cluster, in the hub's system namespace, until ctx ends.
func Run(ctx context.Context, hub *rest.Config, s settings.Settings) error {
	if !s.Enabled(settings.ClusterInventory) {
		return nil
	}
	objects, err := dynamic.NewForConfig(hub)
	if err != nil {
		return err
	}
	p := &publisher{client: objects.Resource(profiles).Namespace(v1alpha1.SystemNamespace)}
	err = wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		err := p.define(ctx, hub)
		if err != nil {
			klog.V(1).InfoS("ClusterProfiles are not served yet", "err", err)
		}
		return err == nil, nil
	})
	if wait.Interrupted(err) {
		return nil
	}

	queue := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	defer context.AfterFunc(ctx, queue.ShutDown)()
	enqueue := func(object any) {
		if name, err := cache.DeletionHandlingObjectToName(object); err == nil {
			queue.Add(name.Name)
		}
	}
	for _, source := range []struct {
		resource  schema.GroupVersionResource
		namespace string
		store     *cache.Store
	}{{v1alpha1.GroupVersion.WithResource("clusters"), "", &p.clusters}, {profiles, v1alpha1.SystemNamespace, &p.profiles}} {
		informer := dynamicinformer.NewFilteredDynamicInformer(objects, source.resource, source.namespace, 0, nil, nil).Informer()
		handler := cache.ResourceEventHandlerFuncs{AddFunc: enqueue, DeleteFunc: enqueue, UpdateFunc: func(_, now any) { enqueue(now) }}
		if _, err := informer.AddEventHandler(handler); err != nil {
			return err
		}
		go informer.RunWithContext(ctx)
		if *source.store = informer.GetStore(); !cache.WaitForCacheSync(ctx.Done(), informer.HasSynced) {
			return nil
		}
	}
	for {
		name, stopped := queue.Get()
		if stopped {
			return nil
		}
		if err := p.publish(ctx, name); err != nil {
			klog.V(1).InfoS("Cannot publish a ClusterProfile", "cluster", name, "err", err)
			queue.AddRateLimited(name)
		} else {
			queue.Forget(name)
		}
		queue.Done(name)
	}
}

type publisher struct {
	client             dynamic.ResourceInterface
	clusters, profiles cache.Store
}

// define returns nil once profiles are served. A definition that is already there, perhaps a newer one, is left alone.
func (p *publisher) define(ctx context.Context, hub *rest.Config) error {
	_, unserved := p.client.List(ctx, metav1.ListOptions{Limit: 1})
	if unserved == nil {
		return nil
	}
	var crd apiextensionsv1.CustomResourceDefinition
	if err := yaml.UnmarshalStrict(definition, &crd); err != nil {
		return err
	}
	c, err := api.NewClient(hub)
	if err != nil {
		return err
	}
	if err := client.IgnoreAlreadyExists(c.Create(ctx, &crd, client.FieldOwner(fieldManager))); err != nil {
		return fmt.Errorf("creating %s: %w", crd.Name, err)
	}
	return unserved
}

// publish leaves another manager's profile to that manager.
func (p *publisher) publish(ctx context.Context, name string) error {
	have := &unstructured.Unstructured{Object: map[string]any{}}
	item, published, _ := p.profiles.GetByKey(v1alpha1.SystemNamespace + "/" + name)
	if published {
		have = item.(*unstructured.Unstructured)
		if manager, _, _ := unstructured.NestedString(have.Object, "spec", "clusterManager", "name"); manager != managerName {
			return nil
		}
	}
	item, joined, _ := p.clusters.GetByKey(name)
	if !joined && published {
		// The garbage collector would do this too, but is slow to learn of a new kind.
		return client.IgnoreNotFound(p.client.Delete(ctx, name, *metav1.NewPreconditionDeleteOptions(string(have.GetUID()))))
	} else if !joined {
		return nil
	}
	var cluster v1alpha1.Cluster
	if err := runtime.DefaultUnstructuredConverter.FromUnstructured(item.(*unstructured.Unstructured).Object, &cluster); err != nil {
		return err
	}
	want, err := profileOf(&cluster)
	if err != nil {
		return err
	}

	options := metav1.ApplyOptions{FieldManager: fieldManager, Force: true}
	same := equality.Semantic.DeepEqual
	if !same(have.GetLabels(), want.GetLabels()) || !same(have.GetOwnerReferences(), want.GetOwnerReferences()) || !same(have.Object["spec"], want.Object["spec"]) {
		if _, err := p.client.Apply(ctx, name, want, options); err != nil {
			return err
		}
	}
	if !same(have.Object["status"], want.Object["status"]) {
		_, err = p.client.ApplyStatus(ctx, name, want, options)
	}
	return err
}

type property struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

func profileOf(cluster *v1alpha1.Cluster) (*unstructured.Unstructured, error) {
	var status struct {
		Conditions []metav1.Condition `json:"conditions,omitempty"`
		Version    map[string]string  `json:"version,omitempty"`
		Properties []property         `json:"properties,omitempty"`
	}
	healthy := metav1.Condition{
		Type: "ControlPlaneHealthy", Status: metav1.ConditionUnknown, Reason: "NotProbed", LastTransitionTime: cluster.CreationTimestamp,
	}
	if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready != nil {
		healthy.Reason, healthy.Message, healthy.LastTransitionTime = ready.Reason, ready.Message, ready.LastTransitionTime
		// A fault of the hub's credential leaves the member's health unknown.
		if ready.Status == metav1.ConditionTrue || ready.Reason == v1alpha1.ReasonUnreachable {
			healthy.Status = ready.Status
		}
	}
	status.Conditions = []metav1.Condition{healthy}
	if cluster.Status.Version != "" {
		status.Version = map[string]string{"kubernetes": cluster.Status.Version}
	}
	status.Properties = slices.DeleteFunc([]property{
		{"cluster.clusterset.k8s.io", string(cluster.Status.ID)},
		{"flotilla.dev/region", cluster.Status.Region},
		{"flotilla.dev/zones", strings.Join(cluster.Status.Zones, ",")},
	}, func(p property) bool { return p.Value == "" || len(p.Value) > 1024 })
	fields, err := runtime.DefaultUnstructuredConverter.ToUnstructured(&status)
	if err != nil {
		return nil, err
	}

	profile := &unstructured.Unstructured{Object: map[string]any{
		"spec":   map[string]any{"displayName": cluster.Name, "clusterManager": map[string]any{"name": managerName}},
		"status": fields,
	}}
	profile.SetGroupVersionKind(profiles.GroupVersion().WithKind("ClusterProfile"))
	profile.SetName(cluster.Name)
	profile.SetOwnerReferences([]metav1.OwnerReference{api.OwnedBy(cluster)})
	labels := map[string]string{}
	maps.Copy(labels, cluster.Labels)
	labels[labelManager] = managerName
	profile.SetLabels(labels)
	return profile, nil
}
