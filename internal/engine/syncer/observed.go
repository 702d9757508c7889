package syncer

import (
	"slices"
	"strings"
	"unique"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/lru"
	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/kube/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// Observed is the little that is remembered of an object in a member.
type Observed struct {
	UID  types.UID
	Hash string
	// Ours says that it is a copy of this federation's. The label alone does not:
	// members copy a Service's labels to its endpoints.
	Ours        bool
	Terminating bool
	// finalizers are those of a copy that is terminating.
	finalizers string
	// created is in Unix seconds, by the member's clock.
	created int64
	// revision is its resource version, or 0 if that is no number.
	revision uint64

	// fields is Flotilla's entry in managedFields. Most copies of an object have the same.
	fields unique.Handle[string]
	// version is set where managedFields are missing, since any change may then be drift.
	version string
	// contested says that the whole object must be read before a write: fields which Flotilla cedes
	// may have been taken, or only its contents can show whether it needs one.
	contested   bool
	observation *kinds.Observation
}

// Observe summarises an object of which at least the metadata is at hand.
func Observe(o *kube.Object, kind kinds.Kind, federation string) *Observed {
	observed := &Observed{UID: o.UID, Hash: o.Annotations[v1alpha1.AnnotationHash], Terminating: o.DeletionTimestamp != nil, created: o.CreationTimestamp.Unix()}
	observed.revision = kube.Revision(o.ResourceVersion)
	if observed.Terminating {
		observed.finalizers = strings.Join(o.Finalizers, ", ")
	}
	observed.fields = unique.Make(ownership.Applied(o.ManagedFields))
	// A server drops the managedFields of an object that is too large for them.
	applied := slices.ContainsFunc(o.ManagedFields, ownership.Ours) || len(o.ManagedFields) == 0 && observed.Hash != ""
	observed.Ours = applied && o.Labels[v1alpha1.LabelFederation] == federation
	switch {
	case len(o.ManagedFields) == 0:
		observed.version, observed.contested = o.ResourceVersion, true
	case kind.ReplicasPath != nil:
		observed.contested = ownership.Taken(o.ManagedFields, kind.ReplicasPath...)
	default:
		observed.contested = o.Namespace == "" && len(o.ManagedFields) > 1
	}
	return observed
}

// Holds reports whether the object is that copy, with no field changed or removed since.
func (s *Observed) Holds(c *plan.Copy) bool {
	return s.Ours && s.Hash == c.Hash && s.version == "" && (s.fields.Value() == "" || c.CoveredBy(s.fields.Value()))
}

// observe adds the health of an object that is at hand whole.
func (s *Observed) observe(o *kube.Object, resource kube.Resource, kind kinds.Kind) error {
	if !kind.HasHealth() || !s.Ours {
		return nil
	}
	whole, err := o.Without(resource, kind.Unread("managedFields", "labels", "template", "selector", "strategy")...)
	if err == nil {
		s.setObservation(kind.Observe(whole))
	}
	return err
}

func (s *Observed) setObservation(o *kinds.Observation) {
	// An autoscaler may have scaled it to zero, which managedFields do not show.
	s.observation, s.contested = shared(o), s.contested || o.Replicas != nil && *o.Replicas == 0
}

// observations holds recent ones by value, so that copies in the same state share one.
var observations = lru.New(4096)

func shared(o *kinds.Observation) *kinds.Observation {
	if known, ok := observations.Get(valueOf(o)); ok {
		return known.(*kinds.Observation)
	}
	observations.Add(valueOf(o), o)
	return o
}

// observationValue is equal for observations that say the same.
type observationValue struct {
	kinds.Observation
	replicas int32
}

func valueOf(o *kinds.Observation) observationValue {
	value := observationValue{*o, ptr.Deref(o.Replicas, -1)}
	value.Replicas = nil
	return value
}
