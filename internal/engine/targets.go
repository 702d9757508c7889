package engine

import (
	"errors"
	"slices"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/queue"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/scope"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// target is what one member is asked for, and how that has fared.
type target struct {
	member string
	want   *delivery.Want
	// assignment is nil where the copy is to go.
	assignment *v1alpha1.Assignment
	// behind says why the member is not asked for the hub's present version.
	behind string
	// broken says why its copy could not be rendered.
	broken error
	report delivery.Report
}

// tag ties a report to the assignment that it is about.
func tag(a v1alpha1.Assignment) string { return a.Revision + "/" + plan.Share(a) }

// renderings keeps an object's copies from turn to turn, since most turns are about status.
type renderings struct {
	written   *plan.Written
	overrides []*policy.Override
	epoch     uint64
	byKey     map[renderKey]rendering
}

type renderKey struct{ member, revision, share string }

type rendering struct {
	copy *plan.Copy
	err  error
}

// prepareRenderings forgets the copies if anything that went into them has changed.
func (t *turn) prepareRenderings(placed *plan.Placed) {
	var written *plan.Written
	if placed.Home == "" {
		// Placing it has shown that this succeeds.
		written, _ = t.source.Written()
	}
	r := &t.object.renderings
	// Shares and revisions come and go, which the bound on size allows for.
	if r.written != written || r.epoch != t.epoch || !slices.Equal(r.overrides, placed.Overrides) || len(r.byKey) > 4*len(t.planner.Clusters) {
		*r = renderings{written: written, overrides: placed.Overrides, epoch: t.epoch, byKey: map[renderKey]rendering{}}
	}
}

// render returns a member's copy. Members that get the same copy share one rendering.
func (t *turn) render(a v1alpha1.Assignment, content plan.Content) (*plan.Copy, error) {
	t.mu.RLock()
	m := t.members[a.Name]
	if m == nil {
		t.mu.RUnlock()
		return nil, errPlatformsPending
	}
	transformers, err := m.transformers, m.platformErr
	t.mu.RUnlock()
	if err != nil {
		return nil, err
	}
	key := renderKey{share: plan.Share(a)}
	if len(transformers) > 0 || !content.Uniform() {
		key.member = a.Name
	}
	if content.Revision != nil {
		key.revision = content.Revision.ID
	}
	r, ok := t.object.renderings.byKey[key]
	if !ok {
		r.copy, r.err = t.planner.Render(t.source, content, a, transformers)
		t.object.renderings.byKey[key] = r
	}
	return r.copy, r.err
}

// targets returns what each member in spec is to be asked for.
func (t *turn) targets(spec *v1alpha1.DistributionSpec, contents []plan.Content, placed *plan.Placed) []target {
	base := delivery.Want{
		Action: delivery.Apply, Type: t.source.Type, Source: t.source.UID, After: t.prerequisites(),
		Adopt: t.planner.Adopts(t.source),
	}
	if placed.Decision.Divided && !t.source.Type.Kind.RunOnce {
		if selector, ok := t.source.Type.Kind.PodSelector(t.object.renderings.written.Object); ok {
			base.Pods = selector.String()
		}
	}
	targets := make([]target, 0, len(spec.Clusters)+len(spec.Removing))
	var last *delivery.Want
	for i := range spec.Clusters {
		a := &spec.Clusters[i]
		next := target{member: a.Name, assignment: a, behind: contents[i].Behind}
		want := base
		want.Tag, want.Revision = tag(*a), contents[i].ID
		if !contents[i].Frozen {
			want.Copy, next.broken = t.render(*a, contents[i])
		}
		// With nothing to apply, the member keeps its last good copy.
		if want.Copy == nil {
			want.Action = delivery.Observe
		}
		if last == nil || last.Copy != want.Copy || last.Tag != want.Tag || last.Revision != want.Revision {
			last = &want
		}
		next.want = last
		targets = append(targets, next)
	}
	return append(targets, t.removals(spec)...)
}

func (t *turn) prerequisites() []objectRef {
	var refs []objectRef
	if t.Syncs(wire.Namespaces.GroupKind()) && t.ref.Namespace != "" && !scope.BuiltinNamespace(t.ref.Namespace) {
		refs = append(refs, wire.Namespaces.Ref("", t.ref.Namespace))
	}
	if crd := t.source.Type.CRD; crd != "" {
		refs = append(refs, wire.CRDs.Ref("", crd))
	}
	if written := t.object.renderings.written; written != nil {
		refs = append(refs, written.References...)
	}
	return refs
}

func (t *turn) removal(spec *v1alpha1.DistributionSpec) *delivery.Want {
	want := &delivery.Want{Action: delivery.Delete, Source: spec.UID, Tag: "remove", Deleted: spec.Deleted}
	if spec.Release {
		want.Action = delivery.Release
	}
	if t.kind != nil {
		want.Type = t.kind.Type
	}
	return want
}

func (t *turn) removals(spec *v1alpha1.DistributionSpec) []target {
	if len(spec.Removing) == 0 {
		return nil
	}
	want := t.removal(spec)
	targets := make([]target, len(spec.Removing))
	for i, name := range spec.Removing {
		targets[i] = target{member: name, want: want}
	}
	return targets
}

// stillRemoving returns spec.Removing without the members that are done.
func (t *turn) stillRemoving(spec *v1alpha1.DistributionSpec) []string {
	var left []string
	for _, removal := range t.read(t.removals(spec)) {
		if !removal.report.Done {
			left = append(left, removal.member)
		} else {
			t.noteKept(removal)
		}
	}
	return left
}

// send gives each member's link its target, and takes the object from all others.
func (t *turn) send(targets []target) {
	var status v1alpha1.DistributionStatus
	if t.record != nil && t.source != nil && t.record.Spec.UID == t.source.UID {
		status = t.record.Status
	}
	priority := t.priority
	if priority == queue.Fresh && t.queue.InBurst(t.ref.Namespace) {
		priority = queue.Burst
	}
	wanted := make([]string, 0, len(targets))
	for _, next := range targets {
		if m := t.member(next.member); m != nil {
			wanted = append(wanted, next.member)
			if m.link.Want(t.ref, next.want, record.Copy(&status, next.member), priority) {
				t.object.pace.restart(t.planner.Now)
			}
		}
	}
	slices.Sort(wanted)
	for _, name := range t.object.wanted {
		if _, still := slices.BinarySearch(wanted, name); !still {
			if m := t.member(name); m != nil {
				m.link.Forget(t.ref)
			}
		}
	}
	t.object.wanted = wanted
}

// read fills in the targets' reports.
func (t *turn) read(targets []target) []target {
	for i, next := range targets {
		if m := t.member(next.member); m != nil {
			targets[i].report = m.link.ReportOn(t.ref, next.want)
		}
	}
	return targets
}

// report returns a member's report on whatever it was last asked for of ref.
func (t *turn) report(member string, ref objectRef) delivery.Report {
	if m := t.member(member); m != nil {
		return m.link.ReportOn(ref, nil)
	}
	return delivery.Report{}
}

// state returns how the copy fares, and why; "" while that is not known.
func (t *turn) state(next target) (v1alpha1.CopyState, string) {
	report := next.report
	switch {
	case report.State == v1alpha1.CopyUnreachable:
	case errors.Is(next.broken, errPlatformsPending):
		return "", ""
	case next.broken != nil:
		return v1alpha1.CopyFailed, "the member keeps its last good copy: " + next.broken.Error()
	case next.behind != "" && (settledWell(report.State) || report.State == v1alpha1.CopyWaiting):
		return v1alpha1.CopyWaiting, next.behind
	case next.assignment != nil && next.want.Action >= delivery.Delete && report.State == v1alpha1.CopyRemoving:
		return v1alpha1.CopyPending, "the copy of an earlier " + t.ref.Kind + " of this name is being removed"
	}
	return report.State, t.message(next.member, report)
}

func (t *turn) message(member string, report delivery.Report) string {
	if cluster := t.planner.Clusters[member]; report.State == v1alpha1.CopyUnreachable && cluster != nil {
		// The reason and not the message, which would rewrite every record each time that it changed.
		if ready := readiness(cluster); ready.Status == "False" {
			return "the cluster is not ready: " + ready.Reason
		}
		return "the cluster is not ready"
	}
	return report.Message
}
