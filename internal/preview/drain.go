package preview

import (
	"maps"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Drain sorts what a member holds by where its taints, as they are now, will leave it.
type Drain struct {
	// Moving are the objects whose copy, or all of whose replicas, will leave the member.
	Moving  []v1alpha1.ObjectRef `json:"moving"`
	Staying []Stay               `json:"staying"`
}

// Stay is an object that a drain leaves in place.
type Stay struct {
	v1alpha1.ObjectRef `json:",inline"`

	Reason string `json:"reason"`
	// Stuck says that it should move, and has nowhere to go.
	Stuck bool `json:"stuck,omitempty"`
	// Replicas is how many of a divided workload stay.
	Replicas *int32 `json:"replicas,omitempty"`
}

func (c *call) drain(member string) (*Drain, error) {
	if err := c.require("list", wire.Distributions, "", ""); err != nil {
		return nil, err
	}
	s, err := c.newSnapshot()
	if err != nil {
		return nil, err
	}
	if s.clusters[member] == nil {
		return nil, apierrors.NewNotFound(wire.Clusters.GroupResource(), member)
	}
	if err := s.loadNamespace("", true); err != nil {
		return nil, err
	}
	members := map[string]*reach{}
	for name := range s.clusters {
		members[name] = &reach{}
	}
	outcomes, err := s.clone().outcomes(members)
	if err != nil {
		return nil, err
	}
	drain := &Drain{Moving: []objectRef{}, Staying: []Stay{}}
	for _, ref := range slices.SortedFunc(maps.Keys(outcomes), record.Compare) {
		o, stored := outcomes[ref], s.records[ref]
		if stored == nil || !record.Lists(&stored.Spec, member) {
			continue
		}
		a := record.Assignment(&o.spec, member)
		switch {
		case o.spec.UID == "":
			drain.Staying = append(drain.Staying, Stay{ObjectRef: ref, Reason: o.problem, Stuck: true})
		case a == nil || a.Replicas != nil && *a.Replicas == 0:
			drain.Moving = append(drain.Moving, ref)
		default:
			drain.Staying = append(drain.Staying, o.stay(*a))
		}
	}
	return drain, nil
}

func (o *outcome) stay(a v1alpha1.Assignment) Stay {
	stay := Stay{ObjectRef: o.source.Ref, Replicas: a.Replicas, Reason: "every chosen cluster has a copy"}
	switch kind := o.source.Type.Kind; {
	case kind.Immovable:
		stay.Reason = "claims and volumes never move"
	case kind.RunOnce:
		stay.Reason = "it runs once, and is not started again elsewhere"
	case a.Followed:
		stay.Reason = "a workload there refers to it"
	case o.tolerates:
		stay.Reason = "its placement tolerates the drain"
	case wire.Namespaces.Has(stay.ObjectRef) || wire.CRDs.Has(stay.ObjectRef):
	case a.Replicas != nil || o.counted:
		stay.Reason, stay.Stuck = "no other cluster can take it; `flotilla explain` says why", true
	}
	return stay
}
