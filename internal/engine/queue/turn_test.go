package queue_test

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

const ms = time.Millisecond

// fleet runs queues that share slots, and notes when each object's work begins.
type fleet struct {
	slots   *queue.Slots
	workers int
	start   time.Time
	mu      sync.Mutex
	began   map[string][]time.Duration // by queue and namespace
}

func newFleet(slots int) *fleet {
	return &fleet{slots: queue.NewSlots(slots), workers: 4, start: time.Now(), began: map[string][]time.Duration{}}
}

func (f *fleet) run(ctx context.Context, name string, backlog int, takes time.Duration) *queue.Fair {
	q := queue.New()
	add(q, "burst", backlog, queue.Bulk)
	f.serve(ctx, name, q, takes)
	return q
}

func (f *fleet) serve(ctx context.Context, name string, q *queue.Fair, takes time.Duration) {
	go q.Run(ctx, queue.Limit{Workers: f.workers, Slots: f.slots}, func(ctx context.Context, r v1alpha1.ObjectRef) {
		f.mu.Lock()
		f.began[name+" "+r.Namespace] = append(f.began[name+" "+r.Namespace], time.Since(f.start))
		f.mu.Unlock()
		select {
		case <-time.After(takes):
		case <-ctx.Done():
		}
	})
	synctest.Wait()
}

func add(q *queue.Fair, namespace string, count int, priority queue.Priority) {
	for i := range count {
		q.Add(ref(fmt.Sprint(namespace, "/", i)), priority)
	}
}

// after returns the times of one queue and namespace, once that much has passed.
func (f *fleet) after(wait time.Duration, of string) []time.Duration {
	time.Sleep(wait)
	synctest.Wait()
	f.mu.Lock()
	defer f.mu.Unlock()
	return slices.Clone(f.began[of])
}

func TestQueuesWaitForTheirTurnAndNotForASlowQueue(t *testing.T) {
	for _, c := range []struct {
		name        string
		takes, turn time.Duration
	}{{"a queue that is done", ms, 2 * ms}, {"a slow queue", time.Minute, 250 * ms}} {
		synctest.Test(t, func(t *testing.T) {
			f := newFleet(8)
			for i := range 5 {
				f.run(t.Context(), fmt.Sprint(i), 8, c.takes)
			}
			for i, turns := range []time.Duration{0, 0, 1, 1, 2} {
				if first := f.after(time.Second, fmt.Sprint(i, " burst"))[0]; first != turns*c.turn {
					t.Errorf("after %s, queue %d began at %v", c.name, i, first)
				}
			}
		})
	}
}

func TestABusyQueueGoesToTheBackOfTheLine(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(4)
		for _, name := range []string{"a", "b", "c"} {
			f.run(t.Context(), name, 100, 90*ms)
		}
		got := map[int64]int{}
		for _, at := range f.after(1200*ms, "b burst") {
			got[at.Milliseconds()]++
		}
		if want := (map[int64]int{250: 4, 340: 4, 430: 4, 1000: 4, 1090: 4, 1180: 4}); !maps.Equal(got, want) {
			t.Errorf("got %v, want %v", got, want)
		}
	})
}

func TestAQueueTakesOnlyTheSlotsThatItCanFill(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(4)
		for i, want := range []time.Duration{0, 0, 0, 0, 100 * ms} {
			add(f.run(t.Context(), fmt.Sprint(i), 0, 100*ms), "sweep", 1, queue.Bulk)
			if got := f.after(want, fmt.Sprint(i, " sweep")); !slices.Equal(got, []time.Duration{want}) {
				t.Errorf("queue %d began at %v", i, got)
			}
		}
	})
}

func TestASlowQueueTakesNoSlotsForWorkersThatAreStillBusy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(4)
		slow := f.run(t.Context(), "slow", 1, 5*time.Second)
		time.Sleep(time.Second)
		add(slow, "more", 100, queue.Bulk)
		time.Sleep(4*time.Second + ms)
		f.run(t.Context(), "quick", 1, ms)
		if got := f.after(time.Second, "quick burst"); !slices.Equal(got, []time.Duration{5001 * ms}) {
			t.Errorf("it began at %v", got)
		}
	})
}

func TestTheMoreQueuesTheFewerWorkersEach(t *testing.T) {
	for _, c := range []struct {
		queues, left, workers int
		last                  time.Duration
	}{{1, 0, 64, 0}, {10, 0, 64, time.Second}, {40, 0, 16, time.Second}, {40, 30, 64, time.Second}, {160, 0, 8, 2250 * ms}} {
		synctest.Test(t, func(t *testing.T) {
			f, queues := newFleet(128), make([]*queue.Fair, c.queues)
			f.workers = 64
			leaving, leave := context.WithCancel(t.Context())
			for i := range queues {
				ctx := t.Context()
				if i < c.left {
					ctx = leaving
				}
				queues[i] = f.run(ctx, fmt.Sprint(i), 0, time.Minute)
			}
			leave()
			synctest.Wait()
			// Slow work that has begun keeps its workers, so each queue shows how many it has.
			for _, q := range queues[c.left:] {
				add(q, "burst", 100, queue.Bulk)
				synctest.Wait()
			}
			for i := c.left; i < c.queues; i++ {
				if began := f.after(200*ms, fmt.Sprint(i, " burst")); len(began) != c.workers || slices.Max(began) > c.last {
					t.Errorf("%+v: queue %d began %d objects, at %v", c, i, len(began), slices.Compact(began))
				}
			}
		})
	}
}

func TestOnlyASmallChangeGoesOutOfTurn(t *testing.T) {
	for _, c := range []struct {
		count    int
		priority queue.Priority
		want     []time.Duration
	}{
		{1, queue.Fresh, []time.Duration{0}},
		{20, queue.Fresh, []time.Duration{0, 10 * ms, 20 * ms, 30 * ms}},
		{1, queue.Burst, nil},
		{1, queue.Bulk, nil},
	} {
		synctest.Test(t, func(t *testing.T) {
			f, q := newFleet(4), queue.New()
			for _, name := range []string{"a", "b", "c", "d"} {
				f.run(t.Context(), name, 100, time.Minute)
			}
			add(q, "burst", 100, queue.Bulk)
			add(q, "other", c.count, c.priority)
			f.serve(t.Context(), "e", q, 10*ms)
			if got := f.after(900*ms, "e other"); !slices.Equal(got, c.want) || f.after(0, "e burst") != nil {
				t.Errorf("%d objects of priority %d began at %v", c.count, c.priority, got)
			}
		})
	}
}

func TestASmallChangeWaitsForNoWorkerAndNoOtherNamespace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(100)
		q := f.run(t.Context(), "a", 100, time.Minute)
		for i := range 20 {
			add(q, fmt.Sprint("busy", i), 50, queue.Burst)
		}
		time.Sleep(time.Second)
		add(q, "other", 1, queue.Fresh)
		if other := f.after(time.Second, "a other"); !slices.Equal(other, []time.Duration{time.Second}) || len(f.began) != 2 {
			t.Errorf("work began at %v", f.began)
		}
	})
}

func TestASmallChangeCostsAQueueNotItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := newFleet(4)
		f.run(t.Context(), "a", 100, time.Second)
		q := f.run(t.Context(), "b", 100, 10*ms)
		f.run(t.Context(), "c", 100, 10*ms)
		add(q, "other", 1, queue.Fresh)
		if other, burst := f.after(time.Second, "b other"), f.after(0, "b burst"); other[0] != 0 || burst[0] != 250*ms {
			t.Errorf("the small change began at %v, and the burst at %v", other, burst[0])
		}
	})
}

func TestEveryObjectIsServedWhateverEndsMeanwhile(t *testing.T) {
	for seed := range uint64(50) {
		synctest.Test(t, func(t *testing.T) {
			draw := rand.New(rand.NewPCG(seed, 0))
			f, queues, want := newFleet(1+draw.IntN(8)), make([]*queue.Fair, 6), map[string]int{}
			leaving, leave := context.WithTimeout(t.Context(), time.Duration(draw.IntN(2000))*ms)
			defer leave()
			for i := range queues {
				f.run(leaving, "leaving", 50, 100*ms)
				queues[i] = f.run(t.Context(), fmt.Sprint(i), 0, time.Duration(1+draw.IntN(400))*ms)
			}
			for round := range 40 {
				i, count := draw.IntN(len(queues)), 1+draw.IntN(10)
				add(queues[i], fmt.Sprint(round), count, queue.Priority(draw.IntN(4)))
				want[fmt.Sprint(i, " ", round)] = count
				time.Sleep(time.Duration(draw.IntN(300)) * ms)
			}
			time.Sleep(time.Hour)
			for of, count := range want {
				if got := f.after(0, of); len(got) != count {
					t.Errorf("seed %d: %d of %d objects of %s were served", seed, len(got), count, of)
				}
			}
		})
	}
}
