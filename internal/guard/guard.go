// Package guard decides which removals may go ahead and which wait for approval.
//
// An edit reaches the engine one object at a time. To hold a change whole, the
// guard collects proposals until they stop coming, and then judges them together.
package guard

import (
	"crypto/rand"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

const (
	// window is the time over which removals add up.
	window = 5 * time.Minute
	// quiet is the pause in proposals that ends a batch, and longest the most that one may last.
	quiet   = time.Second
	longest = time.Minute
	// aftermath is how long after a hold further batches count as the rest of the same change.
	aftermath = 3 * time.Second
)

// Proposal is what a change would do to one object's copies.
type Proposal struct {
	Object v1alpha1.ObjectRef
	// Remove are the members that would lose a copy.
	Remove []string
	// Precious says that the copies hold data.
	Precious bool
	// Add are the members that would gain a copy because the placement Lost no longer applies.
	Add  []string
	Lost string
	// Causes name what may have been edited. Proposals that share one are parts of one change.
	Causes []string
}

// Empty reports whether there is nothing to judge.
func (p Proposal) Empty() bool { return len(p.Remove)+len(p.Add) == 0 }

// Is reports whether hold stops exactly this proposal.
func (p Proposal) Is(hold *v1alpha1.Hold) bool {
	return hold != nil && slices.Equal(p.Remove, hold.Remove) && slices.Equal(p.Add, hold.Add)
}

// Reason says why a change must be held, given the removals already in the window; "" lets it pass.
func Reason(change []Proposal, recent, maxRemovals int) string {
	if reason := tooMany(change, recent, maxRemovals); reason != "" {
		return reason
	}
	var precious, widened []string
	for _, p := range change {
		if p.Precious && len(p.Remove) > 0 {
			precious = append(precious, p.Object.String())
		}
		if len(p.Add) > 0 {
			widened = append(widened, p.Lost)
		}
	}
	switch {
	case len(precious) > 0:
		return "it would remove copies of " + slices.Min(precious) + ", which may hold data"
	case len(widened) > 0:
		return slices.Min(widened) + " no longer applies, which would send objects to more clusters"
	}
	return ""
}

func tooMany(batch []Proposal, recent, maxRemovals int) string {
	switch removals := countRemovals(batch); {
	case removals > maxRemovals:
		return fmt.Sprintf("it would remove %d copies, and the limit is %d", removals, maxRemovals)
	case removals > 0 && removals+recent > maxRemovals:
		return fmt.Sprintf("it would remove %d copies after %d in the last five minutes, and the limit is %d", removals, recent, maxRemovals)
	}
	return ""
}

func countRemovals(batch []Proposal) (count int) {
	for _, p := range batch {
		count += len(p.Remove)
	}
	return count
}

// changes splits a batch into the groups that causes connect, so that one tenant's held edit holds no other's.
func changes(batch []Proposal) (groups [][]Proposal) {
	byCause := map[string][]int{}
	for i, p := range batch {
		for _, cause := range p.Causes {
			byCause[cause] = append(byCause[cause], i)
		}
	}
	taken := make([]bool, len(batch))
	for first := range batch {
		var group []Proposal
		for next := []int{first}; len(next) > 0; next = next[1:] {
			if i := next[0]; !taken[i] {
				taken[i], group = true, append(group, batch[i])
				for _, cause := range batch[i].Causes {
					next = append(next, byCause[cause]...)
					delete(byCause, cause)
				}
			}
		}
		if len(group) > 0 {
			groups = append(groups, group)
		}
	}
	return groups
}

// Guard judges proposals in batches. It is safe for concurrent use.
type Guard struct {
	maxRemovals int

	mu          sync.Mutex
	cases       map[v1alpha1.ObjectRef]*judgement
	first, last time.Time // of the open batch
	passed      []removals
	// lastHold is the last one for too many removals.
	lastHold  v1alpha1.Hold
	lastHeld  time.Time
	restarted bool
}

type judgement struct {
	proposal Proposal
	decided  bool
	hold     *v1alpha1.Hold
}

type removals struct {
	at    time.Time
	count int
}

// New returns a guard. earlier is any hold that the hub has stored: a crash may
// have come before all of its objects were marked, so the first batch joins it.
func New(maxRemovals int, earlier *v1alpha1.Hold) *Guard {
	g := &Guard{maxRemovals: maxRemovals, cases: map[v1alpha1.ObjectRef]*judgement{}}
	if earlier != nil {
		g.lastHold, g.restarted = *earlier, true
	}
	return g
}

// Propose returns the verdict on p: not decided yet, a hold, or neither, which lets it pass.
func (g *Guard) Propose(p Proposal, now time.Time) (decided bool, hold *v1alpha1.Hold) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if j := g.cases[p.Object]; j != nil && j.proposal.Is(&v1alpha1.Hold{Remove: p.Remove, Add: p.Add}) {
		return j.decided, j.hold
	}
	g.cases[p.Object] = &judgement{proposal: p}
	if g.last = now; g.first.IsZero() {
		g.first = now
	}
	return false, nil
}

// Withdraw forgets an object's proposal: it was carried out, or undone.
func (g *Guard) Withdraw(object v1alpha1.ObjectRef) {
	g.mu.Lock()
	defer g.mu.Unlock()
	delete(g.cases, object)
}

// Judge decides the open batch if it is complete, and returns its objects.
// busy says that some edit has yet to reach all the objects it concerns.
func (g *Guard) Judge(now time.Time, busy bool) []v1alpha1.ObjectRef {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.first.IsZero() {
		g.restarted = g.restarted && busy
		return nil
	}
	if (busy || now.Sub(g.last) < quiet) && now.Sub(g.first) < longest {
		return nil
	}
	var batch []Proposal
	var objects []v1alpha1.ObjectRef
	for _, j := range g.cases {
		if !j.decided {
			j.decided, batch, objects = true, append(batch, j.proposal), append(objects, j.proposal.Object)
		}
	}
	recent := 0
	g.passed = slices.DeleteFunc(g.passed, func(r removals) bool { return now.Sub(r.at) > window })
	for _, r := range g.passed {
		recent += r.count
	}

	// The limit is the fleet's, so it holds all of a batch. The other rules hold only the change that meets them.
	continues := g.restarted || g.first.Sub(g.lastHeld) < aftermath && g.stillHolds()
	if reason := tooMany(batch, recent, g.maxRemovals); reason != "" || continues {
		if !continues {
			g.lastHold = newHold(reason)
		}
		g.lastHeld = now
		g.hold(batch, g.lastHold)
	} else {
		for _, change := range changes(batch) {
			if reason := Reason(change, 0, g.maxRemovals); reason != "" {
				g.hold(change, newHold(reason))
			} else {
				g.passed = append(g.passed, removals{now, countRemovals(change)})
			}
		}
	}
	g.first, g.restarted = time.Time{}, false
	return objects
}

func newHold(reason string) v1alpha1.Hold {
	return v1alpha1.Hold{ID: strings.ToLower(rand.Text()[:8]), Reason: reason}
}

func (g *Guard) hold(change []Proposal, hold v1alpha1.Hold) {
	for _, p := range change {
		g.cases[p.Object].hold = &v1alpha1.Hold{ID: hold.ID, Reason: hold.Reason, Remove: p.Remove, Add: p.Add}
	}
}

func (g *Guard) stillHolds() bool {
	for _, j := range g.cases {
		if j.hold != nil && j.hold.ID == g.lastHold.ID {
			return true
		}
	}
	return false
}
