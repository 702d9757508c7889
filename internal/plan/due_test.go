package plan_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// progressing returns a step for a Widget that is recorded, and that its members are working on.
func progressing(t *testing.T, members, backlog int) (*hub, func(after time.Duration) *plan.Plan) {
	h := newHub(t, `{kind: Widget, metadata: {name: w, generation: 1}, spec: {size: 1}}`)
	for i := len(h.clusters); i < members; i++ {
		h.join(fmt.Sprint("m", i+1))
	}
	var memo plan.Memo
	step := func(after time.Duration) *plan.Plan {
		s := h.snapshot("Widget/w")
		s.Now, s.Memo, s.Backlog = s.Now.Add(after), memo, backlog
		p := plan.Step(s)
		if memo = p.Memo; p.Record != nil {
			h.records.Replace(nil, p.Record)
		}
		return p
	}
	step(0)
	h.answer("Widget/w", plan.Result{State: v1alpha1.CopyProgressing, Written: true})
	return h, step
}

func TestAPassingStateYieldsLongerInALargeFleet(t *testing.T) {
	for _, c := range []struct {
		members, backlog int
		want             time.Duration
	}{{3, 0, time.Second}, {3, 40, 11 * time.Second}, {3, 400, 31 * time.Second}, {500, 0, time.Second}, {500, 400, 61 * time.Second}} {
		_, step := progressing(t, c.members, c.backlog)
		if early, due := step(c.want-time.Second), step(c.want); early.Record != nil || due.Record == nil || early.RecheckAt.IsZero() {
			t.Errorf("%+v: written a second earlier: %v; written then: %v", c, early.Record != nil, due.Record != nil)
		}
	}
}

func TestAnEditIsDeliveredBeforeAStatusThatIsDue(t *testing.T) {
	h, step := progressing(t, 3, 0)
	h.put(`{kind: Widget, metadata: {name: w, generation: 2}, spec: {size: 2}}`)
	if p := step(time.Minute); p.Record != nil || !p.Decided || p.RecheckAt.IsZero() {
		t.Errorf("the edit waits for the record %+v", p.Record)
	}
	h.put(`{kind: Widget, metadata: {name: w, generation: 3}, spec: {size: 3}}`)
	if step(time.Minute+time.Millisecond).Record == nil {
		t.Error("edits in quick succession put the status off")
	}
}
