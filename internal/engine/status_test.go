package engine

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

func TestStatusStaysSmallWhenAHundredMembersFail(t *testing.T) {
	spec := v1alpha1.DistributionSpec{Clusters: make([]v1alpha1.Assignment, 100)}
	var targets []target
	for i := range spec.Clusters {
		spec.Clusters[i].Name = fmt.Sprintf("%060d", i)
		targets = append(targets, target{member: spec.Clusters[i].Name, assignment: &spec.Clusters[i], want: &delivery.Want{},
			report: delivery.Report{State: v1alpha1.CopyFailed, Message: "denied: " + strings.Repeat("é", 100_000)}})
	}
	status := (&turn{planner: plan.Planner{World: &plan.World{}}}).status(&spec, targets, "")
	text, _ := json.Marshal(status)
	if len(text) > 64<<10 || len(status.Copies) != 100 || !strings.HasPrefix(status.Copies[99].Message, "denied") {
		t.Errorf("%d copies in %d bytes: %.300s", len(status.Copies), len(text), text)
	}
}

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
	if wait := p.due(start.Add(time.Minute), true, 1000); wait > 0 {
		t.Errorf("a final state has to wait %s", wait)
	}
}
