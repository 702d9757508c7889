// Package pods shows the members' pods and their logs to users of the hub, who
// need no access to any member. The hub's API server serves it, and Client asks it.
package pods

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MaxPods is the most pods that one member reports for one namespace.
const MaxPods = 5000

// List is the pods of the members that answered.
type List struct {
	// Pods are sorted by member and name.
	Pods []Pod `json:"pods"`
	// Answered names the members whose pods these are.
	Answered []string `json:"answered"`
	// Problems name the members whose pods are missing, in whole or in part.
	Problems []Problem `json:"problems,omitempty"`
}

// Problem is why a member's pods are missing.
type Problem struct {
	Cluster string `json:"cluster"`
	Message string `json:"message"`
}

// Pod is a pod in a member. Ready, Status and Restarts read as in `kubectl get pods`.
type Pod struct {
	Cluster    string      `json:"cluster"`
	Namespace  string      `json:"namespace"`
	Name       string      `json:"name"`
	UID        types.UID   `json:"uid"`
	Ready      string      `json:"ready"`
	Status     string      `json:"status"`
	Restarts   string      `json:"restarts"`
	Node       string      `json:"node,omitempty"`
	Created    metav1.Time `json:"created"`
	Containers []Container `json:"containers"`
}

// Container is one of a pod's containers.
type Container struct {
	Name string `json:"name"`
	Init bool   `json:"init,omitempty"`
	// Started says that it has run, and so has a log.
	Started  bool  `json:"started"`
	Running  bool  `json:"running"`
	Restarts int32 `json:"restarts"`
}

// Query selects pods in one namespace. Its other fields are optional.
type Query struct {
	Namespace, Name, LabelSelector string
	Clusters                       []string
}
