package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// freshness keeps an object from being placed or removed by policies older than itself.
//
// Each kind has its own watch, so an object can be seen before the policy, Namespace or Cluster that was stored
// ahead of it. One list of each vouches for all objects stored before it, so a burst pays for few of them.
type freshness struct {
	mu     sync.Mutex
	inputs []*input
	needed uint64
	// waiting are the objects that wait for needed, or for a broken watch.
	waiting sets.Set[objectRef]
}

// input is a collection that decisions rest on.
type input struct {
	cache interface {
		Err() error
		Reflects(list []*kube.Object, resourceVersion string) bool
	}
	query kube.Query
	wake  func()
	// fresh is the hub revision up to which the cache is known to be complete. The freshness lock guards it.
	fresh uint64

	// list is one that the cache has yet to catch up with. It is given up at expiry.
	list    []*kube.Object
	version string
	expiry  time.Time
}

// listLife keeps one list that a cache never comes to agree with from stopping all decisions.
const listLife = 2 * time.Second

func inputOf[T any](cache *kube.Cache[T]) *input {
	in := &input{cache: cache, query: cache.Query}
	in.query.MetadataOnly = true
	return in
}

func addInput[T any](e *Engine, cache *kube.Cache[T]) {
	in := inputOf(cache)
	in.wake = e.Runner.Loop(e.ctx, "freshness "+in.query.Resource.Resource, func(ctx context.Context) time.Duration { return e.catchUp(ctx, in) })
	e.freshness.mu.Lock()
	defer e.freshness.mu.Unlock()
	e.freshness.inputs = append(e.freshness.inputs, in)
}

func (f *freshness) revision() uint64 {
	return slices.MinFunc(f.inputs, func(a, b *input) int { return cmp.Compare(a.fresh, b.fresh) }).fresh
}

// inputsFollowed reports whether the watches of all that decisions rest on are open.
func (e *Engine) inputsFollowed() bool {
	return errors.Join(e.fleet.Err(), e.records.Err(), e.clusterRecords.Err()) == nil &&
		!slices.ContainsFunc(e.freshness.inputs, func(in *input) bool { return in.cache.Err() != nil })
}

// admit returns the hub revision that the inputs have caught up with, or has the object wait until they are followed.
func (e *Engine) admit(ref objectRef) (fresh uint64, ok bool) {
	f := &e.freshness
	f.mu.Lock()
	defer f.mu.Unlock()
	if e.running() == nil || !e.inputsFollowed() {
		f.wait(ref)
		return 0, false
	}
	return f.revision(), true
}

func (f *freshness) wait(ref objectRef) {
	if f.waiting == nil {
		f.waiting = sets.New[objectRef]()
	}
	f.waiting.Insert(ref)
}

// awaitFreshness has an object queued once the inputs have caught up with a hub revision.
func (e *Engine) awaitFreshness(ref objectRef, revision uint64) {
	f := &e.freshness
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.revision() >= revision {
		e.requeue(ref)
		return
	}
	f.wait(ref)
	f.needed = max(f.needed, revision)
	for _, in := range f.inputs {
		in.wake()
	}
}

// resume queues the objects that wait.
func (e *Engine) resume() {
	f := &e.freshness
	f.mu.Lock()
	waiting := f.waiting
	f.waiting = nil
	f.mu.Unlock()
	e.requeue(waiting.UnsortedList()...)
}

// catchUp lists an input if it is needed, and waits for its cache to show as much.
func (e *Engine) catchUp(ctx context.Context, in *input) time.Duration {
	f := &e.freshness
	f.mu.Lock()
	idle := in.fresh >= f.needed
	f.mu.Unlock()
	if idle {
		return 0
	}
	if !e.Runner.Now().Before(in.expiry) {
		var err error
		in.list, in.version, err = e.Hub.List(ctx, in.query)
		if e.problem("reading "+in.query.Resource.Resource, err); err != nil {
			return time.Second
		}
		in.expiry = e.Runner.Now().Add(listLife)
	}
	if !in.cache.Reflects(in.list, in.version) {
		return 5 * time.Millisecond
	}
	f.mu.Lock()
	before := f.revision()
	in.fresh, in.list, in.expiry = kube.Revision(in.version), nil, time.Time{}
	advanced := f.revision() != before
	f.mu.Unlock()
	if advanced {
		e.resume()
	}
	// More may have come to be needed in the meantime.
	return time.Millisecond
}
