package placement

import (
	"cmp"
	"math"
	"slices"

	"k8s.io/utils/ptr"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// Autoscaler is a hub autoscaler whose bounds are to be shared over the clusters of its workload.
type Autoscaler struct {
	// Key names the autoscaler. It breaks ties.
	Key      string
	Min, Max int32
	// Weights maps each cluster of the workload to its weight. A cluster of weight 0 gets no autoscaler.
	Weights  map[string]int32
	Previous []v1alpha1.Assignment
	// Observed lacks the members whose copy is not known.
	Observed map[string]Scaling
}

// Scaling is how an autoscaler fares in one member.
type Scaling struct {
	// Max is the maximum that the member's copy holds.
	Max int32
	// Replicas is the larger of what it runs and what it wants, up to Max.
	Replicas int32
	// Starved says that it wants more than Max.
	Starved bool
}

// ShareAutoscaler returns each member's maximum (Replicas) and minimum (MinReplicas), sorted by name.
//
// Every part has a maximum of at least 1, so with a small Max some clusters get none. A part's minimum is at least 1
// too, as Kubernetes demands; otherwise the minimums add up to Min. The maximums never add up to more than Max, even
// counting what members still hold: headroom is first taken from a member with slack, and given to a starved one
// only once that member is seen to hold less.
func ShareAutoscaler(a Autoscaler) []v1alpha1.Assignment {
	previous := map[string]v1alpha1.Assignment{}
	for _, p := range a.Previous {
		previous[p.Name] = p
	}
	key := hash(a.Key)
	var names []string
	for name, weight := range a.Weights {
		if weight > 0 {
			names = append(names, name)
		}
	}
	had := func(name string) int64 { return int64(ptr.Deref(previous[name].Replicas, 0)) }
	slices.SortFunc(names, func(x, y string) int {
		return cmp.Or(cmp.Compare(min(had(y), 1), min(had(x), 1)), cmp.Compare(a.Weights[y], a.Weights[x]), cmp.Compare(rank(key, hash(x)), rank(key, hash(y))))
	})
	names = names[:min(len(names), int(max(a.Max, 0)))]
	slices.Sort(names)

	parts := make([]part, len(names))
	for i, name := range names {
		parts[i] = part{weight: int64(a.Weights[name]), lo: 1, hi: math.MaxInt32, rank: rank(key, hash(name))}
	}
	maximums := a.shareMax(names, parts, had)
	for i := range parts {
		parts[i].hi = maximums[i]
	}
	apportion(parts, max(int64(a.Min), int64(len(parts))))

	shares := make([]v1alpha1.Assignment, len(names))
	for i, name := range names {
		shares[i] = v1alpha1.Assignment{Name: name, Replicas: ptr.To(int32(maximums[i])), MinReplicas: ptr.To(int32(parts[i].n)),
			Revision: previous[name].Revision, Since: previous[name].Since}
	}
	return shares
}

func (a Autoscaler) shareMax(names []string, even []part, had func(string) int64) []int64 {
	total := int64(a.Max)
	// Each member's part of the minimum stays covered, so that moving headroom does not move the minimums.
	apportion(even, max(int64(a.Min), int64(len(even))))
	parts := slices.Clone(even)
	var sum, held int64
	var starved, newcomers bool
	for i, name := range names {
		parts[i].lo = even[i].n
		parts[i].n = max(had(name), parts[i].lo)
		sum += parts[i].n
		held += max(parts[i].n, int64(a.Observed[name].Max))
		starved, newcomers = starved || a.starved(name, had(name)), newcomers || had(name) == 0
	}
	switch {
	case sum > total:
		// Slack goes first; running replicas only if that is not enough.
		var used int64
		inUse := func(i int) int64 { return min(max(int64(a.Observed[names[i]].Replicas), parts[i].lo), parts[i].n) }
		for i := range parts {
			used += inUse(i)
		}
		for i := range parts {
			if used <= total {
				parts[i].lo, parts[i].hi = inUse(i), parts[i].n
			} else {
				parts[i].hi = inUse(i)
			}
		}
		apportion(parts, total)
	case held < total:
		for i, name := range names {
			if parts[i].lo = parts[i].n; starved && !newcomers && !a.starved(name, had(name)) {
				parts[i].hi = parts[i].n
			}
		}
		apportion(parts, sum+total-held)
	case starved && held == sum:
		// A giver keeps half of its slack, so that two busy members do not pass the same headroom back and forth.
		for i, name := range names {
			if o, known := a.Observed[name]; known && !o.Starved && int64(o.Max) == parts[i].n {
				slack := parts[i].n - max(int64(o.Replicas), parts[i].lo)
				parts[i].n -= max(slack+1, 0) / 2
			}
		}
	}
	maximums := make([]int64, len(parts))
	for i, p := range parts {
		maximums[i] = p.n
	}
	return maximums
}

// starved reports whether a member has all that it was given, and wants more.
func (a Autoscaler) starved(name string, given int64) bool {
	o := a.Observed[name]
	return o.Starved && int64(o.Max) >= given
}
