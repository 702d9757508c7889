package kinds

import (
	"cmp"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/component-helpers/resource"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Workload returns what dividing obj takes. ok is false for a kind without replicas,
// and for a custom resource that does not state them. completions is nil but for a Job that has them.
func (k Kind) Workload(obj *unstructured.Unstructured) (replicas int32, completions *int32, indivisible bool, podRequests corev1.ResourceList, ok bool) {
	if k.ReplicasPath == nil {
		return 0, nil, false, nil, false
	}
	replicas = countOr(-1, obj.Object, k.ReplicasPath...)
	if k.podSpecPath == nil {
		return max(replicas, 0), nil, false, nil, replicas >= 0
	}
	if k.role == roleJob {
		if n := countOr(-1, obj.Object, "spec", "completions"); n >= 0 {
			completions = &n
		} else if replicas < 0 {
			completions = new(int32(1))
		}
		// Each member would count its indexes from zero.
		indivisible = text(obj.Object, "spec", "completionMode") == string(batchv1.IndexedCompletion)
	}
	if replicas < 0 {
		replicas = 1
	}
	return replicas, completions, indivisible, requests(at[map[string]any](obj.Object, k.podSpecPath...)), true
}

// requests returns what the scheduler will count for one pod.
func requests(podSpec map[string]any) corev1.ResourceList {
	// Only the fields that count are decoded.
	brief := map[string]any{"overhead": podSpec["overhead"], "resources": podSpec["resources"]}
	for _, list := range []string{"initContainers", "containers"} {
		var containers []any
		for _, c := range items(podSpec, list) {
			containers = append(containers, map[string]any{"resources": c["resources"], "restartPolicy": c["restartPolicy"]})
		}
		brief[list] = containers
	}
	var pod corev1.Pod
	if runtime.DefaultUnstructuredConverter.FromUnstructured(brief, &pod.Spec) != nil {
		return nil
	}
	// A limit stands in for a missing request, but only once the template has become a pod.
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			r := &containers[i].Resources
			for name, limit := range r.Limits {
				if r.Requests == nil {
					r.Requests = corev1.ResourceList{}
				}
				if _, found := r.Requests[name]; !found {
					r.Requests[name] = limit
				}
			}
		}
	}
	return resource.PodRequests(&pod, resource.PodResourcesOptions{})
}

// Autoscaler returns the workload that obj scales, and its bounds. ok is false unless obj is a HorizontalPodAutoscaler.
func (k Kind) Autoscaler(obj *unstructured.Unstructured) (target v1alpha1.ObjectRef, minReplicas, maxReplicas int32, ok bool) {
	if k.role != roleAutoscaler {
		return target, 0, 0, false
	}
	ref := at[map[string]any](obj.Object, "spec", "scaleTargetRef")
	gvk := schema.FromAPIVersionAndKind(text(ref, "apiVersion"), text(ref, "kind"))
	target = v1alpha1.ObjectRef{Group: gvk.Group, Kind: gvk.Kind, Namespace: obj.GetNamespace(), Name: text(ref, "name")}
	return target, countOr(1, obj.Object, "spec", "minReplicas"), count(obj.Object, "spec", "maxReplicas"), true
}

// SetShare writes a member's part of a divided object into obj. What the assignment leaves nil stays as it is.
func (k Kind) SetShare(obj *unstructured.Unstructured, a v1alpha1.Assignment) {
	set := func(n *int32, path ...string) {
		if n != nil && len(path) > 0 {
			// This fails only where the path crosses a value that is no map, which the member then refuses.
			_ = unstructured.SetNestedField(obj.Object, int64(*n), path...)
		}
	}
	set(a.Replicas, k.ReplicasPath...)
	switch k.role {
	case roleJob:
		set(a.Completions, "spec", "completions")
	case roleAutoscaler:
		set(a.Replicas, "spec", "maxReplicas")
		set(a.MinReplicas, "spec", "minReplicas")
	}
}

// PodSelector returns the selector of obj's pods in a member. It reports false for a kind that makes no pods itself.
func (k Kind) PodSelector(obj *unstructured.Unstructured) (labels.Selector, bool) {
	if !slices.Equal(k.podSpecPath, templateSpec) {
		return nil, false
	}
	if k.role == roleJob && !at[bool](obj.Object, "spec", "manualSelector") {
		// The generated selector holds a UID, which differs in each member.
		return labels.SelectorFromSet(labels.Set{batchv1.JobNameLabel: obj.GetName()}), true
	}
	fields := at[map[string]any](obj.Object, "spec", "selector")
	if obj.GetKind() == "ReplicationController" {
		if len(fields) == 0 {
			fields = at[map[string]any](obj.Object, "spec", "template", "metadata", "labels")
		}
		fields = map[string]any{"matchLabels": fields}
	}
	var selector metav1.LabelSelector
	if runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &selector) != nil {
		return nil, false
	}
	result, err := metav1.LabelSelectorAsSelector(&selector)
	if err != nil || result.Empty() {
		return nil, false
	}
	return result, true
}

// References returns the ConfigMaps, Secrets, ServiceAccount and claims that obj's pods need, sorted.
func (k Kind) References(obj *unstructured.Unstructured) []v1alpha1.ObjectRef {
	if k.podSpecPath == nil {
		return nil
	}
	var refs []v1alpha1.ObjectRef
	add := func(kind string, from map[string]any, path ...string) {
		if name := text(from, path...); name != "" {
			refs = append(refs, v1alpha1.ObjectRef{Kind: kind, Namespace: obj.GetNamespace(), Name: name})
		}
	}
	pod := at[map[string]any](obj.Object, k.podSpecPath...)
	if text(pod, "serviceAccountName") != "" {
		add("ServiceAccount", pod, "serviceAccountName")
	} else {
		add("ServiceAccount", pod, "serviceAccount")
	}
	for _, secret := range items(pod, "imagePullSecrets") {
		add("Secret", secret, "name")
	}
	for _, container := range slices.Concat(items(pod, "initContainers"), items(pod, "containers")) {
		for _, env := range items(container, "env") {
			add("ConfigMap", env, "valueFrom", "configMapKeyRef", "name")
			add("Secret", env, "valueFrom", "secretKeyRef", "name")
		}
		for _, from := range items(container, "envFrom") {
			add("ConfigMap", from, "configMapRef", "name")
			add("Secret", from, "secretRef", "name")
		}
	}
	for _, volume := range items(pod, "volumes") {
		add("ConfigMap", volume, "configMap", "name")
		add("PersistentVolumeClaim", volume, "persistentVolumeClaim", "claimName")
		for source := range volume {
			// Between them, the kinds of volume have three ways to name a Secret.
			add("Secret", volume, source, "secretName")
			add("Secret", volume, source, "secretRef", "name")
			add("Secret", volume, source, "nodePublishSecretRef", "name")
		}
		for _, source := range items(volume, "projected", "sources") {
			add("ConfigMap", source, "configMap", "name")
			add("Secret", source, "secret", "name")
		}
	}
	slices.SortFunc(refs, func(a, b v1alpha1.ObjectRef) int {
		return cmp.Or(cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name))
	})
	return slices.Compact(refs)
}
