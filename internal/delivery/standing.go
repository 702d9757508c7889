package delivery

import (
	"slices"
	"unique"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Seen is the little that is remembered of an object in a member.
type Seen struct {
	UID  types.UID
	Hash string
	// Ours says that it is a copy of this federation's. The label alone does not:
	// members copy a Service's labels to its endpoints.
	Ours        bool
	Terminating bool

	// fields is Flotilla's entry in managedFields. Most copies of an object have the same.
	fields unique.Handle[string]
	// version is set where managedFields are missing, since any change may then be drift.
	version string
	// contested says that the whole object must be read before a write: fields which Flotilla cedes
	// may have been taken, or only its contents can show whether it needs one.
	contested   bool
	observation *kinds.Observation
}

// See summarises an object of which at least the metadata is at hand.
func See(o *wire.Object, kind kinds.Kind, federation string) *Seen {
	seen := &Seen{UID: o.UID, Hash: o.Annotations[v1alpha1.AnnotationHash], Terminating: o.DeletionTimestamp != nil}
	seen.fields = unique.Make(ownership.Applied(o.ManagedFields))
	// A server drops the managedFields of an object that is too large for them.
	applied := slices.ContainsFunc(o.ManagedFields, ownership.Ours) || len(o.ManagedFields) == 0 && seen.Hash != ""
	seen.Ours = applied && o.Labels[v1alpha1.LabelFederation] == federation
	switch {
	case len(o.ManagedFields) == 0:
		seen.version, seen.contested = o.ResourceVersion, true
	case kind.ReplicasPath != nil:
		seen.contested = ownership.Taken(o.ManagedFields, kind.ReplicasPath...)
	default:
		seen.contested = o.Namespace == "" && len(o.ManagedFields) > 1
	}
	return seen
}

// Holds reports whether the object is that copy, with no field changed or removed since.
func (s *Seen) Holds(c *plan.Copy) bool {
	return s.Ours && s.Hash == c.Hash && s.version == "" && (s.fields.Value() == "" || c.CoveredBy(s.fields.Value()))
}

// observe adds the health of an object that is at hand whole.
func (s *Seen) observe(o *wire.Object, resource wire.Resource, kind kinds.Kind) error {
	if !kind.HasStatus || !s.Ours {
		return nil
	}
	whole, err := o.Unstructured(resource)
	if err == nil {
		s.observation = kind.Observe(whole)
	}
	return err
}
