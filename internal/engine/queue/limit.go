package queue

import (
	"sync"
	"time"
)

// Limit bounds the objects that are being worked on.
type Limit struct {
	// Workers says how many one queue may have at that moment.
	Workers func() int
	// Slots, unless it is nil, is shared with other queues. Each object takes one.
	Slots Slots
}

// Slots has room for so many objects at a time.
type Slots chan struct{}

// slotTime is how long an object keeps its slot at most, so that a slow member delays no other.
const slotTime = 500 * time.Millisecond

// take waits for a slot. Queues get theirs in the order in which they have asked.
func (s Slots) take() (release func()) {
	if s == nil {
		return func() {}
	}
	s <- struct{}{}
	free := sync.OnceFunc(func() { <-s })
	timer := time.AfterFunc(slotTime, free)
	return func() {
		timer.Stop()
		free()
	}
}
