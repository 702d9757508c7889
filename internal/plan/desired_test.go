package plan

import (
	"reflect"
	"testing"

	"sigs.k8s.io/randfill"
)

// Members whose Terms are equal share them, so a field that equal left out would reach the wrong member.
func TestEveryFieldSetsTermsApart(t *testing.T) {
	fill := randfill.NewWithSeed(1).NilChance(0).MaxDepth(3)
	for field := range reflect.TypeFor[Terms]().Fields() {
		var terms Terms
		value := reflect.ValueOf(&terms).Elem().FieldByIndex(field.Index)
		if field.Type.Kind() == reflect.Pointer {
			value.Set(reflect.New(field.Type.Elem()))
		}
		for value.IsZero() {
			fill.Fill(value.Addr().Interface())
		}
		if same := terms; terms.equal(&Terms{}) || !terms.equal(&same) {
			t.Errorf("equal does not go by %s", field.Name)
		}
	}
}
