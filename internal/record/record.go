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
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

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
	return "deleted." + Name(ref)
}

func digest(parts ...string) string {
	sum := sha256.Sum256([]byte(strings.Join(parts, "\x00")))
	return hex.EncodeToString(sum[:8])
}

// Resource returns the resource of the records in a namespace, or in none.
func Resource(namespace string) wire.Resource {
	if namespace == "" {
		return wire.ClusterDistributions
	}
	return wire.Distributions
}

// Get returns ref's Distribution, or nil.
func Get(ctx context.Context, hub *wire.Client, ref v1alpha1.ObjectRef) (*v1alpha1.Distribution, error) {
	o, err := hub.Get(ctx, Resource(ref.Namespace), ref.Namespace, Name(ref))
	if o == nil || err != nil {
		return nil, err
	}
	return wire.Decode[v1alpha1.Distribution](o)
}

// List returns the records of one namespace or, with "", all of both kinds, sorted by object.
func List(ctx context.Context, hub *wire.Client, namespace string) ([]*v1alpha1.Distribution, error) {
	records, err := wire.ListAs[v1alpha1.Distribution](ctx, hub, wire.Query{Resource: wire.Distributions, Namespace: namespace})
	if err == nil && namespace == "" {
		var global []*v1alpha1.Distribution
		global, err = wire.ListAs[v1alpha1.Distribution](ctx, hub, wire.Query{Resource: wire.ClusterDistributions})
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

// Members returns the sorted names of all members that may hold a copy.
func Members(spec *v1alpha1.DistributionSpec) []string {
	names := append(Chosen(spec), spec.Removing...)
	slices.Sort(names)
	return slices.Compact(names)
}

// Assignment returns what member should hold, or nil.
func Assignment(spec *v1alpha1.DistributionSpec, member string) *v1alpha1.Assignment {
	i, ok := slices.BinarySearchFunc(spec.Clusters, member, func(a v1alpha1.Assignment, name string) int { return cmp.Compare(a.Name, name) })
	if !ok {
		return nil
	}
	return &spec.Clusters[i]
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
