package plan

import (
	"slices"
	"time"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

// A passing state is written after firstPause, and then ever more rarely. A final one is written at once.
const (
	firstPause   = 750 * time.Millisecond
	longestPause = 15 * time.Second
	finalPause   = 100 * time.Millisecond
	longestYield = 30 * time.Second
	// membersPerYield is how many of an object's members add a yield to the wait of its passing states.
	membersPerYield = 250
)

// pace spaces out an object's status writes, so that their number does not grow with the members'.
type pace struct {
	since  time.Time // of the last change of spec or write of status
	writes int
	wrote  time.Time
	// verdict is what the object's release had to say at the last status.
	verdict verdict
	// gaveWay says that the last step left a status that was due to the next.
	gaveWay bool
}

func (p *pace) restart(now time.Time) {
	// Edits in quick succession do not put status off for ever.
	if p.writes = 0; p.since.IsZero() || p.since.Equal(p.wrote) {
		p.since = now
	}
}

// due returns how long a status must still wait. A passing one waits for yield as well.
func (p *pace) due(now time.Time, final bool, yield time.Duration) time.Duration {
	if final {
		return p.wrote.Add(finalPause).Sub(now)
	}
	return p.since.Add(min(firstPause<<min(p.writes, 5), longestPause) + yield).Sub(now)
}

// yieldTo returns how long the hub's own bookkeeping gives way to delivery, while every member has a backlog.
func yieldTo(backlog int) time.Duration {
	return min(time.Duration(backlog)*250*time.Millisecond, longestYield)
}

func (p *pace) written(now time.Time, final bool) {
	p.since, p.wrote = now, now
	if p.writes++; final {
		p.writes = 0
	}
}

// unchanged notes that a status was due and needed no write, so that the next change of spec gets a pause of its own.
func (p *pace) unchanged(final bool) {
	if p.since = p.wrote; final {
		p.writes = 0
	}
}

// statusDue reports whether status may be written now, and otherwise asks for a step when it may.
func (p *planner) statusDue(spec *v1alpha1.DistributionSpec, targets []Target) (due, final bool) {
	final = !slices.ContainsFunc(targets, func(t Target) bool {
		state, _ := p.state(t)
		return state == "" || state == v1alpha1.CopyPending || state == v1alpha1.CopyProgressing || state == v1alpha1.CopyRemoving
	})
	// A new goal gets time to be reached before anything is said of it.
	newGoal := slices.ContainsFunc(targets, func(t Target) bool { return t.result.Goal != t.Desired.Goal })
	if newGoal {
		p.plan.Memo.pace.restart(p.Now)
	}
	// The backlog is looked at again every second, or less often where a step has many members to read.
	pace, backlog, poll := &p.plan.Memo.pace, p.Backlog, time.Duration(max(len(targets)/32, 1))*time.Second
	verdict := p.verdict(spec)
	// Helm and its kin must hear at once that a release has begun or ended. A new generation says the first by itself.
	if evident := verdict.waiting != "" && p.object.Generation > p.previous.Status.ObjectGeneration; verdict != pace.verdict && !evident {
		final = true
	} else if verdict.waiting != "" {
		// In between, the placement's own record says where it stands.
		final, backlog, poll = false, max(backlog, p.release(spec.Part.Of).size()/4), longestPause
	}
	// The more members, the longer a backlog lasts, and the more each write costs.
	scale := time.Duration(max(len(targets)/membersPerYield, 1))
	wait := pace.due(p.Now, final, scale*yieldTo(backlog))
	// The members get a new goal only once the step's record is stored.
	if pace.gaveWay = wait <= 0 && newGoal && !final && !pace.gaveWay; pace.gaveWay {
		wait = time.Millisecond
	}
	if wait > 0 {
		p.recheckAt(p.Now.Add(min(wait, scale*poll)))
	}
	if wait <= 0 || !final {
		pace.verdict = verdict
	}
	return wait <= 0, final
}
