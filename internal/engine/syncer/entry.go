package syncer

import (
	"unique"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// entry is the state of one object. The Syncer's lock guards it, except for what is the worker's.
// A hub has one for each copy, so it stays small.
type entry struct {
	desired *plan.Desired
	// goals counts the changes of its Goal.
	goals    int
	priority queue.Priority
	// outcome is the result less its Goal and its hash. Most copies have the same.
	outcome unique.Handle[plan.Result]
	hash    string
	run     v1alpha1.RunState
	// conflict says that the member was last known to have its own object of this name.
	conflict bool
	// retryNow ends a back-off, and has a copy that was settled looked at anew.
	retryNow bool

	// Only the worker that has the object touches these.
	attempt attempt
	history history
}

var noOutcome = unique.Make(plan.Result{})

// result is how what is desired now has fared.
func (e *entry) result() plan.Result {
	result := e.outcome.Value()
	result.Goal, result.Hash = e.desired.Goal, e.hash
	return result
}

// has reports whether result says nothing new.
func (e *entry) has(result plan.Result) bool {
	own := e.result()
	if own.Observed != nil && result.Observed != nil && valueOf(own.Observed) == valueOf(result.Observed) {
		own.Observed = result.Observed
	}
	return own == result
}

func (e *entry) setResult(result plan.Result) {
	e.hash, result.Goal, result.Hash = result.Hash, plan.Goal{}, ""
	e.outcome = unique.Make(result)
}

// forgetResult keeps only what was seen of the member's copy.
func (e *entry) forgetResult(first bool) {
	e.outcome = unique.Make(plan.Result{First: first, Observed: e.outcome.Value().Observed})
}

func (e *entry) advanceRun(run v1alpha1.RunState) {
	if run != "" && (e.run == "" || run != v1alpha1.RunStarted) {
		e.run = run
	}
}
