package preview

import (
	"maps"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// diff compares what the hub would store for some files with the members.
func (c *call) diff(request hubapi.DiffRequest) (*hubapi.Diff, error) {
	before, err := c.newSnapshot()
	if err != nil {
		return nil, err
	}
	changes, err := before.applyAll(request)
	if err == nil {
		err = before.loadConcerned(changes)
	}
	if err != nil {
		return nil, err
	}

	after, named := before.clone(), sets.New[objectRef]()
	for _, change := range changes {
		if err := after.put(change.resource, change.object); err != nil {
			return nil, err
		}
		named.Insert(change.resource.Ref(change.object.Namespace, change.object.Name))
	}
	after.only = after.concerned(named)
	before.only = after.only
	members := c.reachAll(before, after)
	outcomes, err := after.clone().outcomes(members)
	if err != nil {
		return nil, err
	}
	// What the files leave as it is may be pending for other reasons, which is not their doing.
	otherwise, err := before.clone().outcomes(members)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(outcomes, func(ref objectRef, o *outcome) bool { return !named.Has(ref) && o.same(otherwise[ref]) })
	return c.compare(before, outcomes, members, false), nil
}

// loadConcerned reads all that these changes can have an effect on.
func (s *snapshot) loadConcerned(changes []applied) error {
	namespaces := sets.New[string]()
	for _, change := range changes {
		switch r := change.resource; {
		case r == kube.Clusters || r == kube.ClusterPlacements || r == kube.ClusterOverrides || r == kube.KindRules:
			return s.loadNamespace("", true)
		case r == kube.Namespaces:
			namespaces.Insert(change.object.Name)
		case r.Namespaced:
			namespaces.Insert(change.object.Namespace)
		}
	}
	for namespace := range namespaces {
		if err := s.loadNamespace(namespace, true); err != nil {
			return err
		}
	}
	return nil
}
