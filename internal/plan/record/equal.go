package record

import (
	"reflect"
	"slices"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// SameSpec is Semantic.DeepEqual, which alone would take a millisecond for a thousand assignments that hold only a name.
func SameSpec(a, b v1alpha1.DistributionSpec) bool {
	var rest v1alpha1.Assignment
	onlyName := func(a v1alpha1.Assignment) bool {
		rest = a
		rest.Name = ""
		return reflect.ValueOf(&rest).Elem().IsZero()
	}
	same := slices.EqualFunc(a.Clusters, b.Clusters, func(a, b v1alpha1.Assignment) bool {
		return a.Name == b.Name && (onlyName(a) && onlyName(b) || equality.Semantic.DeepEqual(a, b))
	})
	a.Clusters, b.Clusters = nil, nil
	return same && equality.Semantic.DeepEqual(a, b)
}
