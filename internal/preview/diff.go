package preview

import (
	"cmp"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/manifest"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// DiffRequest asks what applying documents would do or, with Pending, what has yet to be done.
type DiffRequest struct {
	Pending bool `json:"pending,omitempty"`
	// Namespace is for documents that name none. With Pending it is the scope, and empty means all.
	Namespace string              `json:"namespace,omitempty"`
	Documents []manifest.Document `json:"documents,omitempty"`
}

// Diff is what would happen in the members.
type Diff struct {
	Objects []ObjectDiff `json:"objects"`
	// Summary counts copies by action.
	Summary map[Action]int `json:"summary"`
	// Held says why the guard would hold the change.
	Held string `json:"held,omitempty"`
	// Hidden counts further objects that would change, which the caller may not read.
	Hidden int `json:"hidden,omitempty"`
}

// Empty reports whether every member is known to stay as it is.
func (d *Diff) Empty() bool { return len(d.Objects)+d.Hidden == 0 }

// ObjectDiff is what would happen to one object's copies.
type ObjectDiff struct {
	v1alpha1.ObjectRef `json:",inline"`

	// Staged says that a rollout would make these changes stage by stage.
	Staged  bool     `json:"staged,omitempty"`
	Problem string   `json:"problem,omitempty"`
	Changes []Change `json:"changes"`
}

// Action is what would happen to one copy.
type Action string

// The actions.
const (
	Create  Action = "create"
	Update  Action = "change"
	Remove  Action = "remove"
	Release Action = "release"
	// Refused covers a member's admission, a conflict, a broken override, and a kept Namespace or CRD.
	Refused Action = "refused"
	Unknown Action = "unknown"
)

// Actions lists them in the order in which they are shown.
var Actions = []Action{Create, Update, Remove, Release, Refused, Unknown}

// Change is one thing that would happen, in each of some members.
type Change struct {
	Action   Action   `json:"action"`
	Clusters []string `json:"clusters"`
	// Diff is a unified diff of the copy as YAML, with a Secret's values masked.
	Diff    string `json:"diff,omitempty"`
	Message string `json:"message,omitempty"`
}

// outcome is where an object's plan ends, once every rollout and handover is over.
type outcome struct {
	source   *plan.Source // nil for a tombstone
	resource wire.Resource
	spec     v1alpha1.DistributionSpec
	copies   map[string]rendered
	proposal guard.Proposal
	adopt    bool
	staged   bool
	problem  string
	// counted and tolerates say that its placement has a count, and tolerates a drain.
	counted, tolerates bool
}

type rendered struct {
	copy *plan.Copy
	err  error
}

func (o *outcome) same(other *outcome) bool {
	return other != nil && o.adopt == other.adopt && o.problem == other.problem && o.spec.Release == other.spec.Release &&
		maps.EqualFunc(o.copies, other.copies, func(a, b rendered) bool {
			return a.err != nil && b.err != nil || a.copy != nil && b.copy != nil && a.copy.Hash == b.copy.Hash
		})
}

func (c *call) diff(request DiffRequest) (*Diff, error) {
	before, err := c.newSnapshot()
	if err != nil {
		return nil, err
	}
	var changes []applied
	if request.Pending {
		if err = c.require("list", wire.Distributions, request.Namespace, ""); err == nil {
			err = before.loadNamespace(request.Namespace, true)
		}
	} else if changes, err = before.applyAll(request); err == nil {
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
	members := c.reachAll(before, after)
	outcomes, err := after.clone().outcomes(members)
	if err != nil {
		return nil, err
	}
	if request.Pending {
		maps.DeleteFunc(outcomes, func(ref objectRef, _ *outcome) bool {
			return request.Namespace != "" && ref.Namespace != request.Namespace && ref != wire.Namespaces.Ref("", request.Namespace)
		})
	} else {
		// What the files leave as it is may be pending for other reasons, which is not their doing.
		otherwise, err := before.clone().outcomes(members)
		if err != nil {
			return nil, err
		}
		maps.DeleteFunc(outcomes, func(ref objectRef, o *outcome) bool { return !named.Has(ref) && o.same(otherwise[ref]) })
	}
	return c.compare(before, outcomes, members, request.Pending), nil
}

// loadConcerned reads all that these changes can have an effect on.
func (s *snapshot) loadConcerned(changes []applied) error {
	namespaces := sets.New[string]()
	for _, change := range changes {
		switch r := change.resource; {
		case r == wire.Clusters || r == wire.ClusterPlacements || r == wire.ClusterOverrides:
			return s.loadNamespace("", true)
		case r == wire.Namespaces:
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

// outcomes plans every object in the snapshot, recording each plan for those that depend on it.
func (s *snapshot) outcomes(members map[string]*reach) (map[objectRef]*outcome, error) {
	planner, err := s.planner()
	if err != nil {
		return nil, err
	}
	planner.Settled = true
	for ref := range maps.Clone(s.sources) {
		if ref.Namespace != "" {
			s.Source(wire.Namespaces.Ref("", ref.Namespace))
		}
	}
	sources := slices.DeleteFunc(slices.Collect(maps.Values(s.sources)), func(source *plan.Source) bool {
		return source == nil || !source.Type.Enabled(s.settings)
	})
	slices.SortFunc(sources, func(a, b *plan.Source) int { return cmp.Or(planOrder(a)-planOrder(b), record.Compare(a.Ref, b.Ref)) })

	outcomes := map[objectRef]*outcome{}
	stored := maps.Clone(s.records)
	for _, source := range sources {
		outcomes[source.Ref] = s.outcome(planner, source, members)
	}
	// Where placing is opt-in, a Namespace follows its contents.
	for _, source := range sources {
		if wire.Namespaces.Has(source.Ref) && s.settings.DefaultPlacement == "None" {
			s.records[source.Ref] = stored[source.Ref]
			outcomes[source.Ref] = s.outcome(planner, source, members)
		}
	}
	for ref, tombstone := range s.tombstones {
		if r := s.resource(wire.KindOf(ref)); outcomes[ref] == nil && r.Kind != "" {
			outcomes[ref] = &outcome{resource: r, spec: tombstone.Spec}
		}
	}
	return outcomes, s.err
}

// planOrder puts Namespaces before their contents, and workloads before what follows them.
func planOrder(source *plan.Source) int {
	if wire.Namespaces.Has(source.Ref) {
		return 0
	}
	if source.Travels {
		if written, err := source.Written(); err == nil && (written.Workload != nil || len(written.References) > 0) {
			return 1
		}
	}
	return 2
}

func (s *snapshot) outcome(planner plan.Planner, source *plan.Source, members map[string]*reach) *outcome {
	o := &outcome{source: source, resource: source.Type.Resource, copies: map[string]rendered{}}
	if source.Deleting() {
		o.spec = planner.Deletion(source)
		return o
	}
	previous := planner.Previous(source)
	if previous == nil {
		previous = &v1alpha1.Distribution{}
	}
	placed, err := planner.Place(source, observed(previous))
	if err != nil {
		o.problem = err.Error()
		return o
	}
	o.spec, o.proposal, o.adopt, o.problem = placed.Spec, placed.Proposal, planner.Adopts(source), placed.Decision.Problem
	o.staged = len(previous.Spec.Clusters) > 0 && planner.Staged(source, placed)
	if p := placed.Placement; p != nil {
		o.counted = p.Spec.Count != nil
		o.tolerates = slices.ContainsFunc(p.Spec.Tolerations, func(t corev1.Toleration) bool { return t.Key == "" || t.Key == v1alpha1.TaintDraining })
	}

	content, shared := plan.Present(placed), map[string]rendered{}
	for _, a := range placed.Spec.Clusters {
		transformers := members[a.Name].transformers
		r, ok := shared[plan.Share(a)]
		if uniform := content.Uniform() && len(transformers) == 0; !ok || !uniform {
			if r.copy, r.err = planner.Render(source, content, a, transformers); uniform {
				shared[plan.Share(a)] = r
			}
		}
		o.copies[a.Name] = r
	}

	settled := &v1alpha1.Distribution{Spec: placed.Spec, Status: previous.Status}
	settled.Spec.Removing, settled.Spec.Rollout = nil, previous.Spec.Rollout
	s.setRecord(settled)
	return o
}
