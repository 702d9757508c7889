// Package overview reads the state of the fleet with a user's own rights, and words it for people.
package overview

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Fleet is what `flotilla status` shows. A tenant's has only objects.
type Fleet struct {
	Paused bool `json:"paused"`
	// Problems are what keeps failing on the hub.
	Problems []string  `json:"problems,omitempty"`
	Clusters []Cluster `json:"clusters"`
	Objects  []Object  `json:"objects"`
	Holds    []Hold    `json:"holds,omitempty"`
}

// Cluster is one member.
type Cluster struct {
	Name    string         `json:"name"`
	Ready   bool           `json:"ready"`
	Reason  string         `json:"reason,omitempty"`
	Message string         `json:"message,omitempty"`
	Paused  bool           `json:"paused,omitempty"`
	Taints  []corev1.Taint `json:"taints,omitempty"`

	v1alpha1.ClusterStatus `json:",inline"`
}

// Object is one hub object with its copies.
type Object struct {
	v1alpha1.ObjectRef `json:",inline"`

	Ready     bool                   `json:"ready"`
	Reason    string                 `json:"reason,omitempty"`
	Message   string                 `json:"message,omitempty"`
	Deleted   bool                   `json:"deleted,omitempty"`
	Placement string                 `json:"placement,omitempty"`
	Copies    []v1alpha1.Copy        `json:"copies"`
	Rollout   *v1alpha1.RolloutState `json:"rollout,omitempty"`
}

// Hold is a change that the guard has stopped.
type Hold struct {
	ID      string       `json:"id"`
	Reason  string       `json:"reason"`
	Objects []HeldObject `json:"objects"`
}

// HeldObject is one object's part of a Hold.
type HeldObject struct {
	v1alpha1.ObjectRef `json:",inline"`

	Remove []string `json:"remove,omitempty"`
	Add    []string `json:"add,omitempty"`
	// Record is where the hold is stored.
	Record *v1alpha1.Distribution `json:"-"`
}

// Read returns the objects of one namespace, or with "" of all, and as much of the rest as the caller may see.
func Read(ctx context.Context, hub *wire.Client, namespace string) (*Fleet, error) {
	records, err := record.List(ctx, hub, namespace)
	if err != nil {
		return nil, err
	}
	if namespace != "" {
		// The Namespace's own record, and those of its deleted objects, are cluster-scoped.
		global, err := wire.ListAs[v1alpha1.Distribution](ctx, hub, wire.Query{Resource: wire.ClusterDistributions})
		if err != nil && !apierrors.IsForbidden(err) {
			return nil, err
		}
		records = append(slices.DeleteFunc(global, func(r *v1alpha1.Distribution) bool {
			return r.Spec.Object.Namespace != namespace && r.Spec.Object != wire.Namespaces.Ref("", namespace)
		}), records...)
	}
	clusters, err := wire.ListAs[v1alpha1.Cluster](ctx, hub, wire.Query{Resource: wire.Clusters})
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	state := &corev1.ConfigMap{}
	stored, err := hub.Get(ctx, wire.ConfigMaps, v1alpha1.SystemNamespace, api.FleetConfigMap)
	if stored != nil {
		state, err = wire.Decode[corev1.ConfigMap](stored)
	}
	if err != nil && !apierrors.IsForbidden(err) {
		return nil, err
	}
	return New(clusters, records, state.Data), nil
}

// New assembles a Fleet. state is the data of the fleet's ConfigMap.
func New(clusters []*v1alpha1.Cluster, records []*v1alpha1.Distribution, state map[string]string) *Fleet {
	f := &Fleet{Paused: state[api.FleetPaused] == "true", Clusters: []Cluster{}, Objects: []Object{}, Holds: Holds(records)}
	f.Problems = strings.FieldsFunc(state[api.FleetProblems], func(r rune) bool { return r == '\n' })
	for _, c := range clusters {
		ready := readyCondition(c.Status.Conditions)
		f.Clusters = append(f.Clusters, Cluster{Name: c.Name, Ready: ready.Status == metav1.ConditionTrue, Reason: ready.Reason,
			Message: ready.Message, Paused: c.Spec.Paused, Taints: c.Spec.Taints, ClusterStatus: c.Status})
	}
	for _, r := range records {
		f.Objects = append(f.Objects, ObjectOf(r))
	}
	return f
}

// ObjectOf returns what a record says of its object.
func ObjectOf(r *v1alpha1.Distribution) Object {
	ready := readyCondition(r.Status.Conditions)
	return Object{ObjectRef: r.Spec.Object, Ready: ready.Status == metav1.ConditionTrue, Reason: ready.Reason, Message: ready.Message,
		Deleted: r.Spec.Deleted, Placement: r.Spec.Placement, Copies: append([]v1alpha1.Copy{}, r.Status.Copies...), Rollout: r.Spec.Rollout}
}

func readyCondition(conditions []metav1.Condition) metav1.Condition {
	if ready := meta.FindStatusCondition(conditions, v1alpha1.ConditionReady); ready != nil {
		return *ready
	}
	return metav1.Condition{Reason: "Unknown", Message: "not looked at yet"}
}

// Holds groups the held objects by change.
func Holds(records []*v1alpha1.Distribution) []Hold {
	var holds []Hold
	for _, r := range records {
		held := r.Spec.Hold
		if held == nil {
			continue
		}
		i := slices.IndexFunc(holds, func(h Hold) bool { return h.ID == held.ID })
		if i < 0 {
			i, holds = len(holds), append(holds, Hold{ID: held.ID, Reason: held.Reason})
		}
		holds[i].Objects = append(holds[i].Objects, HeldObject{ObjectRef: r.Spec.Object, Remove: held.Remove, Add: held.Add, Record: r})
	}
	slices.SortFunc(holds, func(a, b Hold) int { return cmp.Compare(a.ID, b.ID) })
	return holds
}

// Summary says in one line what the change would do.
func (h Hold) Summary() string {
	var removals, additions int
	for _, o := range h.Objects {
		removals, additions = removals+len(o.Remove), additions+len(o.Add)
	}
	return fmt.Sprintf("%s, %s to remove, %d to add", Count(len(h.Objects), "object", "objects"), Count(removals, "copy", "copies"), additions)
}

// Count words a number of things.
func Count(n int, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return fmt.Sprintf("%d %s", n, many)
}
