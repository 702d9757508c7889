package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/brief"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// maxStrays is how many a Cluster's status lists.
const maxStrays = 500

// tendStrays has each member's strays listed and pruned, apart from the others', since pruning waits on the member.
func (e *Engine) tendStrays(ctx context.Context) {
	for name, m := range e.allMembers() {
		if m.tending.CompareAndSwap(false, true) {
			go func() {
				defer m.tending.Store(false)
				e.problem("listing the strays of "+name, e.tendStraysOf(ctx, name, m))
			}()
		}
	}
}

func (e *Engine) tendStraysOf(ctx context.Context, name string, m *memberState) error {
	cluster := e.clusters.Get("", name)
	strays, known := m.link.Strays()
	if cluster == nil || !known {
		return nil
	}
	// A copy counts when two passes in a row find it, which rules out one caught between two records.
	listed := func(stray v1alpha1.Stray) int {
		return slices.IndexFunc(cluster.Status.Strays, func(s v1alpha1.Stray) bool { return s.UID == stray.UID })
	}
	suspects := m.suspects
	m.suspects = sets.New[types.UID]()
	for _, stray := range strays {
		m.suspects.Insert(stray.UID)
	}
	if suspects == nil {
		return nil
	}
	strays = slices.DeleteFunc(strays, func(s v1alpha1.Stray) bool { return !suspects.Has(s.UID) })
	count := len(strays)
	strays = strays[:min(count, maxStrays)]
	for i := range strays {
		if j := listed(strays[i]); j >= 0 {
			strays[i].Message = cluster.Status.Strays[j].Message
		}
	}

	request, asked := cluster.Annotations[api.AnnotationPrune]
	if asked {
		strays, count = e.prune(m, strays, count, strings.Split(request, ","))
	}
	if int(cluster.Status.StrayCount) != count || !slices.Equal(cluster.Status.Strays, strays) {
		if count > int(cluster.Status.StrayCount) {
			e.events.Event(cluster, corev1.EventTypeWarning, "Strays",
				fmt.Sprintf("copies with no record on the hub: %d; `flotilla status` lists them, and `flotilla prune` removes them", count))
		}
		patch := map[string]any{"status": map[string]any{"strays": strays, "strayCount": count}}
		reply, err := e.hub.Patch(ctx, wire.Clusters, "", name, types.MergePatchType, patch, "status")
		if err != nil {
			return err
		}
		e.clusters.Note(reply)
	}
	if !asked {
		return nil
	}
	// A request is carried out once, so that it cannot strike later, when things have changed.
	path := "/metadata/annotations/" + strings.ReplaceAll(api.AnnotationPrune, "/", "~1")
	reply, err := e.hub.Patch(ctx, wire.Clusters, "", name, types.JSONPatchType,
		[]map[string]string{{"op": "test", "path": path, "value": request}, {"op": "remove", "path": path}})
	if err == nil {
		e.clusters.Note(reply)
	}
	return err
}

// prune deletes the strays with these UIDs, Namespaces and CRDs last, and returns those that remain.
func (e *Engine) prune(m *memberState, strays []v1alpha1.Stray, count int, uids []string) ([]v1alpha1.Stray, int) {
	gone := sets.New[types.UID]()
	for _, containers := range []bool{false, true} {
		for i, stray := range strays {
			if container := wire.Namespaces.Has(stray.ObjectRef) || wire.CRDs.Has(stray.ObjectRef); container != containers || !slices.Contains(uids, string(stray.UID)) {
				continue
			}
			if err := m.link.Prune(stray.ObjectRef, stray.UID); err != nil {
				strays[i].Message = brief.Cut(err.Error(), maxMessage/4)
			} else {
				gone.Insert(stray.UID)
			}
		}
	}
	m.suspects = m.suspects.Difference(gone)
	return slices.DeleteFunc(strays, func(s v1alpha1.Stray) bool { return gone.Has(s.UID) }), count - gone.Len()
}
