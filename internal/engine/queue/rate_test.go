package queue_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

func TestRate(t *testing.T) {
	for _, c := range []struct {
		name                       string
		edits, objects, namespaces int
		apart, since               time.Duration
		want                       bool
	}{
		{"a chart", 31, 31, 1, ms, 0, false},
		{"a burst", 32, 32, 1, ms, 0, true},
		{"a long burst", 1000, 1000, 1, 10 * ms, 400 * ms, true},
		{"a burst that is over", 1000, 1000, 1, 10 * ms, time.Second, false},
		{"a steady stream", 1000, 1000, 1, 40 * ms, 0, false},
		{"a few objects, over and over", 1000, 20, 1, ms, 0, false},
		{"a few objects in each namespace", 200, 200, 10, ms, 0, false},
	} {
		var rate queue.Rate
		now := time.Now()
		for i := range c.edits {
			now = now.Add(c.apart)
			rate.Note(ref(fmt.Sprint(i%c.namespaces, "/", i%c.objects)), now)
		}
		now = now.Add(c.since)
		if got, other := rate.InBurst("0", now), rate.InBurst("other", now); got != c.want || other {
			t.Errorf("%s: in a burst is %v, and %v in another namespace", c.name, got, other)
		}
	}
}
