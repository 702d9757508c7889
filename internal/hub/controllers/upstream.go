package controllers

import (
	"context"
	"fmt"
	"maps"
	"os"
	"time"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apiserver/pkg/quota/v1/generic"
	"k8s.io/client-go/discovery/cached/memory"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/metadata/metadatainformer"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/restmapper"
	"k8s.io/client-go/util/keyutil"
	"k8s.io/controller-manager/pkg/informerfactory"
	"k8s.io/klog/v2"
	"k8s.io/kubernetes/pkg/controller"
	"k8s.io/kubernetes/pkg/controller/clusterroleaggregation"
	"k8s.io/kubernetes/pkg/controller/garbagecollector"
	"k8s.io/kubernetes/pkg/controller/resourcequota"
	tokens "k8s.io/kubernetes/pkg/controller/serviceaccount"
	quotainstall "k8s.io/kubernetes/pkg/quota/v1/install"
	"k8s.io/kubernetes/pkg/serviceaccount"

	"github.com/flotilla-k8s/flotilla/internal/hub/cargo"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// discoveryPeriod bounds how long a new kind goes unnoticed.
const discoveryPeriod = 10 * time.Second

// upstream runs Kubernetes' own controllers. Each has its own caches, which hide cargo from it.
type upstream struct {
	client   kubernetes.Interface
	metadata metadata.Interface
}

func newUpstream(hub *rest.Config) (*upstream, error) {
	hub = rest.CopyConfig(hub)
	hub.ContentType = runtime.ContentTypeProtobuf
	// The API server names field managers after this.
	hub.UserAgent = "kube-controller-manager"
	client, err := kubernetes.NewForConfig(hub)
	if err != nil {
		return nil, err
	}
	metadataClient, err := metadata.NewForConfig(hub)
	return &upstream{client: client, metadata: metadataClient}, err
}

func (u *upstream) collectGarbage(ctx context.Context) error {
	// The collector watches every object of the hub, and needs only identities, owners and finalizers.
	caches := metadatainformer.NewSharedInformerFactoryWithOptions(u.metadata, 0, metadatainformer.WithTransform(func(object any) (any, error) {
		if partial, ok := object.(*metav1.PartialObjectMetadata); ok {
			partial.ManagedFields, partial.Annotations, partial.Labels = nil, nil, nil
		}
		return object, nil
	}))
	mapper := restmapper.NewDeferredDiscoveryRESTMapper(memory.NewMemCacheClient(u.client.Discovery()))
	// Records are half of the hub's objects, and neither own nor are owned.
	ignored := maps.Clone(garbagecollector.DefaultIgnoredResources())
	ignored[wire.Distributions.GroupResource()] = struct{}{}
	collector, err := garbagecollector.NewGarbageCollector(ctx, u.client, u.metadata, mapper, ignored, metadataOnly{caches}, closed())
	if err != nil {
		return fmt.Errorf("garbage collector: %w", err)
	}
	go collector.Sync(ctx, u.client.Discovery(), discoveryPeriod)
	collector.Run(ctx, 10, 30*time.Second)
	return nil
}

// aggregateRoles neither fills cargo roles nor gathers rules from them.
func (u *upstream) aggregateRoles(ctx context.Context) error {
	caches := informers.NewSharedInformerFactoryWithOptions(u.client, 0, informers.WithTransform(func(object any) (any, error) {
		if role, ok := object.(*rbacv1.ClusterRole); ok && cargo.Is(role) {
			role.Labels, role.Rules, role.AggregationRule = nil, nil, nil
		}
		return object, nil
	}))
	aggregation := clusterroleaggregation.NewClusterRoleAggregation(caches.Rbac().V1().ClusterRoles(), u.client.RbacV1())
	caches.Start(ctx.Done())
	aggregation.Run(ctx, 1)
	return nil
}

// issueTokens leaves cargo Secrets alone: each member puts its own token in its copy.
func (u *upstream) issueTokens(ctx context.Context, keyFile, caFile string) error {
	key, err := keyutil.PrivateKeyFromFile(keyFile)
	if err != nil {
		return fmt.Errorf("--service-account-private-key-file: %w", err)
	}
	options := tokens.TokensControllerOptions{}
	if options.TokenGenerator, err = serviceaccount.JWTTokenGenerator(serviceaccount.LegacyIssuer, key); err != nil {
		return err
	}
	if caFile != "" {
		if options.RootCA, err = os.ReadFile(caFile); err != nil {
			return fmt.Errorf("--root-ca-file: %w", err)
		}
	}

	accounts := informers.NewSharedInformerFactory(u.client, 0)
	secrets := informers.NewSharedInformerFactoryWithOptions(u.client, 0,
		informers.WithTweakListOptions(func(list *metav1.ListOptions) {
			list.FieldSelector = "type=" + string(corev1.SecretTypeServiceAccountToken)
		}),
		informers.WithTransform(func(object any) (any, error) {
			if secret, ok := object.(*corev1.Secret); ok && cargo.Is(secret) {
				secret.Type, secret.Data = corev1.SecretTypeOpaque, nil
			}
			return object, nil
		}))
	issuer, err := tokens.NewTokensController(klog.FromContext(ctx), accounts.Core().V1().ServiceAccounts(), secrets.Core().V1().Secrets(), u.client, options)
	if err != nil {
		return err
	}
	accounts.Start(ctx.Done())
	secrets.Start(ctx.Done())
	issuer.Run(ctx, 2)
	return nil
}

// countQuotas keeps the usage of the quotas that act on the hub. It caches
// every object that a quota can count, so it starts only once there is one.
func (u *upstream) countQuotas(ctx context.Context) error {
	own := informers.NewSharedInformerFactoryWithOptions(u.client, 0,
		informers.WithTweakListOptions(func(list *metav1.ListOptions) { list.LabelSelector = cargo.ActsOnHubSelector }))
	quotas := own.Core().V1().ResourceQuotas()
	store := quotas.Informer().GetStore()
	own.Start(ctx.Done())
	err := wait.PollUntilContextCancel(ctx, 250*time.Millisecond, true, func(context.Context) (bool, error) {
		return len(store.ListKeys()) > 0, nil
	})
	if err != nil {
		return err
	}

	typed := informers.NewSharedInformerFactory(u.client, 0)
	counted := informerfactory.NewInformerFactory(typed, metadatainformer.NewSharedInformerFactory(u.metadata, 0))
	evaluators, err := quotainstall.NewQuotaConfigurationForControllers(generic.ListerFuncForResourceFunc(counted.ForResource), typed)
	if err != nil {
		return fmt.Errorf("quota controller: %w", err)
	}
	discover := u.client.Discovery().ServerPreferredNamespacedResources
	counter, err := resourcequota.NewController(ctx, &resourcequota.ControllerOptions{
		QuotaClient:               u.client.CoreV1(),
		ResourceQuotaInformer:     quotas,
		ResyncPeriod:              controller.StaticResyncPeriodFunc(5 * time.Minute),
		InformerFactory:           counted,
		ReplenishmentResyncPeriod: controller.NoResyncPeriodFunc,
		DiscoveryFunc:             discover,
		IgnoredResourcesFunc:      evaluators.IgnoredResources,
		InformersStarted:          closed(),
		Registry:                  generic.NewRegistry(evaluators.Evaluators()),
		UpdateFilter:              quotainstall.DefaultUpdateFilter(),
	})
	if err != nil {
		return fmt.Errorf("quota controller: %w", err)
	}
	counted.Start(ctx.Done())
	go counter.Sync(ctx, discover, discoveryPeriod)
	counter.Run(ctx, 2)
	return nil
}

// metadataOnly serves even the built-in kinds from caches of metadata.
type metadataOnly struct {
	metadatainformer.SharedInformerFactory
}

func (m metadataOnly) ForResource(resource schema.GroupVersionResource) (informers.GenericInformer, error) {
	return m.SharedInformerFactory.ForResource(resource), nil
}

func closed() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
