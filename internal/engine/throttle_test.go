package engine

import (
	"errors"
	"maps"
	"net/http"
	"testing"
	"testing/synctest"
	"time"
)

// slowMember says when each request reaches it, and fails that after a delay.
type slowMember struct {
	delay   time.Duration
	reached chan time.Time
}

func (m slowMember) RoundTrip(*http.Request) (*http.Response, error) {
	m.reached <- time.Now()
	time.Sleep(m.delay)
	return nil, errors.New("no answer")
}

func TestRequestsWaitForASlotAndNotForASlowMember(t *testing.T) {
	for delay, turn := range map[time.Duration]time.Duration{time.Millisecond: time.Millisecond, time.Minute: slotTime} {
		synctest.Test(t, func(t *testing.T) {
			slots, member, began := make(chan struct{}, 2), slowMember{delay, make(chan time.Time)}, time.Now()
			for range 5 {
				go func() { _, _ = throttle{slots, member}.RoundTrip(nil) }() //nolint:bodyclose // there is none
			}
			got := map[time.Duration]int{}
			for range 5 {
				got[(<-member.reached).Sub(began)]++
			}
			time.Sleep(2 * delay)
			if want := (map[time.Duration]int{0: 2, turn: 2, 2 * turn: 1}); !maps.Equal(got, want) || len(slots) > 0 {
				t.Errorf("with answers after %v, requests began at %v and %d slots stay taken", delay, got, len(slots))
			}
		})
	}
}
