package queue_test

import (
	"context"
	"maps"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

func one() int { return 1 }

func TestQueuesWaitForASlotAndNotForASlowQueue(t *testing.T) {
	for delay, turn := range map[time.Duration]time.Duration{time.Millisecond: time.Millisecond, time.Minute: 500 * time.Millisecond} {
		synctest.Test(t, func(t *testing.T) {
			slots, began, reached := make(queue.Slots, 2), time.Now(), make(chan time.Duration)
			for range 5 {
				q := queue.New()
				q.Add(ref("a/1"), queue.Fresh)
				go q.Run(t.Context(), queue.Limit{Workers: one, Slots: slots}, func(context.Context, v1alpha1.ObjectRef) {
					reached <- time.Since(began)
					time.Sleep(delay)
				})
			}
			got := map[time.Duration]int{}
			for range 5 {
				got[<-reached]++
			}
			time.Sleep(2 * delay)
			if want := (map[time.Duration]int{0: 2, turn: 2, 2 * turn: 1}); !maps.Equal(got, want) || len(slots) > 0 {
				t.Errorf("with work that takes %v, it began at %v and %d slots stay taken", delay, got, len(slots))
			}
		})
	}
}

func TestAnUrgentObjectGetsAheadWhileAQueueWaitsForASlot(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slots, q, served := make(queue.Slots, 1), queue.New(), make(chan string)
		slots <- struct{}{}
		q.Add(ref("bulk/1"), queue.Bulk)
		go q.Run(t.Context(), queue.Limit{Workers: one, Slots: slots}, func(_ context.Context, r v1alpha1.ObjectRef) { served <- r.Namespace })
		synctest.Wait()
		q.Add(ref("fresh/1"), queue.Fresh)
		<-slots
		if order := []string{<-served, <-served}; !slices.Equal(order, []string{"fresh", "bulk"}) {
			t.Errorf("the order is %v", order)
		}
	})
}
