package kinds

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/flotilla-k8s/flotilla/internal/brief"
)

// Member is one chosen member's part in a roll-up.
type Member struct {
	Name string
	// Current says that the member holds the hub's current spec.
	Current bool
	// Problem says why it cannot: it is unreachable, has a conflict, or refused the copy.
	Problem string
	// Failed says that the Problem will not pass by itself.
	Failed bool
	// Seen is nil if no copy is seen. For a finished run whose copy is gone, only Health and Run are set.
	Seen *Observation
}

// Fleet is the input of a roll-up.
type Fleet struct {
	Members []Member
	// Divided says that the members share the replicas, instead of each running them all.
	Divided bool
	// Failure says why a staged rollout failed. The hub object then reads as failed, whatever members say.
	Failure string
	Now     time.Time
}

// Rollup returns the hub object's whole new status, or nil for a kind without.
// When nothing has changed, it equals the present status.
func (k Kind) Rollup(hub *unstructured.Unstructured, f Fleet) map[string]any {
	if k.rollup == nil {
		return nil
	}
	byName := func(a, b Member) int { return cmp.Compare(a.Name, b.Name) }
	if !slices.IsSortedFunc(f.Members, byName) {
		f.Members = slices.SortedFunc(slices.Values(f.Members), byName)
	}
	return k.rollup(k, hub, f)
}

// typed adapts a roll-up that returns one of upstream's status types, whose JSON is what the hub will store.
func typed[S any](rollup func(*unstructured.Unstructured, Fleet) (S, []condition)) func(Kind, *unstructured.Unstructured, Fleet) map[string]any {
	return func(_ Kind, hub *unstructured.Unstructured, f Fleet) map[string]any {
		result, conditions := rollup(hub, f)
		// Upstream's types always convert.
		status, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(&result)
		setConditions(status, statusOf(hub.Object), conditions, f.Now)
		return status
	}
}

func (m Member) ready() bool {
	return m.Current && m.Problem == "" && m.Seen != nil && m.Seen.Health == Healthy
}

// failed leaves out a copy that failed on an earlier spec: the current one may mend it.
func (m Member) failed() bool {
	return m.Failed || m.Current && m.Seen != nil && m.Seen.Health == Failed
}

func (m Member) explain() string {
	switch {
	case m.Problem != "":
		return brief.Cut(m.Problem, maxMessage)
	case !m.Current || m.Seen == nil:
		return "does not hold the current spec yet"
	}
	return cmp.Or(m.Seen.Message, strings.ToLower(m.Seen.Health.String()))
}

// verdict is how the fleet as a whole fares.
type verdict struct {
	health          Health
	reason, message string
}

func (v verdict) ready() bool { return v.health == Healthy }

func (f Fleet) judge() verdict { return f.judgeBy(Member.ready) }

// judgeBy is judge with another idea of when a member is far enough.
func (f Fleet) judgeBy(good func(Member) bool) verdict {
	if f.Failure != "" {
		return verdict{Failed, "RolloutFailed", brief.Cut(f.Failure, 4*maxMessage)}
	}
	if len(f.Members) == 0 {
		return verdict{Progressing, "NoMembers", "no member is chosen"}
	}
	if message := f.name(Member.failed); message != "" {
		return verdict{Failed, "MemberStalled", message}
	}
	if message := f.name(func(m Member) bool { return !good(m) }); message != "" {
		return verdict{Progressing, "WaitingForMembers", message}
	}
	return verdict{health: Healthy}
}

const maxNamed = 5

// name lists the first few members that pick accepts, each with its cause. It returns "" if there is none.
func (f Fleet) name(pick func(Member) bool) string {
	var named, lagging []string
	n := 0
	for _, m := range f.Members {
		if !pick(m) {
			continue
		}
		// A member with a problem must not be crowded out by those that are merely slow.
		if n++; m.Problem != "" && len(named) < maxNamed {
			named = append(named, m.Name+": "+m.explain())
		} else if m.Problem == "" && len(lagging) < maxNamed {
			lagging = append(lagging, m.Name+": "+m.explain())
		}
	}
	named = append(named, lagging...)
	if n > maxNamed {
		named = append(named[:maxNamed], fmt.Sprintf("and %d more", n-maxNamed))
	}
	return strings.Join(named, "; ")
}

// all reports whether there are members, and each passes the test.
func (f Fleet) all(test func(Member) bool) bool {
	return len(f.Members) > 0 && !slices.ContainsFunc(f.Members, func(m Member) bool { return !test(m) })
}

// observedGeneration is the hub object's generation or, if withheld, the one before.
// That is the way to say "not ready" to a client that looks at nothing else.
func observedGeneration(hub *unstructured.Unstructured, withheld bool) int64 {
	if withheld {
		return max(hub.GetGeneration()-1, 0)
	}
	return hub.GetGeneration()
}
