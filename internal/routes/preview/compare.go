package preview

import (
	"errors"
	"maps"
	"reflect"
	"slices"
	"sync"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/plan"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/panics"
	"github.com/flotilla-k8s/flotilla/internal/engine/syncer"
	"github.com/flotilla-k8s/flotilla/internal/kinds"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/guard"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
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
}

func (c *call) compare(stored *snapshot, outcomes map[objectRef]*outcome, members map[string]*reach, list bool) *hubapi.Diff {
	var mu sync.Mutex
	found := map[objectRef]changes{}
	var all sync.WaitGroup
	for name, member := range members {
		all.Go(func() {
			m := &comparison{call: c, reach: member, name: name, stored: stored, outcomes: outcomes}
			if list && m.err == nil && m.holds == nil {
				m.holds = m.list()
			}
			doing := "comparing with " + name
			var requests errgroup.Group
			requests.SetLimit(requestsPerMember)
			for ref, o := range outcomes {
				requests.Go(func() error {
					var change change
					if err := panics.Recover(doing, ref, func() { change = m.change(ref, o) }); err != nil {
						change = notice(hubapi.Unknown, err.Error())
					}
					if change.Action != "" {
						key := change.key()
						mu.Lock()
						defer mu.Unlock()
						if found[ref] == nil {
							found[ref] = changes{}
						}
						found[ref].add(name, key, change)
					}
					return nil
				})
			}
			_ = requests.Wait() // none fails
		})
	}
	all.Wait()

	diff := &hubapi.Diff{Objects: []hubapi.ObjectDiff{}, Summary: map[hubapi.Action]int{}}
	var proposals []guard.Proposal
	for _, ref := range slices.SortedFunc(maps.Keys(outcomes), record.Compare) {
		o := outcomes[ref]
		if o.Placed != nil {
			proposal := o.Placed.Proposal
			if proposal.Stateful && !proposal.Empty() && !c.may("get", o.served.Resource, ref.Namespace, ref.Name) {
				proposal.Object = objectRef{Kind: ref.Kind, Name: "(hidden)"}
			}
			proposals = append(proposals, proposal)
		}
		if len(found[ref]) == 0 && (o.problem == "" || list) {
			continue
		}
		if !c.may("get", o.served.Resource, ref.Namespace, ref.Name) {
			diff.Hidden++
			continue
		}
		for _, change := range found[ref] {
			diff.Summary[change.Action] += len(change.Clusters)
		}
		r, _ := stored.records.Get(ref)
		object := hubapi.ObjectDiff{ObjectRef: ref, Staged: o.Staged && r != nil && len(r.Spec.Clusters) > 0, Problem: o.problem, Changes: found[ref].group()}
		if o.Spec.Part != nil {
			object.Staged, object.Release = len(o.stages) > 0, o.Spec.Part.Of.Kind+"/"+o.Spec.Part.Of.Name
		}
		for i, change := range object.Changes {
			if object.Staged {
				object.Changes[i].Stages = within(o.stages, change.Clusters)
			}
		}
		diff.Objects = append(diff.Objects, object)
	}
	diff.Held = guard.Reason(proposals, stored.settings.GuardMaxRemovals)
	return diff
}

// within returns the stages that have any of these members, each with only those.
func within(stages []v1alpha1.StageState, members []string) (found []v1alpha1.StageState) {
	for _, stage := range stages {
		stage.Clusters = slices.DeleteFunc(slices.Clone(stage.Clusters), func(name string) bool { return !slices.Contains(members, name) })
		if stage.Passed = false; len(stage.Clusters) > 0 {
			found = append(found, stage)
		}
	}
	return found
}

// list reads the metadata of the member's copies. A kind that cannot be listed is asked for object by object.
func (m *comparison) list() (holds func(objectRef, *plan.Copy) bool) {
	listed := map[objectRef]*syncer.Observed{}
	done := map[kube.Resource]bool{}
	for _, o := range m.outcomes {
		if o.desired(m.name).Copy == nil || done[o.served.Resource] {
			continue
		}
		done[o.served.Resource] = true
		copies, _, _ := m.Client.List(m.ctx, m.Copies(o.served.Resource))
		for _, c := range copies {
			listed[o.served.Resource.Ref(c.Namespace, c.Name)] = syncer.Observe(c, kinds.Kind{}, m.Federation)
		}
	}
	return func(ref objectRef, want *plan.Copy) bool { return listed[ref] != nil && listed[ref].Holds(want) }
}

// change returns what would happen to the member's copy.
func (m *comparison) change(ref objectRef, o *outcome) change {
	t, listed := o.targets[m.name]
	d, kind := o.desired(m.name), o.served.Kind()
	chosen := t.Assignment != nil && !d.Action.Removes()
	switch {
	case !listed || chosen && d.Copy == nil && t.Broken == nil || !chosen && t.Behind != "" && o.Spec.Part != nil:
		return change{}
	case m.err != nil:
		return notice(hubapi.Unknown, m.err.Error())
	case t.Broken != nil:
		return notice(hubapi.Refused, "the member would keep its last good copy: "+t.Broken.Error())
	case chosen && m.holds != nil && m.holds(ref, d.Copy):
		return change{}
	}
	resource := o.served.Resource
	if chosen {
		resource = d.Copy.Resource
	}
	live, err := m.Client.Get(m.ctx, resource, ref.Namespace, ref.Name)
	if err != nil {
		return notice(hubapi.Unknown, err.Error())
	}
	if !chosen {
		return m.removal(ref, o, live)
	}
	order := syncer.NewWrite(ref, d)
	if live == nil {
		return m.creation(order, o)
	}
	reply, err := m.Replace(m.ctx, order, live)
	if err != nil {
		return refusal(err, order)
	}
	before, err := live.Without(resource, kind.Unread("managedFields")...)
	if err != nil {
		return notice(hubapi.Unknown, err.Error())
	}
	after, err := reply.Without(resource, kind.Unread("managedFields")...)
	if err != nil {
		return notice(hubapi.Unknown, err.Error())
	}
	update := edit(hubapi.Update, order.Dropped(after.Object), before.Object, after.Object)
	if !syncer.Observe(live, order.Kind, m.Federation).Ours {
		update.Message = "the member's own object would be adopted"
	}
	if update.Message == "" && reflect.DeepEqual(update.before, update.after) {
		return change{}
	}
	return update
}

func (m *comparison) creation(order syncer.Write, o *outcome) change {
	if o.desired(m.name).Recorded.Run != "" {
		return change{}
	}
	creation := edit(hubapi.Create, "", nil, order.Object)
	reply, err := m.Create(m.ctx, order)
	switch {
	case err == nil:
		if stored, err := reply.Unstructured(order.Copy.Resource); err == nil {
			creation.Message = order.Dropped(stored.Object)
		}
	case syncer.MissingNamespace(err), apierrors.IsNotFound(err) && m.arrives(kube.CRDs.Ref("", o.served.CRD)):
		// The member cannot try it before what it needs is there.
	case apierrors.IsNotFound(err):
		return notice(hubapi.Refused, syncer.NotServed(order.Copy.Resource))
	default:
		return refusal(err, order)
	}
	return creation
}

func (m *comparison) arrives(ref objectRef) bool {
	return m.outcomes[ref].desired(m.name).Copy != nil
}

func refusal(err error, order syncer.Write) change {
	var obstacle *syncer.Obstacle
	var answer apierrors.APIStatus
	switch {
	case errors.Is(err, syncer.ErrUnchanged), errors.As(err, &obstacle) && obstacle.State == v1alpha1.CopyShared:
		return change{}
	case obstacle != nil && obstacle.State == v1alpha1.CopyPending:
		return edit(hubapi.Create, obstacle.Message, nil, order.Object)
	case obstacle != nil:
		return notice(hubapi.Refused, obstacle.Message)
	}
	message, _ := syncer.Refusal(err, order.Copy)
	if errors.As(err, &answer) && !apierrors.IsServiceUnavailable(err) && !apierrors.IsTooManyRequests(err) && !apierrors.IsTimeout(err) {
		return notice(hubapi.Refused, message)
	}
	return notice(hubapi.Unknown, message)
}

func (m *comparison) removal(ref objectRef, o *outcome, live *kube.Object) change {
	if live == nil || !syncer.Observe(live, kinds.Kind{}, m.Federation).Ours {
		return change{}
	}
	if o.desired(m.name).Action == plan.Release {
		return notice(hubapi.Release, "")
	}
	err := m.CheckEmpty(m.ctx, ref, func(inside objectRef) bool {
		o, d := m.outcomes[inside], m.outcomes[inside].desired(m.name)
		return d.Owner != "" && o.targets[m.name].Assignment == nil && d.Action != plan.Release
	})
	if obstacle, ok := errors.AsType[*syncer.Obstacle](err); ok {
		return notice(hubapi.Refused, obstacle.Message)
	} else if err == nil {
		err = m.Delete(m.ctx, o.served.Resource, ref, live.UID, o.desired(m.name).Tenants)
	}
	var answer apierrors.APIStatus
	switch {
	case errors.As(err, &answer):
		return notice(hubapi.Refused, err.Error())
	case err != nil:
		return notice(hubapi.Unknown, err.Error())
	}
	return notice(hubapi.Remove, "")
}
