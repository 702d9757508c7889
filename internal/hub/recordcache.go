package hub

import (
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apiserver/pkg/registry/generic"
	"k8s.io/apiserver/pkg/storage"
	"k8s.io/apiserver/pkg/storage/storagebackend"
	"k8s.io/apiserver/pkg/storage/storagebackend/factory"
	"k8s.io/client-go/tools/cache"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// leanRecords has the records in upstream's watch cache share their entries for each member.
// Each entry is a map of some 400 bytes, in every version of every record, and most are alike.
type leanRecords struct{ generic.RESTOptionsGetter }

func (g leanRecords) GetRESTOptions(resource schema.GroupResource, example runtime.Object) (generic.RESTOptions, error) {
	options, err := g.RESTOptionsGetter.GetRESTOptions(resource, example)
	if err != nil || resource != kube.Distributions.GroupResource() && resource != kube.ClusterDistributions.GroupResource() {
		return options, err
	}
	// Only the decorator sees the final codec. The one in the options is wrapped in a conversion, which copies.
	decorate := options.Decorator
	options.Decorator = func(config *storagebackend.ConfigForResource, prefix string, key func(runtime.Object) (string, error),
		newObject, newList func() runtime.Object, attrs storage.AttrFunc, triggers storage.IndexerFuncs, indexers *cache.Indexers,
	) (storage.Interface, factory.DestroyFunc, error) {
		own := *config
		own.Codec = &sharingCodec{Codec: config.Codec, entries: map[entryKey]map[string]any{}}
		return decorate(&own, prefix, key, newObject, newList, attrs, triggers, indexers)
	}
	return options, nil
}

// maxSharedEntries bounds what members that have left, and states that have passed, leave behind.
const maxSharedEntries = 20_000

type sharingCodec struct {
	runtime.Codec
	mu      sync.Mutex
	entries map[entryKey]map[string]any
}

// entryKey tells most entries apart.
type entryKey struct {
	member, state string
	replicas      int64
}

func (c *sharingCodec) Decode(data []byte, defaults *schema.GroupVersionKind, into runtime.Object) (runtime.Object, *schema.GroupVersionKind, error) {
	object, kind, err := c.Codec.Decode(data, defaults, into)
	// Only a watch decodes into nothing, and upstream never changes what that yields.
	if r, ok := object.(*unstructured.Unstructured); ok && into == nil && err == nil {
		c.share(r.Object, "name", "spec", "clusters")
		c.share(r.Object, "cluster", "status", "copies")
	}
	return object, kind, err
}

func (c *sharingCodec) share(record map[string]any, memberField string, path ...string) {
	field, _, _ := unstructured.NestedFieldNoCopy(record, path...)
	list, _ := field.([]any)
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.entries) > maxSharedEntries {
		clear(c.entries)
	}
	for i, item := range list {
		entry, _ := item.(map[string]any)
		var key entryKey
		key.member, _ = entry[memberField].(string)
		key.state, _ = entry["state"].(string)
		key.replicas, _ = entry["replicas"].(int64)
		if known := c.entries[key]; known != nil && reflect.DeepEqual(known, entry) {
			list[i] = known
		} else {
			c.entries[key] = entry
		}
	}
}
