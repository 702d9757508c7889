package plan

import (
	"testing"
	"time"
)

func TestAChangeLongAfterAStartGetsItsPause(t *testing.T) {
	start := time.Unix(1e9, 0)
	var p pace
	p.restart(start)
	p.unchanged(false)
	p.restart(start.Add(time.Hour))
	if wait := p.due(start.Add(time.Hour), false, 0); wait != firstPause {
		t.Errorf("its status waits %s", wait)
	}
}

func TestStatusWritesThinOut(t *testing.T) {
	start := time.Unix(1e9, 0)
	var p pace
	p.restart(start)
	writes := 0
	for now := start; now.Sub(start) < time.Minute; now = now.Add(10 * time.Millisecond) {
		if p.due(now, false, 0) <= 0 {
			p.written(now, false)
			writes++
		}
	}
	if writes < 2 || writes > 8 {
		t.Errorf("a minute of churn cost %d writes", writes)
	}
	if wait := p.due(start.Add(time.Minute), true, time.Hour); wait > 0 {
		t.Errorf("a final state has to wait %s", wait)
	}
}
