package hub

import (
	"context"
	"os"
	"runtime/debug"
	"runtime/metrics"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/flotilla-k8s/flotilla/internal/engine"
)

// The heap may grow by headroom between collections, but by no less and no more than these percentages. Go's own is 100.
const (
	headroom                = 128 << 20
	leastGrowth, mostGrowth = 35, 80
)

// A large fleet's members are served all at once, so it makes garbage much faster. Its heap may grow by so much for each member beyond smallFleet.
const (
	smallFleet     = 100
	memberHeadroom = 1500 << 10
)

// growth returns GOGC for a heap of that size.
func growth(live int64, members int) int {
	percent := func(bytes int64) int { return int(100 * bytes / (live + 1)) }
	return max(min(percent(headroom), mostGrowth), leastGrowth, percent(memberHeadroom*int64(members-smallFleet)))
}

// limitHeadroom trades processor time for memory, the more so the larger the heap, unless the user has set GOGC.
func limitHeadroom(ctx context.Context) {
	if os.Getenv("GOGC") != "" {
		return
	}
	live, percent := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, 0
	wait.UntilWithContext(ctx, func(context.Context) {
		metrics.Read(live)
		if next := growth(int64(live[0].Value.Uint64()), engine.Members()); next != percent {
			percent = next
			debug.SetGCPercent(percent)
		}
	}, 2*time.Second)
}
