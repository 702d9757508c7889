package engine

import (
	"slices"
	"strings"
	"sync"
	"sync/atomic"

	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/internal/engine/panics"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/plan"
)

// problems says why things keep failing. `flotilla status` shows them.
// Every member reports its successes here all the time, so while nothing fails that takes no lock.
type problems struct {
	count atomic.Int32
	mu    sync.Mutex
	why   map[string]string
}

// lines returns the first of them, sorted.
func (p *problems) lines() string {
	p.mu.Lock()
	defer p.mu.Unlock()
	var lines []string
	for what, why := range p.why {
		lines = append(lines, hubapi.Truncate(what+": "+why, plan.MaxMessage))
	}
	slices.Sort(lines)
	return strings.Join(lines[:min(len(lines), 20)], "\n")
}

// problem notes that something keeps failing or, with nil, has stopped.
func (e *Engine) problem(what string, err error) {
	p := &e.problems
	if err == nil && p.count.Load() == 0 {
		return
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if err == nil || e.ctx.Err() != nil {
		delete(p.why, what)
	} else if p.why[what] != err.Error() {
		p.why[what] = err.Error()
		klog.Warningf("%s: %v", what, err)
	}
	p.count.Store(int32(len(p.why)))
}

// recovering runs some work on one object, and reports a panic in it as a problem until the same work succeeds.
func (e *Engine) recovering(doing string, ref objectRef, work func()) error {
	err := panics.Recover(doing, ref, work)
	// Naming the work takes longer than many a look at a copy.
	if err != nil || e.problems.count.Load() > 0 {
		e.problem(doing+" "+ref.String(), err)
	}
	return err
}
