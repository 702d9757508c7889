package queue

import (
	"sync"
	"sync/atomic"
	"time"
)

// Limit bounds the objects that are being worked on.
type Limit struct {
	// Workers is the most that one queue may have, apart from one of a small change.
	Workers int
	// Slots, unless it is nil, is shared with other queues.
	Slots *Slots
}

// turnTime is how long a queue keeps its slots at most, so that a slow member delays no other.
const turnTime = 250 * time.Millisecond

// The more queues share Slots, the fewer workers each has, so that all have had their turn within turnsPerRound.
// Each keeps leastWorkers, since a write costs a server less when several arrive together.
const (
	turnsPerRound = 5
	leastWorkers  = 8
)

// Slots has room for so many objects at a time. Queues that need more than that take turns, in the order in which they have asked.
// A few queues are then served at full speed, which costs less for each object than all of them slowly: the state of
// their connections stays in the processor's caches, and their answers and events share packets.
type Slots struct {
	size int
	// queues counts those that are running.
	queues atomic.Int64

	mu sync.Mutex
	// free is negative while the last queue to be let in has more than was left.
	free int
	line []*turn
}

// NewSlots returns room for n objects.
func NewSlots(n int) *Slots { return &Slots{size: n, free: n} }

// workers returns how many a running queue may have now.
func (l Limit) workers() int {
	if l.Slots == nil {
		return l.Workers
	}
	return min(l.Workers, max(turnsPerRound*l.Slots.size/int(l.Slots.queues.Load()), leastWorkers))
}

// turn is one queue's use of Slots.
type turn struct {
	slots *Slots
	// needs says how many slots the queue could fill, and wake tells it that it has them.
	needs func() int
	wake  func()

	// The lock of slots guards the rest.
	inLine bool
	held   int
	timer  *time.Timer
}

// ask reports whether it is the queue's turn, and otherwise has it wait in line.
func (t *turn) ask() bool {
	s := t.slots
	if s == nil {
		return true
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.held == 0 && !t.inLine {
		t.inLine, s.line = true, append(s.line, t)
		s.admit()
	}
	return t.held > 0
}

// end gives the slots back. Work in progress goes on without them.
func (t *turn) end() {
	s := t.slots
	if s == nil {
		return
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if t.held > 0 {
		t.timer.Stop()
		s.free, t.held = s.free+t.held, 0
		s.admit()
	}
}

func (s *Slots) admit() {
	for s.free > 0 && len(s.line) > 0 {
		t := s.line[0]
		s.line, t.inLine = s.line[1:], false
		if t.held = t.needs(); t.held > 0 {
			s.free, t.timer = s.free-t.held, time.AfterFunc(turnTime, t.end)
			t.wake()
		}
	}
}
