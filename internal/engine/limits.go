package engine

import (
	"runtime"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
)

// More work in progress than the cores can serve would only move a burst from the queues, which are fair,
// to Go's scheduler, where every step of a user's request to the hub would wait behind it.
var (
	// hubLimit bounds the objects that are being planned, and so the writes in flight to the hub.
	hubLimit = queue.Limit{Workers: min(max(2*runtime.GOMAXPROCS(0), 4), 32)}
	// memberSlots bounds the copies that are being worked on in all members together, apart from those that are slow.
	memberSlots = 64 * runtime.GOMAXPROCS(0)
)
