package plan

import (
	"context"
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/revision"
	"github.com/flotilla-k8s/flotilla/internal/rollout"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// RolloutPolicy returns the policy that stages s itself, or nil.
// A ConfigMap or Secret that a staged workload uses moves with that workload instead.
func (p Planner) RolloutPolicy(s *Source, placed *Placed) *v1alpha1.RolloutPolicy {
	if placed.Placement == nil || len(p.stagedBy(s)) > 0 {
		return nil
	}
	return placed.Placement.Spec.Rollout
}

// Staged reports whether a change of s reaches members stage by stage.
func (p Planner) Staged(s *Source, placed *Placed) bool {
	return p.RolloutPolicy(s, placed) != nil || len(p.stagedBy(s)) > 0
}

func (p Planner) stagedBy(s *Source) []*v1alpha1.Distribution {
	if !s.Type.Kind.Staged {
		return nil
	}
	return slices.DeleteFunc(p.Hub.Referrers(s.Ref), func(r *v1alpha1.Distribution) bool { return r.Spec.Rollout == nil })
}

// Revise returns the present revision of s, followed by those of what is staged with it.
func (p Planner) Revise(s *Source) ([]*revision.Revision, error) {
	written, err := s.Written()
	if err != nil {
		return nil, err
	}
	var parts []*revision.Revision
	var references []revision.Reference
	for _, ref := range written.References {
		other := p.Hub.Source(ref)
		if other == nil || other.Deleting() || !other.Travels {
			continue
		}
		reference := revision.Reference{ObjectRef: ref}
		if other.Type.Kind.Staged {
			part, err := p.Revise(other)
			if err != nil {
				return nil, err
			}
			parts, reference.Revision = append(parts, part[0]), part[0].ID
		}
		references = append(references, reference)
	}
	object := written.Object
	if path := s.Type.Kind.ReplicasPath; path != nil {
		object = object.DeepCopy()
		unstructured.RemoveNestedField(object.Object, path...)
	}
	// Tenants cannot read this UID, so a revision's ID tells them nothing about a Secret.
	var key string
	if system := p.Hub.Source(wire.Namespaces.Ref("", v1alpha1.SystemNamespace)); system != nil {
		key = string(system.UID)
	}
	overrides, withEnforced := p.Overrides(s), p.stagesEnforced(s)
	if !withEnforced {
		overrides = slices.DeleteFunc(overrides, enforced)
	}
	own, err := revision.New(key, object, overrides, withEnforced, references)
	return append([]*revision.Revision{own}, parts...), err
}

// stagesEnforced reports whether enforced overrides are part of the revisions of s. Otherwise
// they apply at once, since a tenant who can pause or undo the rollout could keep them off.
func (p Planner) stagesEnforced(s *Source) bool {
	winner := policy.Winner(p.Placements(s.Namespace), s.Subject())
	return winner != nil && winner.Spec.Enforce && !s.Type.Kind.Staged
}

func enforced(o *policy.Override) bool { return o.Spec.Enforce }

// overridesOf returns the overrides for a member that is pinned to an earlier revision.
func (p Planner) overridesOf(r *revision.Revision, s *Source, placed *Placed) []*policy.Override {
	if r.Enforced && p.stagesEnforced(s) {
		return r.Policies()
	}
	present := slices.DeleteFunc(slices.Clone(placed.Overrides), func(o *policy.Override) bool { return !enforced(o) })
	return append(slices.DeleteFunc(slices.Clone(r.Policies()), enforced), present...)
}

// Revisions returns the IDs that a rollout may still deliver, without those it can only be undone to.
func Revisions(spec *v1alpha1.DistributionSpec) []string {
	if spec.Rollout == nil {
		return nil
	}
	ids := []string{spec.Rollout.Revision, spec.Rollout.LastGood}
	for _, a := range spec.Clusters {
		ids = append(ids, a.Revision)
	}
	slices.Sort(ids)
	return slices.DeleteFunc(slices.Compact(ids), func(id string) bool { return id == "" })
}

// KeepReferences adds to spec's references what its earlier revisions still use.
func (p Planner) KeepReferences(ctx context.Context, spec *v1alpha1.DistributionSpec) error {
	spec.References = slices.Clone(spec.References)
	for _, id := range Revisions(spec) {
		r, err := p.Hub.Revision(ctx, id)
		if err != nil {
			return err
		}
		for _, reference := range r.References {
			if !slices.Contains(spec.References, reference.ObjectRef) {
				spec.References = append(spec.References, reference.ObjectRef)
			}
		}
	}
	return nil
}

// StillUsed returns, for each member, a staged workload there that uses the
// deleted object ref now, or would after a rollback.
func (p Planner) StillUsed(ctx context.Context, ref v1alpha1.ObjectRef) (map[string]v1alpha1.ObjectRef, error) {
	users := map[string]v1alpha1.ObjectRef{}
	for _, referrer := range p.Hub.Referrers(ref) {
		for _, id := range Revisions(&referrer.Spec) {
			r, err := p.Hub.Revision(ctx, id)
			if err != nil {
				return nil, err
			}
			if _, ok := r.Reference(ref); ok {
				for _, a := range referrer.Spec.Clusters {
					users[a.Name] = referrer.Spec.Object
				}
			}
		}
	}
	return users, nil
}

// Content is the version of an object that one member should hold.
type Content struct {
	// Revision is nil for the hub's present version.
	Revision *revision.Revision
	// ID names the revision either way, if the object is staged.
	ID string
	// Frozen says that the member keeps whatever it has.
	Frozen bool
	// Behind says why this is not the hub's present version.
	Behind string

	overrides []*policy.Override
}

// Present is the hub's present version.
func Present(placed *Placed) Content { return Content{overrides: placed.Overrides} }

// Contents returns the Content for each of spec's clusters, in their order.
func (p Planner) Contents(ctx context.Context, s *Source, spec *v1alpha1.DistributionSpec, placed *Placed) ([]Content, error) {
	users := p.stagedBy(s)
	var present string
	if len(users) > 0 || spec.Rollout != nil {
		revisions, err := p.Revise(s)
		if err != nil {
			return nil, err
		}
		present = revisions[0].ID
	}
	// An override that came or went with a held change is part of that change, and so is a new rollout policy.
	heldWhole := spec.Hold != nil && (!slices.Equal(spec.Overrides, placed.Spec.Overrides) || placed.Home != "" ||
		spec.Rollout == nil && p.RolloutPolicy(s, placed) != nil)

	contents := make([]Content, len(spec.Clusters))
	for i, a := range spec.Clusters {
		if heldWhole || spec.Hold != nil && slices.Contains(spec.Hold.Remove, a.Name) {
			contents[i] = Content{Frozen: true, Behind: "a change is held; see `flotilla approve`"}
			continue
		}
		id, leader := a.Revision, spec
		if spec.Rollout == nil {
			var err error
			if id, leader, err = p.pinByUsers(ctx, s.Ref, a.Name, present, users); err != nil {
				return nil, err
			}
		}
		if id == present {
			contents[i] = Present(placed)
			contents[i].ID = id
			continue
		}
		contents[i] = Content{ID: id, Frozen: id == "", Behind: behind(s.Ref, leader)}
		if id != "" {
			r, err := p.Hub.Revision(ctx, id)
			if err != nil {
				return nil, err
			}
			contents[i].Revision, contents[i].overrides = r, p.overridesOf(r, s, placed)
		}
	}
	return contents, nil
}

func behind(ref v1alpha1.ObjectRef, leader *v1alpha1.DistributionSpec) string {
	which := "the rollout"
	if leader.Object != ref {
		which += " of " + leader.Object.Kind + "/" + leader.Object.Name
	}
	if rollout.Failed(leader.Rollout) {
		return which + " failed"
	}
	return "waiting for " + which
}

// pinByUsers returns the revision of a ConfigMap or Secret that its staged users in member call for.
// The first of them to move brings the new one, unless any has failed with it.
func (p Planner) pinByUsers(ctx context.Context, ref v1alpha1.ObjectRef, member, present string, users []*v1alpha1.Distribution) (string, *v1alpha1.DistributionSpec, error) {
	var pinned string
	var leader *v1alpha1.DistributionSpec
	moved := false
	for _, user := range users {
		a := record.Assignment(&user.Spec, member)
		if a == nil {
			continue
		}
		var reference revision.Reference
		if a.Revision != "" {
			r, err := p.Hub.Revision(ctx, a.Revision)
			if err != nil {
				return "", nil, err
			}
			var uses bool
			if reference, uses = r.Reference(ref); !uses {
				continue
			}
		}
		switch {
		case reference.Revision == present:
			moved = true
		case rollout.Failed(user.Spec.Rollout):
			return reference.Revision, &user.Spec, nil
		case leader == nil:
			pinned, leader = reference.Revision, &user.Spec
		}
	}
	if moved || leader == nil {
		return present, nil, nil
	}
	return pinned, leader, nil
}
