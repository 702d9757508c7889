package node

import (
	"cmp"
	"context"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quota "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/kubernetes"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/component-helpers/scheduling/corev1/nodeaffinity"
	podutil "k8s.io/kubernetes/pkg/api/v1/pod"
)

// schedule binds waiting pods, oldest first, while the node has room.
func (s *simulator) schedule(ctx context.Context, client kubernetes.Interface) (errs []error) {
	core := s.factory.Core().V1()
	node, _ := core.Nodes().Lister().Get(Name)
	used, stillAssumed := corev1.ResourceList{}, sets.New[types.UID]()
	var waiting []*corev1.Pod
	for _, pod := range cached[corev1.Pod](core.Pods().Informer()) {
		switch {
		case podutil.IsPodTerminal(pod):
		case pod.Spec.NodeName != "":
			used = quota.Add(used, requests(pod))
		case s.bound.Has(pod.UID):
			used = quota.Add(used, requests(pod))
			stillAssumed.Insert(pod.UID)
		case pod.DeletionTimestamp == nil && len(pod.Spec.SchedulingGates) == 0:
			waiting = append(waiting, pod)
		}
	}
	s.bound = stillAssumed
	slices.SortFunc(waiting, func(a, b *corev1.Pod) int {
		return cmp.Or(a.CreationTimestamp.Compare(b.CreationTimestamp.Time), cmp.Compare(a.Name, b.Name))
	})

	for _, pod := range waiting {
		with := quota.Add(used, requests(pod))
		if why := misfit(pod, node, with); why != "" {
			errs = append(errs, markUnschedulable(ctx, client, pod, "0/1 nodes are available: 1 "+why+"."))
			continue
		}
		binding := &corev1.Binding{
			ObjectMeta: metav1.ObjectMeta{Name: pod.Name, UID: pod.UID},
			Target:     corev1.ObjectReference{Kind: "Node", Name: Name},
		}
		if err := client.CoreV1().Pods(pod.Namespace).Bind(ctx, binding, metav1.CreateOptions{}); err != nil {
			errs = append(errs, err)
			continue
		}
		used = with
		s.bound.Insert(pod.UID)
	}
	return errs
}

func requests(pod *corev1.Pod) corev1.ResourceList {
	list := resourcehelper.PodRequests(pod, resourcehelper.PodResourcesOptions{})
	list[corev1.ResourcePods] = *resource.NewQuantity(1, resource.DecimalSI)
	return list
}

// misfit says why the node cannot take a pod, with which its pods would request total.
func misfit(pod *corev1.Pod, node *corev1.Node, total corev1.ResourceList) string {
	if node == nil || node.Spec.Unschedulable {
		return "node(s) were unschedulable"
	}
	if matches, _ := nodeaffinity.GetRequiredNodeAffinity(pod).Match(node); !matches {
		return "node(s) didn't match Pod's node affinity/selector"
	}
	wanted := requests(pod)
	for _, name := range []corev1.ResourceName{corev1.ResourcePods, corev1.ResourceCPU, corev1.ResourceMemory} {
		if own, all := wanted[name], total[name]; !own.IsZero() && all.Cmp(node.Status.Allocatable[name]) > 0 {
			return "Insufficient " + string(name)
		}
	}
	return ""
}

func markUnschedulable(ctx context.Context, client kubernetes.Interface, pod *corev1.Pod, message string) error {
	pod = pod.DeepCopy()
	condition := &corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionFalse, Reason: corev1.PodReasonUnschedulable, Message: message}
	if !podutil.UpdatePodCondition(&pod.Status, condition) {
		return nil
	}
	_, err := client.CoreV1().Pods(pod.Namespace).UpdateStatus(ctx, pod, metav1.UpdateOptions{})
	return err
}
