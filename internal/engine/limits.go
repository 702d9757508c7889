package engine

import (
	"runtime"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/engine/syncer"
)

// More work in progress than the cores can serve would only move a burst from the queues, which are fair,
// to Go's scheduler, where every step of a user's request to the hub would wait behind it.
const (
	// slotsPerCore is how many copies are being worked on in all members together, apart from those that are slow.
	slotsPerCore = 125
	// workersPerSlot bounds the slow ones too, though each member has at least one worker.
	workersPerSlot = 4
)

// hubLimit bounds the objects that are being planned, and so the writes in flight to the hub.
var hubLimit = queue.Limit{Workers: func() int { return max(2*runtime.GOMAXPROCS(0), 4) }}

// memberLimit bounds the copies that are being worked on in one member.
func (e *Engine) memberLimit() queue.Limit {
	return queue.Limit{Slots: e.slots, Workers: func() int {
		return min(max(workersPerSlot*cap(e.slots)/max(int(e.memberCount.Load()), 1), 1), syncer.MaxWorkers)
	}}
}
