// Package record names and reads Distributions. Both kinds have one shape, so
// a v1alpha1.Distribution with no namespace stands for a ClusterDistribution.
package record

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strings"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

const tombstonePrefix = "deleted."

var notInNames = regexp.MustCompile(`[^a-z0-9]+`)

// Name returns the name of ref's Distribution, which lives in ref's namespace.
func Name(ref v1alpha1.ObjectRef) string {
	readable := strings.ToLower(ref.Kind + "-" + ref.Name)
	readable = notInNames.ReplaceAllString(readable[:min(len(readable), 100)], "-")
	return strings.TrimRight(readable, "-") + "-" + digest(ref.Group, ref.Kind, ref.Namespace, ref.Name)
}

// TombstoneName returns the name of the ClusterDistribution that outlives ref
// and its namespace while copies remain to be removed.
func TombstoneName(ref v1alpha1.ObjectRef) string {
	return tombstonePrefix + Name(ref)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Resource returns the resource of the records in a namespace, or in none.
func Resource(namespace string) kube.Resource {
	if namespace == "" {
		return kube.ClusterDistributions
	}
	return kube.Distributions
}

// Get returns ref's Distribution, or nil.
func Get(ctx context.Context, hub kube.API, ref v1alpha1.ObjectRef) (*v1alpha1.Distribution, error) {
	return kube.GetAs[v1alpha1.Distribution](ctx, hub, Resource(ref.Namespace), ref.Namespace, Name(ref))
}

// List returns the records of one namespace or, with "", all of both kinds, sorted by object.
func List(ctx context.Context, hub kube.API, namespace string) ([]*v1alpha1.Distribution, error) {
	records, err := kube.ListAs[v1alpha1.Distribution](ctx, hub, kube.Query{Resource: kube.Distributions, Namespace: namespace})
	if err == nil && namespace == "" {
		var global []*v1alpha1.Distribution
		global, err = kube.ListAs[v1alpha1.Distribution](ctx, hub, kube.Query{Resource: kube.ClusterDistributions})
		records = append(records, global...)
	}
	slices.SortFunc(records, func(a, b *v1alpha1.Distribution) int { return Compare(a.Spec.Object, b.Spec.Object) })
	return records, err
}

// Compare orders objects by namespace, kind and name.
func Compare(a, b v1alpha1.ObjectRef) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Kind, b.Kind), cmp.Compare(a.Name, b.Name), cmp.Compare(a.Group, b.Group))
}

// Approval returns what approves exactly this held change and no later one.
func Approval(hold *v1alpha1.Hold) string {
	return digest(hold.ID, strings.Join(hold.Remove, ","), strings.Join(hold.Add, ","))
}

// Chosen returns the names of the members that should hold a copy.
func Chosen(spec *v1alpha1.DistributionSpec) []string {
	names := make([]string, len(spec.Clusters))
	for i, a := range spec.Clusters {
		names[i] = a.Name
	}
	return names
}

// SameChosen reports whether two decisions choose the same members.
func SameChosen(a, b *v1alpha1.DistributionSpec) bool {
	return slices.EqualFunc(a.Clusters, b.Clusters, func(a, b v1alpha1.Assignment) bool { return a.Name == b.Name })
}

// Members returns the sorted names of all members that may hold a copy.
func Members(spec *v1alpha1.DistributionSpec) []string {
	names := append(Chosen(spec), spec.Removing...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Assignment returns what member should hold, or nil.
func Assignment(spec *v1alpha1.DistributionSpec, member string) *v1alpha1.Assignment {
	return Find(spec.Clusters, member)
}

// Last returns what member should hold or, if it is no longer chosen, was last given; or nil.
func Last(spec *v1alpha1.DistributionSpec, member string) *v1alpha1.Assignment {
	return cmp.Or(Assignment(spec, member), Find(spec.Former, member))
}

// Uses reports whether the copy in member may refer to ref.
func Uses(spec *v1alpha1.DistributionSpec, ref v1alpha1.ObjectRef, member string) bool {
	return Lists(spec, member) && (slices.Contains(spec.References, ref) || slices.ContainsFunc(spec.FormerReferences,
		func(f v1alpha1.FormerReference) bool {
			return f.ObjectRef == ref && slices.Contains(f.Clusters, member)
		}))
}

// References returns all that any copy may refer to.
func References(spec *v1alpha1.DistributionSpec) []v1alpha1.ObjectRef {
	refs := slices.Clip(spec.References)
	for _, former := range spec.FormerReferences {
		refs = append(refs, former.ObjectRef)
	}
	return refs
}

// Approved reports whether r's hold has been approved.
func Approved(r *v1alpha1.Distribution) bool {
	return r.Spec.Hold != nil && r.Annotations[hubapi.AnnotationApprove] == Approval(r.Spec.Hold)
}

// Lists reports whether member may hold a copy.
func Lists(spec *v1alpha1.DistributionSpec, member string) bool {
	return Assignment(spec, member) != nil || slices.Contains(spec.Removing, member)
}

// Copy returns the state of member's copy, which is empty if there is none.
func Copy(status *v1alpha1.DistributionStatus, member string) v1alpha1.Copy {
	i, ok := slices.BinarySearchFunc(status.Copies, member, func(c v1alpha1.Copy, name string) int { return cmp.Compare(c.Cluster, name) })
	if !ok {
		return v1alpha1.Copy{}
	}
	return status.Copies[i]
}

// IsRelease reports whether ref is a placement, whose record is that of its release.
func IsRelease(ref v1alpha1.ObjectRef) bool {
	return kube.Placements.Has(ref) || kube.ClusterPlacements.Has(ref)
}

// Pins returns the members of a rollout, each with its revision.
func Pins(spec *v1alpha1.DistributionSpec) []v1alpha1.Assignment {
	if spec.Unit != nil {
		return spec.Unit.Clusters
	}
	return spec.Clusters
}

// Find returns the assignment of a member among sorted ones, or nil.
func Find(assignments []v1alpha1.Assignment, member string) *v1alpha1.Assignment {
	i, ok := slices.BinarySearchFunc(assignments, member, func(a v1alpha1.Assignment, name string) int { return cmp.Compare(a.Name, name) })
	if !ok {
		return nil
	}
	return &assignments[i]
}

// Withheld returns the members that are chosen for an object, and whose release does not have it.
func Withheld(spec *v1alpha1.DistributionSpec) []v1alpha1.Assignment {
	if spec.Part == nil {
		return nil
	}
	return spec.Part.Withheld
}

// Placed returns the chosen members together with the withheld ones, sorted.
func Placed(spec *v1alpha1.DistributionSpec) []v1alpha1.Assignment {
	if len(Withheld(spec)) == 0 {
		return spec.Clusters
	}
	return slices.SortedFunc(slices.Values(slices.Concat(spec.Clusters, Withheld(spec))), func(a, b v1alpha1.Assignment) int { return cmp.Compare(a.Name, b.Name) })
}
