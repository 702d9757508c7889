package sim

import (
	"context"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/plan/record"
	"github.com/flotilla-k8s/flotilla/internal/routes/preview"
	"github.com/flotilla-k8s/flotilla/test/sim/apiserver"
)

// diff returns what `flotilla diff` says that the members have yet to be given. It must say the same with the engine's help as without.
func (w *World) diff() []hubapi.ObjectDiff {
	if w.violation != nil {
		return nil
	}
	members := map[string]kube.API{}
	for name := range w.oracle.clusters {
		members[name] = apiserver.Client{Server: w.members[name].Server, Manager: v1alpha1.FieldManager}
	}
	alone, err := preview.Pending(context.Background(), w.hub.user, members, nil, noDefaults, w.Now())
	helped, helpedErr := preview.Pending(context.Background(), w.hub.user, members, w.process.Engine, noDefaults, w.Now())
	if err := errors.Join(err, helpedErr); err != nil {
		w.fail("7 diff fails", Ref{}, "%v", err)
		return nil
	}
	if mismatch := cmp.Diff(alone, helped); mismatch != "" {
		w.fail("7 diff depends on the engine", Ref{}, "-without it +with it:\n%s", mismatch)
	}
	return alone.Objects
}

func (w *World) checkDiff() {
	for _, object := range w.diff() {
		for _, change := range object.Changes {
			if change.Action != hubapi.Refused && !w.oracle.stuck(object.ObjectRef) {
				w.fail("7 diff is not empty", object.ObjectRef, "%s in %v: %s\n%s", change.Action, change.Clusters, change.Message, change.Diff)
			}
		}
	}
}

// checkDiffAheadOfEngine makes a last change, and takes a diff when the engine's watches have shown it and no worker has yet.
func (w *World) checkDiffAheadOfEngine() {
	refs := slices.SortedFunc(maps.Keys(w.files), record.Compare)
	if len(refs) == 0 {
		return
	}
	ref, member := refs[w.draw("last object", len(refs))], memberNames[w.draw("last member", len(memberNames))]
	changes := []Action{Edit(ref), Delete(ref), Scale(ref, 7), Annotate(ref, v1alpha1.AnnotationClusters, member),
		Place(ref, v1alpha1.PlacementSpec{Clusters: Named(member)}), DeleteInMember(member, ref), Drain(member)}
	w.act(changes[w.draw("last change", len(changes))].Then(0))
	for _, t := range slices.SortedFunc(slices.Values(w.due), func(a, b *task) int { return strings.Compare(a.name, b.name) }) {
		if strings.HasPrefix(t.name, "watch ") && t.ctx.Err() == nil {
			// A watch takes one event at a time, and a change makes a few.
			for range 10 {
				t.run()
			}
		}
	}
	w.diff()
}
