package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

func ref(text string) v1alpha1.ObjectRef {
	namespace, name, _ := strings.Cut(text, "/")
	return v1alpha1.ObjectRef{Namespace: namespace, Name: name}
}

func newQueue(t *testing.T) *queue.Fair {
	q := queue.New()
	t.Cleanup(func() { q.Run(t.Context(), queue.Limit{}, nil) })
	return q
}

func drain(q *queue.Fair) (order []string) {
	for q.Len() > 0 {
		r := q.Take()
		order = append(order, r.Namespace+"/"+r.Name)
	}
	return order
}

func TestOrder(t *testing.T) {
	q := newQueue(t)
	q.Add(ref("a/status"), queue.Background)
	q.Add(ref("a/raised"), queue.Background)
	for _, name := range []string{"a/1", "a/2", "a/3", "b/1", "a/1"} {
		q.Add(ref(name), queue.Bulk)
	}
	q.Add(ref("a/raised"), queue.Fresh)
	q.Add(ref("a/raised"), queue.Background)
	if got, want := drain(q), []string{"a/raised", "a/1", "b/1", "a/2", "a/3", "a/status"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestANewNamespaceGoesBeforeTheOneBeingServed(t *testing.T) {
	q := newQueue(t)
	q.Add(ref("a/1"), queue.Fresh)
	q.Add(ref("a/2"), queue.Fresh)
	first := q.Take()
	q.Add(ref("b/1"), queue.Fresh)
	if rest := drain(q); first != ref("a/1") || !slices.Equal(rest, []string{"b/1", "a/2"}) {
		t.Errorf("got %v, then %v", first, rest)
	}
}

func TestWorkersFollowTheirLimit(t *testing.T) {
	for _, limit := range []int{1, 3, 8} {
		synctest.Test(t, func(t *testing.T) {
			q, finish := queue.New(), make(chan struct{})
			defer close(finish)
			var busy atomic.Int32
			for i := range 100 {
				q.Add(ref(fmt.Sprint("a/", i)), queue.Bulk)
			}
			go q.Run(t.Context(), queue.Limit{Workers: limit}, func(context.Context, v1alpha1.ObjectRef) {
				busy.Add(1)
				<-finish
				busy.Add(-1)
			})
			for range 20 {
				finish <- struct{}{}
				if synctest.Wait(); int(busy.Load()) != limit {
					t.Fatalf("%d are busy, want %d", busy.Load(), limit)
				}
			}
		})
	}
}

func TestABurstStarvesNothing(t *testing.T) {
	q := newQueue(t)
	for i := range 5000 {
		q.Add(ref(fmt.Sprint("burst/", i)), queue.Fresh)
	}
	q.Add(ref("other/edit"), queue.Fresh)
	q.Add(ref("other/status"), queue.Background)
	order := drain(q)
	if edit, status := slices.Index(order, "other/edit"), slices.Index(order, "other/status"); len(order) != 5002 || edit > 1 || status > 16 {
		t.Errorf("of %d turns, the edit got number %d and the status %d", len(order), edit, status)
	}
}

func TestABurstIsServedInGroups(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		ctx, stop := context.WithCancel(t.Context())
		defer stop()
		q, began := queue.New(), time.Now()
		served := make(chan time.Duration, 101)
		go q.Run(ctx, queue.Limit{Workers: 1}, func(context.Context, v1alpha1.ObjectRef) { served <- time.Since(began) })

		q.Add(ref("burst/first"), queue.Burst)
		q.Add(ref("other/edit"), queue.Fresh)
		if waited := <-served; waited != 0 {
			t.Errorf("a single edit waited %v", waited)
		}
		for i := range 99 {
			q.Add(ref(fmt.Sprint("burst/", i)), queue.Burst)
			time.Sleep(10 * time.Millisecond)
		}
		groups := map[time.Duration]bool{}
		for range 100 {
			groups[<-served] = true
		}
		if len(groups) > 3 || time.Since(began) > 1500*time.Millisecond {
			t.Errorf("a burst of one second was served at %v", groups)
		}
	})
}

func TestInBurst(t *testing.T) {
	q := newQueue(t)
	for i := range 100 {
		q.Add(ref(fmt.Sprint("burst/", i)), queue.Fresh)
		q.Add(ref(fmt.Sprint("sweep/", i)), queue.Bulk)
	}
	q.Add(ref("other/edit"), queue.Fresh)
	if burst, sweep, other := q.InBurst("burst"), q.InBurst("sweep"), q.InBurst("other"); !burst || sweep || other {
		t.Errorf("in a burst: burst %v, sweep %v, other %v", burst, sweep, other)
	}
	if drain(q); q.InBurst("burst") {
		t.Error("the burst outlasted its objects")
	}
}
