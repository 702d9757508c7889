package queue_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/queue"
)

func ref(text string) v1alpha1.ObjectRef {
	namespace, name, _ := strings.Cut(text, "/")
	return v1alpha1.ObjectRef{Namespace: namespace, Name: name}
}

func drain(t *testing.T, q *queue.Queue) (order []string) {
	ctx, stop := context.WithCancel(t.Context())
	q.Run(ctx, 1, func(_ context.Context, r v1alpha1.ObjectRef) {
		if order = append(order, r.Namespace+"/"+r.Name); q.Len() == 0 {
			stop()
		}
	})
	stop()
	return order
}

func TestOrder(t *testing.T) {
	q := queue.New()
	q.Add(ref("a/status"), queue.Background)
	q.Add(ref("a/raised"), queue.Background)
	for _, name := range []string{"a/1", "a/2", "a/3", "b/1", "a/1"} {
		q.Add(ref(name), queue.Bulk)
	}
	q.Add(ref("a/raised"), queue.Fresh)
	q.Add(ref("a/raised"), queue.Background)
	if got, want := drain(t, q), []string{"a/raised", "a/1", "b/1", "a/2", "a/3", "a/status"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestABurstStarvesNothing(t *testing.T) {
	q := queue.New()
	for i := range 5000 {
		q.Add(ref(fmt.Sprint("burst/", i)), queue.Fresh)
	}
	q.Add(ref("other/edit"), queue.Fresh)
	q.Add(ref("other/status"), queue.Background)
	order := drain(t, q)
	if edit, status := slices.Index(order, "other/edit"), slices.Index(order, "other/status"); len(order) != 5002 || edit > 1 || status > 16 {
		t.Errorf("of %d turns, the edit got number %d and the status %d", len(order), edit, status)
	}
}
