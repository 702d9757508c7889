package preview

import (
	"fmt"
	"slices"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/placement"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// Explanation says why an object is where it is, and what changed its copies.
type Explanation struct {
	Object v1alpha1.ObjectRef `json:"object"`
	// Placement is the winning policy, and Outranked are the others that match.
	Placement string   `json:"placement,omitempty"`
	Outranked []string `json:"outranked,omitempty"`
	// Notes concern the object as a whole.
	Notes    []string             `json:"notes,omitempty"`
	Clusters []ClusterExplanation `json:"clusters"`
}

// ClusterExplanation is one cluster's part of an Explanation.
type ClusterExplanation struct {
	Name   string `json:"name"`
	Chosen bool   `json:"chosen"`
	Rule   string `json:"rule"`
	// Replicas is its share of a divided workload, and Share says how that was reached.
	Replicas *int32 `json:"replicas,omitempty"`
	Share    string `json:"share,omitempty"`
	// Behind says why it is not given the hub's present version.
	Behind  string             `json:"behind,omitempty"`
	Changes []FieldChange      `json:"changes,omitempty"`
	State   v1alpha1.CopyState `json:"state,omitempty"`
	Message string             `json:"message,omitempty"`
}

// FieldChange names the fields that an override or a transformer changed, never their values.
type FieldChange struct {
	By     string   `json:"by"`
	Fields []string `json:"fields"`
}

func (c *call) explain(ref objectRef) (*Explanation, error) {
	s, err := c.newSnapshot()
	if err != nil {
		return nil, err
	}
	e := &Explanation{Object: ref, Clusters: []ClusterExplanation{}}
	t := s.types[wire.KindOf(ref)]
	if t == nil {
		e.Notes = []string{"Objects of this kind are never sent to members."}
		return e, nil
	}
	if ref.Name == "" || t.Resource.Namespaced != (ref.Namespace != "") {
		return nil, apierrors.NewBadRequest("give a name, and a namespace exactly if the kind has one")
	}
	scope := ref.Namespace
	if wire.Namespaces.Has(ref) {
		scope = ref.Name
	}
	if err := c.require("get", t.Resource, scope, ref.Name); err != nil {
		return nil, err
	}
	if scope != "" {
		if err := s.loadNamespace(scope, false); err != nil {
			return nil, err
		}
	}
	source := s.Source(ref)
	switch {
	case s.err != nil:
		return nil, s.err
	case source == nil:
		return nil, apierrors.NewNotFound(t.Resource.GroupResource(), ref.Name)
	case !t.Enabled(s.settings):
		e.Notes = []string{"Its kind is turned off with --controllers, so its copies stay as they are."}
	case source.Deleting():
		e.Notes = []string{"It has been deleted on the hub; `flotilla status` shows what the deletion waits for."}
	default:
		if err := s.explainPlan(e, source); err != nil {
			e.Notes = append(e.Notes, "It cannot be planned: "+err.Error())
		}
	}
	return e, s.err
}

func (s *snapshot) explainPlan(e *Explanation, source *plan.Source) error {
	planner, err := s.planner()
	if err != nil {
		return err
	}
	planner.Explain = true
	previous := planner.Previous(source)
	if previous == nil {
		previous = &v1alpha1.Distribution{}
	}
	placed, err := planner.Place(source, observed(previous))
	if err != nil {
		return err
	}
	if placed.Home != "" {
		e.Notes = append(e.Notes, "It stays on the hub: "+placed.Home+".")
		return nil
	}
	e.Placement = placed.Spec.Placement
	for _, p := range planner.Placements(source.Namespace) {
		if p != placed.Placement && p.Matches(source.Subject()) {
			e.Outranked = append(e.Outranked, p.Ref())
		}
	}
	slices.Sort(e.Outranked)
	if placed.Decision.Problem != "" {
		e.Notes = append(e.Notes, placed.Decision.Problem)
	}
	if hold := previous.Spec.Hold; hold != nil {
		e.Notes = append(e.Notes, fmt.Sprintf("This is held because %s; see `flotilla approve %s`.", hold.Reason, hold.ID))
	}

	spec := placed.Spec
	spec.Rollout = previous.Spec.Rollout
	contents, err := planner.Contents(s.ctx, source, &spec, placed)
	if err != nil {
		return err
	}
	members := map[string]*reach{}
	if len(s.platforms) > 0 {
		members = s.reachAll(s, s)
	}
	for _, reason := range placed.Decision.Reasons {
		state := record.Copy(&previous.Status, reason.Cluster)
		cluster := ClusterExplanation{Name: reason.Cluster, Rule: reason.Rule, Share: reason.Replicas, State: state.State, Message: state.Message}
		if i := slices.Index(record.Chosen(&spec), reason.Cluster); i >= 0 {
			cluster.Chosen, cluster.Replicas, cluster.Behind = true, spec.Clusters[i].Replicas, contents[i].Behind
			explainCopy(&cluster, planner, source, contents[i], spec.Clusters[i], members[reason.Cluster])
		}
		e.Clusters = append(e.Clusters, cluster)
	}
	return nil
}

func explainCopy(cluster *ClusterExplanation, planner plan.Planner, source *plan.Source, content plan.Content, a v1alpha1.Assignment, member *reach) {
	if member == nil {
		member = &reach{}
	}
	if content.Frozen {
		return
	}
	c, err := planner.Render(source, content, a, member.transformers)
	if err != nil {
		cluster.Message = err.Error()
		return
	}
	for _, change := range c.Changes {
		cluster.Changes = append(cluster.Changes, FieldChange(change))
	}
}

// observed is what a record says of the members, for want of the engine's fresher reports.
func observed(r *v1alpha1.Distribution) map[string]placement.Observed {
	all := map[string]placement.Observed{}
	for _, c := range r.Status.Copies {
		all[c.Cluster] = placement.Observed{Ready: c.State == v1alpha1.CopyReady, ReadyReplicas: c.ReadyReplicas}
	}
	return all
}
