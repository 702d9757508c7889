package hub

import (
	"reflect"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
)

func TestRecordsShareOnlyEqualEntriesAndOnlyInAWatch(t *testing.T) {
	const waiting, other = `{"cluster": "eu", "state": "Pending", "message": "waiting"}`, `{"cluster": "eu", "state": "Pending", "message": "other"}`
	for name, c := range map[string]struct {
		second string
		into   runtime.Object
		shared bool
	}{
		"equal":                     {waiting, nil, true},
		"different but for its key": {other, nil, false},
		"decoded for a request":     {waiting, &unstructured.Unstructured{}, false},
	} {
		codec := &sharingCodec{Codec: unstructured.UnstructuredJSONScheme, entries: map[entryKey]map[string]any{}}
		decode := func(entry string, into runtime.Object) any {
			text := []byte(`{"apiVersion": "flotilla.dev/v1alpha1", "kind": "Distribution", "status": {"copies": [` + entry + `]}}`)
			got, _, err := codec.Decode(text, nil, into)
			if want, _ := runtime.Decode(codec.Codec, text); err != nil || !reflect.DeepEqual(got, want) {
				t.Fatalf("%s: got %v and %v, want %v", name, got, err, want)
			}
			copies, _, _ := unstructured.NestedFieldNoCopy(got.(*unstructured.Unstructured).Object, "status", "copies")
			return reflect.ValueOf(copies.([]any)[0]).UnsafePointer()
		}
		if shared := decode(waiting, nil) == decode(c.second, c.into); shared != c.shared {
			t.Errorf("%s: shared is %t", name, shared)
		}
	}
}
