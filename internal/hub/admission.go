package hub

import (
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/admission"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/kubernetes/cmd/kube-apiserver/app"
	kubeoptions "k8s.io/kubernetes/pkg/kubeapiserver/options"

	"github.com/flotilla-k8s/flotilla/internal/admit"
	"github.com/flotilla-k8s/flotilla/internal/hub/cargo"
	"github.com/flotilla-k8s/flotilla/internal/hub/embedded"
)

// offPlugins returns all of upstream's admission plugins but those that leave cargo alone,
// so that one which a later Kubernetes adds stays off. --enable-admission-plugins adds more.
func offPlugins() sets.Set[string] {
	return sets.New(kubeoptions.AllOrderedPlugins...).Delete(
		"NamespaceLifecycle",
		"CertificateApproval", "CertificateSigning", "CertificateSubjectRestriction", "ClusterTrustBundleAttest",
		// These read the caches that cargo.Disarm filters.
		"MutatingAdmissionPolicy", "MutatingAdmissionWebhook", "ValidatingAdmissionPolicy", "ValidatingAdmissionWebhook",
		"DefaultStorageClass", "DefaultIngressClass", "ResourceQuota",
	)
}

// addAdmission puts Flotilla's rules before upstream's, of which the quota must stay last.
func (s *APIServer) addAdmission(config *app.Config) error {
	generic, informers := config.KubeAPIs.ControlPlane.Generic, config.KubeAPIs.ControlPlane.VersionedInformers
	client, err := kubernetes.NewForConfig(s.controller)
	if err != nil {
		return err
	}
	limits, err := cargo.NewLimitRanger(client, informers)
	if err != nil {
		return err
	}
	dynamicClient, err := dynamic.NewForConfig(s.controller)
	if err != nil {
		return err
	}
	chain := admission.NewChainHandler(
		cargo.NewOwnObjects(),
		cargo.NewDefaultPriority(informers),
		cargo.NewAddressRanges(client, informers),
		cargo.NewBlanks(),
		s.conversions,
		limits,
		admit.New(admit.Deps{Authorizer: generic.Authorization.Authorizer, Client: client, Dynamic: dynamicClient}),
		generic.AdmissionControl,
	)
	for _, server := range embedded.GenericConfigs(config) {
		server.AdmissionControl = chain
	}
	return nil
}
