package guard_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/guard"
)

var start = time.Unix(1e9, 0)

func removals(name string, count int) (batch []guard.Proposal) {
	for i := range count {
		batch = append(batch, guard.Proposal{Object: v1alpha1.ObjectRef{Kind: "ConfigMap", Name: fmt.Sprint(name, i)}, Remove: []string{"eu"}})
	}
	return batch
}

// judge proposes a batch at a time, and returns how many of it are held.
func judge(t *testing.T, g *guard.Guard, at time.Duration, batch []guard.Proposal) (held int) {
	t.Helper()
	for _, p := range batch {
		if decided, _ := g.Propose(p, start.Add(at)); decided {
			t.Fatalf("%s was decided before its batch was complete", p.Object)
		}
	}
	if judged := g.Judge(start.Add(at+time.Second), false); len(judged) != len(batch) {
		t.Fatalf("judged %d of %d", len(judged), len(batch))
	}
	for _, p := range batch {
		if _, hold := g.Propose(p, start.Add(at+time.Second)); hold != nil {
			held++
		}
	}
	return held
}

func TestReason(t *testing.T) {
	claim := guard.Proposal{Object: v1alpha1.ObjectRef{Kind: "PersistentVolumeClaim", Name: "data"}, Precious: true}
	removed := claim
	removed.Remove = []string{"eu"}
	for name, c := range map[string]struct {
		batch  []guard.Proposal
		recent int
		want   string
	}{
		"at the limit":       {removals("a", 50), 0, ""},
		"over the limit":     {removals("a", 51), 0, "51 copies"},
		"with recent ones":   {removals("a", 1), 50, "after 50"},
		"a claim":            {[]guard.Proposal{removed}, 0, "PersistentVolumeClaim/data"},
		"a claim that stays": {[]guard.Proposal{claim}, 50, ""},
		"a lost placement":   {[]guard.Proposal{{Add: []string{"us"}, Lost: "Placement/eu"}}, 0, "Placement/eu"},
	} {
		if got := guard.Reason(c.batch, c.recent, 50); (got == "") != (c.want == "") || !strings.Contains(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}

func TestBatchesAreHeldWholeAndAddUp(t *testing.T) {
	g := guard.New(50, nil)
	for _, step := range []struct {
		at          time.Duration
		count, held int
	}{
		{0, 200, 200},
		{2 * time.Second, 5, 5}, // the tail of the same change
		{time.Minute, 30, 0},    // what is held has removed nothing
		{2 * time.Minute, 30, 30},
		{3 * time.Minute, 20, 0},
		{7 * time.Minute, 30, 0}, // the first thirty have left the window
	} {
		if held := judge(t, g, step.at, removals(step.at.String(), step.count)); held != step.held {
			t.Errorf("at %s: held %d of %d, want %d", step.at, held, step.count, step.held)
		}
	}
}

func TestAHeldChangeHoldsNoOther(t *testing.T) {
	batch := removals("a", 5)
	for i, causes := range [][]string{{"shop"}, {"shop", "policy"}, {"policy", "blog"}, {"blog"}, {"wiki"}} {
		batch[i].Causes = causes
	}
	batch[0].Precious = true
	if held := judge(t, guard.New(50, nil), 0, batch); held != 4 {
		t.Errorf("held %d, want all but the one in wiki", held)
	}
}

func TestABatchWaitsForTheEditToSpread(t *testing.T) {
	g := guard.New(50, nil)
	g.Propose(removals("a", 1)[0], start)
	if judged := g.Judge(start.Add(30*time.Second), true); judged != nil {
		t.Errorf("judged %v while the engine was busy", judged)
	}
	if judged := g.Judge(start.Add(2*time.Minute), true); len(judged) != 1 {
		t.Error("an engine that is always busy gets no verdict")
	}
}

func TestTheRestOfAHoldIsHeldAfterACrash(t *testing.T) {
	g := guard.New(50, &v1alpha1.Hold{ID: "earlier"})
	if held := judge(t, g, 0, removals("a", 10)); held != 10 {
		t.Errorf("held %d of 10", held)
	}
	if held := judge(t, g, time.Minute, removals("b", 10)); held != 0 {
		t.Errorf("held %d of a later change", held)
	}
}
