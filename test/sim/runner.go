package sim

import (
	"context"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

var _ queue.Runner = (*scheduler)(nil)

// Loop implements queue.Runner.
func (s *scheduler) Loop(ctx context.Context, name string, call func(context.Context) time.Duration) (wake func()) {
	var t *task
	t = s.newTask(ctx, "loop "+name, func() {
		if delay := call(ctx); delay > 0 {
			s.after(t, delay)
		}
	})
	s.after(t, 0)
	return func() { s.after(t, 0) }
}

// Queue implements queue.Runner. Priorities are ignored, since no decision may depend on them.
func (s *scheduler) Queue(ctx context.Context, name string, _ queue.Limit, work func(context.Context, v1alpha1.ObjectRef)) queue.Queue {
	return &workQueue{scheduler: s, ctx: ctx, name: name, work: work, items: map[v1alpha1.ObjectRef]*item{}}
}

type workQueue struct {
	scheduler *scheduler
	ctx       context.Context
	name      string
	work      func(context.Context, v1alpha1.ObjectRef)
	items     map[v1alpha1.ObjectRef]*item
	waiting   int
}

// item has two tasks, because working on an object does not cancel its timer.
type item struct{ work, timer *task }

func (q *workQueue) item(ref v1alpha1.ObjectRef) *item {
	if q.items[ref] == nil {
		name := q.name + " " + ref.String()
		q.items[ref] = &item{
			work: q.scheduler.newTask(q.ctx, "queue "+name, func() {
				q.waiting--
				q.work(q.ctx, ref)
			}),
			timer: q.scheduler.newTask(q.ctx, "timer "+name, func() { q.Add(ref, queue.Background) }),
		}
	}
	return q.items[ref]
}

func (q *workQueue) Add(ref v1alpha1.ObjectRef, _ queue.Priority) {
	if work := q.item(ref).work; work.index < 0 {
		q.waiting++
		q.scheduler.after(work, 0)
	}
}

func (q *workQueue) AddAfter(ref v1alpha1.ObjectRef, delay time.Duration) {
	q.scheduler.after(q.item(ref).timer, max(delay, 0))
}

func (q *workQueue) Len() int { return q.waiting }

// InBurst takes a few objects for many, so that small runs have bursts too.
func (q *workQueue) InBurst(string) bool { return q.waiting > 2 }
