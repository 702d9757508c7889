// Package delivery makes one member hold what the engine wants it to hold.
//
// A Link has its own queue, client and watches, so a dead or slow member delays
// no other. It deletes only when told to, and only what is marked as Flotilla's.
package delivery

import (
	"context"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/catalog"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// workers bounds the requests in flight to one member.
const workers = 8

// Action is what is to be done with a copy.
type Action int

// The actions. The zero value writes nothing.
const (
	Observe Action = iota
	Apply
	Delete
	Release
)

// Want is the engine's wish for one object in one member. Members may share one, so it is never changed.
type Want struct {
	Action Action
	// Type is nil if the hub no longer serves the kind.
	Type *catalog.Type
	// Source is the hub object's UID.
	Source types.UID
	// Tag and Revision come back in the Report, which tells the engine what it is about.
	Tag, Revision string

	Copy  *plan.Copy
	Adopt bool
	// After are written first: the Namespace, the CRD, and what a workload refers to.
	After []v1alpha1.ObjectRef
	// Deleted says that a removal is for an object deleted on the hub, which takes its contents along.
	Deleted bool
	// Pods, if set, selects the pods to check for being unschedulable.
	Pods string
}

func (w *Want) same(other *Want) bool {
	return w.Action == other.Action && w.Type == other.Type && w.Source == other.Source && w.Tag == other.Tag && w.Revision == other.Revision &&
		w.Adopt == other.Adopt && w.Deleted == other.Deleted && w.Pods == other.Pods && slices.Equal(w.After, other.After) &&
		(w.Copy == other.Copy || w.Copy != nil && other.Copy != nil && w.Copy.Hash == other.Copy.Hash)
}

// Report is how a Want has fared.
type Report struct {
	// State is empty until the Link has looked at the member.
	State         v1alpha1.CopyState
	Message       string
	Tag, Revision string
	// First says that this is the object's first Want since the start, so an empty State is no news.
	First bool
	// Written says that the member holds the copy, healthy or not.
	Written bool
	// Wrote says that this took a write since the Link connected.
	Wrote bool
	// Done says that a removal is over: the copy is gone, released, or kept for good.
	Done bool
	// Lasting says that a failure will not pass by itself.
	Lasting bool

	Hash          string
	Seen          *kinds.Observation
	Run           v1alpha1.RunState
	Unschedulable int32
}

// Hub is what a Link needs from the engine. It is called without the Link's lock.
type Hub interface {
	// Reported says that an object's Report has changed.
	Reported(v1alpha1.ObjectRef)
	// Claims reports whether the hub has a record of the object in that member, or is about to.
	Claims(ref v1alpha1.ObjectRef, member string) bool
	// Syncs is false for a kind that has been turned off.
	Syncs(schema.GroupKind) bool
}

// Options configure a Link.
type Options struct {
	Member             string
	Federation         string
	UnschedulableAfter time.Duration
	Hub                Hub
}

// Link is the engine's side of one member. It outlives connections.
type Link struct {
	Options
	queue *queue.Queue

	mu      sync.Mutex
	session *session // nil while the member cannot be reached
	probed  bool     // Connect has been called
	paused  bool
	entries map[v1alpha1.ObjectRef]*entry
	// waiting maps an object to those that are to be written after it.
	waiting map[v1alpha1.ObjectRef]map[v1alpha1.ObjectRef]queue.Priority
}

// entry is the state of one object. The Link's lock guards it, except for memo.
type entry struct {
	want     *Want
	priority queue.Priority
	report   Report
	run      v1alpha1.RunState
	// taken says that the member was last known to have its own object of this name.
	taken    bool
	retryNow bool
	memo     memo
}

// NewLink returns a Link that is not connected. Call Run.
func NewLink(options Options) *Link {
	return &Link{Options: options, queue: queue.New(), entries: map[v1alpha1.ObjectRef]*entry{},
		waiting: map[v1alpha1.ObjectRef]map[v1alpha1.ObjectRef]queue.Priority{}}
}

// Run works until ctx ends.
func (l *Link) Run(ctx context.Context) {
	l.queue.Run(ctx, workers, l.work)
}

// Connect makes the Link use client until ctx ends. A nil client says that the member cannot be reached.
func (l *Link) Connect(ctx context.Context, client *wire.Client) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.session != nil {
		l.session.close()
	}
	l.session, l.probed = nil, true
	if client != nil {
		l.session = newSession(ctx, l, client)
		for ref, e := range l.entries {
			// What was known before an outage may no longer be so.
			e.report.State, e.report.Written, e.report.Done = "", false, false
			l.queue.Add(ref, queue.Bulk)
		}
	}
}

// Pause stops or restarts writes. A paused member is still watched.
func (l *Link) Pause(paused bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.paused != paused {
		l.paused = paused
		for ref := range l.entries {
			l.queue.Add(ref, queue.Bulk)
		}
	}
}

// Want sets what the member should hold of ref. recorded is what the hub last stored about that copy.
// It reports whether the Want is new.
func (l *Link) Want(ref v1alpha1.ObjectRef, want *Want, recorded v1alpha1.Copy, priority queue.Priority) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	e, known := l.entries[ref]
	if !known {
		e = &entry{}
		l.entries[ref] = e
	} else if e.want.same(want) {
		e.want = want
		return false
	}
	if !known || e.want.Source != want.Source || e.want.Action >= Delete {
		e.run, e.taken = recorded.Run, recorded.State == v1alpha1.CopyConflict
	}
	priority = max(priority, queue.Bulk)
	e.want, e.priority = want, min(priority, queue.Fresh)
	e.report = Report{First: !known, Tag: want.Tag, Seen: e.report.Seen, Hash: e.report.Hash}
	l.queue.Add(ref, priority)
	return true
}

// Forget drops the Want for ref, and leaves the member as it is.
func (l *Link) Forget(ref v1alpha1.ObjectRef) {
	l.mu.Lock()
	defer l.mu.Unlock()
	delete(l.entries, ref)
	l.wake(ref)
}

// ReportOn returns how want has fared, or with nil whatever is wanted of ref.
// A Want that the Link has not been given has fared in no way yet.
func (l *Link) ReportOn(ref v1alpha1.ObjectRef, want *Want) Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	var report Report
	if e := l.entries[ref]; e != nil && (want == nil || e.want.same(want)) {
		report = e.report
		// The run of a copy that is being removed is not that of a later object of its name.
		if e.want.Action < Delete {
			report.Run = e.run
		}
	} else if e != nil && e.want.Source == want.Source {
		report = Report{Seen: e.report.Seen, Hash: e.report.Hash}
	}
	if l.session == nil && l.probed && !report.Done {
		report.State, report.Message, report.Written, report.Lasting = v1alpha1.CopyUnreachable, "", false, false
	}
	return report
}

// Backlog counts the objects that wait to be looked at.
func (l *Link) Backlog() int { return l.queue.Len() }

// wake queues what waited for ref. The caller holds the lock.
func (l *Link) wake(ref v1alpha1.ObjectRef) {
	for waiter, priority := range l.waiting[ref] {
		l.queue.Add(waiter, priority)
	}
	delete(l.waiting, ref)
}

// requeue queues the objects that match.
func (l *Link) requeue(match func(v1alpha1.ObjectRef) bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for ref, e := range l.entries {
		if match(ref) {
			l.queue.Add(ref, max(e.priority, queue.Bulk))
		}
	}
}

// observed takes in a change that a watch has seen.
func (l *Link) observed(ref v1alpha1.ObjectRef, after *Seen) {
	l.mu.Lock()
	defer l.mu.Unlock()
	e := l.entries[ref]
	if e == nil {
		return
	}
	// Here and not in a worker, since a Job may be removed the moment that it ends.
	if after != nil && after.observation != nil && e.want.Action < Delete {
		e.advanceRun(after.observation.Run)
	}
	l.queue.Add(ref, queue.Bulk)
}

func (e *entry) advanceRun(run v1alpha1.RunState) {
	if run != "" && (e.run == "" || run != v1alpha1.RunStarted) {
		e.run = run
	}
}
