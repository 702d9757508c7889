package record

import (
	"fmt"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

func TestSameSpecAgreesWithSemanticEquality(t *testing.T) {
	hard := func(cpu string) corev1.ResourceList { return corev1.ResourceList{"cpu": resource.MustParse(cpu)} }
	specs := []v1alpha1.DistributionSpec{{}, {Clusters: []v1alpha1.Assignment{}}, {Removing: []string{"eu"}}}
	for _, a := range []v1alpha1.Assignment{
		{Name: "eu"}, {Name: "us"}, {Name: "eu", Leaving: true}, {Name: "eu", Replicas: new(int32(0))}, {Name: "eu", Replicas: new(int32(1))},
		{Name: "eu", Hard: corev1.ResourceList{}}, {Name: "eu", Hard: hard("1")}, {Name: "eu", Hard: hard("1000m")},
	} {
		specs = append(specs, v1alpha1.DistributionSpec{Clusters: []v1alpha1.Assignment{a}},
			v1alpha1.DistributionSpec{Clusters: []v1alpha1.Assignment{{Name: "asia"}, a}, Deleted: a.Leaving})
	}
	for _, a := range specs {
		for _, b := range specs {
			if got := SameSpec(a, *b.DeepCopy()); got != equality.Semantic.DeepEqual(a, b) {
				t.Errorf("got %t for %+v and %+v", got, a, b)
			}
		}
	}
}

func BenchmarkSameSpec(b *testing.B) {
	var one, other v1alpha1.DistributionSpec
	for i := range 1000 {
		one.Clusters = append(one.Clusters, v1alpha1.Assignment{Name: fmt.Sprint("m", i)})
	}
	other.Clusters = slices.Clone(one.Clusters)
	b.Run("SameSpec", func(b *testing.B) {
		for b.Loop() {
			SameSpec(one, other)
		}
	})
	b.Run("Semantic", func(b *testing.B) {
		for b.Loop() {
			equality.Semantic.DeepEqual(one, other)
		}
	})
}
