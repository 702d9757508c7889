package preview

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/guard"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/ownership"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// requestsPerMember bounds the dry runs in flight to one member.
const requestsPerMember = 8

// comparison sets the outcomes against one member.
type comparison struct {
	*call
	*reach
	name     string
	stored   *snapshot
	outcomes map[objectRef]*outcome
	// listed holds the member's copies, where listing them was cheaper than asking for each.
	listed map[objectRef]*wire.Object
}

func (c *call) compare(stored *snapshot, outcomes map[objectRef]*outcome, members map[string]*reach, list bool) *Diff {
	var mu sync.Mutex
	found := map[objectRef]map[string]Change{}
	var all sync.WaitGroup
	for name, member := range members {
		all.Go(func() {
			m := &comparison{call: c, reach: member, name: name, stored: stored, outcomes: outcomes}
			if list && member.err == nil {
				m.list()
			}
			var requests errgroup.Group
			requests.SetLimit(requestsPerMember)
			for ref, o := range outcomes {
				requests.Go(func() error {
					if change := m.change(ref, o); change.Action != "" {
						mu.Lock()
						defer mu.Unlock()
						if found[ref] == nil {
							found[ref] = map[string]Change{}
						}
						found[ref][name] = change
					}
					return nil
				})
			}
			_ = requests.Wait() // none fails
		})
	}
	all.Wait()

	diff := &Diff{Objects: []ObjectDiff{}, Summary: map[Action]int{}}
	var proposals []guard.Proposal
	for _, ref := range slices.SortedFunc(maps.Keys(outcomes), record.Compare) {
		o := outcomes[ref]
		proposals = append(proposals, o.proposal)
		if len(found[ref]) == 0 && (o.problem == "" || list) {
			continue
		}
		if !c.may("get", o.resource, ref.Namespace, ref.Name) {
			diff.Hidden++
			continue
		}
		for _, change := range found[ref] {
			diff.Summary[change.Action]++
		}
		diff.Objects = append(diff.Objects, ObjectDiff{ObjectRef: ref, Staged: o.staged, Problem: o.problem, Changes: group(found[ref])})
	}
	diff.Held = guard.Reason(proposals, 0, stored.settings.GuardMaxRemovals)
	return diff
}

// group merges the members that get the same change. Lines that do not change may differ between them.
func group(byMember map[string]Change) []Change {
	changes := []Change{}
	for _, name := range slices.Sorted(maps.Keys(byMember)) {
		change := byMember[name]
		i := slices.IndexFunc(changes, func(other Change) bool {
			return other.Action == change.Action && other.Message == change.Message && changedLines(other.Diff) == changedLines(change.Diff)
		})
		if i < 0 {
			i, changes = len(changes), append(changes, change)
		}
		changes[i].Clusters = append(changes[i].Clusters, name)
	}
	slices.SortStableFunc(changes, func(a, b Change) int {
		return cmp.Compare(slices.Index(Actions, a.Action), slices.Index(Actions, b.Action))
	})
	return changes
}

// list reads the metadata of the member's copies. A kind that cannot be listed is asked for object by object.
func (m *comparison) list() {
	m.listed = map[objectRef]*wire.Object{}
	done := map[wire.Resource]bool{}
	for _, o := range m.outcomes {
		if _, chosen := o.copies[m.name]; !chosen || done[o.resource] {
			continue
		}
		done[o.resource] = true
		copies, _, _ := m.Client.List(m.ctx, m.Copies(o.resource))
		for _, c := range copies {
			m.listed[o.resource.Ref(c.Namespace, c.Name)] = c
		}
	}
}

// change returns what would happen to the member's copy; the zero Change if nothing.
func (m *comparison) change(ref objectRef, o *outcome) Change {
	r, chosen := o.copies[m.name]
	switch {
	case !chosen && !slices.Contains(o.spec.Removing, m.name):
		return Change{}
	case m.err != nil:
		return Change{Action: Unknown, Message: m.err.Error()}
	case r.err != nil:
		return Change{Action: Refused, Message: "the member would keep its last good copy: " + r.err.Error()}
	case chosen && m.listed[ref] != nil && delivery.See(m.listed[ref], o.source.Type.Kind, m.Federation).Holds(r.copy):
		return Change{}
	}
	resource := o.resource
	if chosen {
		resource = r.copy.Resource
	}
	live, err := m.Client.Get(m.ctx, resource, ref.Namespace, ref.Name)
	if err != nil {
		return Change{Action: Unknown, Message: err.Error()}
	}
	if !chosen {
		return m.removal(ref, o, live)
	}
	order := delivery.Order{Ref: ref, Kind: o.source.Type.Kind, Copy: r.copy, Adopt: o.adopt}
	if live == nil {
		return m.creation(order, o)
	}
	reply, err := m.Replace(m.ctx, order, live)
	if err != nil {
		return refusal(err, order)
	}
	before, err := live.Unstructured(resource)
	if err != nil {
		return Change{Action: Unknown, Message: err.Error()}
	}
	after, err := reply.Unstructured(resource)
	if err != nil {
		return Change{Action: Unknown, Message: err.Error()}
	}
	change := Change{Action: Update, Message: dropped(order, after.Object), Diff: unified(before.Object, after.Object)}
	if !delivery.See(live, order.Kind, m.Federation).Ours {
		change.Message = "the member's own object would be adopted"
	}
	if change.Diff == "" && change.Message == "" {
		return Change{}
	}
	return change
}

func (m *comparison) creation(order delivery.Order, o *outcome) Change {
	if r := m.stored.records[order.Ref]; r != nil && r.Spec.UID == o.source.UID && record.Copy(&r.Status, m.name).Run != "" {
		return Change{}
	}
	change := Change{Action: Create, Diff: unified(nil, order.Copy.Object)}
	reply, err := m.Create(m.ctx, order)
	switch {
	case err == nil:
		if stored, err := reply.Unstructured(order.Copy.Resource); err == nil {
			change.Message = dropped(order, stored.Object)
		}
	case delivery.MissingNamespace(err), apierrors.IsNotFound(err) && m.arrives(wire.CRDs.Ref("", o.source.Type.CRD)):
		// The member cannot try it before what it needs is there.
	case apierrors.IsNotFound(err):
		return Change{Action: Refused, Message: delivery.NotServed(order.Copy.Resource)}
	default:
		return refusal(err, order)
	}
	return change
}

func (m *comparison) arrives(ref objectRef) bool {
	return m.outcomes[ref] != nil && m.outcomes[ref].copies[m.name].copy != nil
}

func dropped(order delivery.Order, stored map[string]any) string {
	if fields := ownership.Dropped(order.Copy.Object, stored); len(fields) > 0 {
		return delivery.DroppedPrefix + strings.Join(fields, ", ")
	}
	return ""
}

func refusal(err error, order delivery.Order) Change {
	var obstacle *delivery.Obstacle
	var answer apierrors.APIStatus
	switch {
	case errors.Is(err, delivery.ErrUnchanged), errors.As(err, &obstacle) && obstacle.State == v1alpha1.CopyShared:
		return Change{}
	case obstacle != nil && obstacle.State == v1alpha1.CopyPending:
		return Change{Action: Create, Message: obstacle.Message, Diff: unified(nil, order.Copy.Object)}
	case obstacle != nil:
		return Change{Action: Refused, Message: obstacle.Message}
	}
	message, _ := delivery.Refusal(err, order.Copy)
	if errors.As(err, &answer) && !apierrors.IsServiceUnavailable(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsTimeout(err) {
		return Change{Action: Refused, Message: message}
	}
	return Change{Action: Unknown, Message: message}
}

func (m *comparison) removal(ref objectRef, o *outcome, live *wire.Object) Change {
	if live == nil || !delivery.See(live, kinds.Kind{}, m.Federation).Ours {
		return Change{}
	}
	if o.spec.Release {
		return Change{Action: Release}
	}
	err := m.CheckEmpty(m.ctx, ref, func(inside objectRef) bool {
		return m.outcomes[inside] != nil && slices.Contains(m.outcomes[inside].spec.Removing, m.name) && !m.outcomes[inside].spec.Release
	})
	var obstacle *delivery.Obstacle
	if errors.As(err, &obstacle) && obstacle.State == v1alpha1.CopyKept {
		return Change{Action: Refused, Message: obstacle.Message}
	} else if err == nil || obstacle != nil {
		err = m.Client.Delete(m.ctx, o.resource, ref.Namespace, ref.Name, live.UID)
	}
	var answer apierrors.APIStatus
	switch {
	case errors.As(err, &answer):
		return Change{Action: Refused, Message: err.Error()}
	case err != nil:
		return Change{Action: Unknown, Message: err.Error()}
	}
	return Change{Action: Remove}
}
