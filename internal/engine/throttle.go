package engine

import (
	"net/http"
	"sync"
	"time"
)

// So many requests to members are begun at a time, for each core. One that takes longer than slotTime makes way for
// the next, so a slow member delays no other.
const (
	slotsPerCore = 125
	slotTime     = 500 * time.Millisecond
)

// throttle has requests to members wait their turn. Otherwise a burst to a large fleet waits in Go's scheduler,
// where every step of a user's request to the hub would wait behind it too.
type throttle struct {
	slots chan struct{}
	next  http.RoundTripper
}

// throttled returns a client that shares slots with others.
func throttled(client http.Client, slots chan struct{}) *http.Client {
	client.Transport = throttle{slots, client.Transport}
	return &client
}

func (t throttle) RoundTrip(request *http.Request) (*http.Response, error) {
	// The wait is bounded, so a request that has been cancelled is left to the next transport.
	t.slots <- struct{}{}
	release := sync.OnceFunc(func() { <-t.slots })
	defer release()
	defer time.AfterFunc(slotTime, release).Stop()
	return t.next.RoundTrip(request)
}
