package engine

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

func (e *Engine) fleetData() map[string]string {
	if fleet := e.fleet.Get(v1alpha1.SystemNamespace, hubapi.FleetConfigMap); fleet != nil {
		return fleet.Data
	}
	return nil
}

// publishFleet lets the guard judge, and keeps the fleet's ConfigMap: what the CLI reads, and what must outlast a restart.
func (e *Engine) publishFleet(ctx context.Context) time.Duration {
	if e.fleet.Err() != nil {
		return 100 * time.Millisecond
	}
	stored, guard, next := e.fleetData(), e.running(), time.Second
	settings, _ := json.Marshal(e.Settings) // plain values
	data := map[string]string{
		hubapi.FleetName: e.Settings.Name, hubapi.FleetSettings: string(settings), hubapi.FleetProblems: e.problems.lines(),
		hubapi.FleetRemovals: stored[hubapi.FleetRemovals], hubapi.FleetPauseObserved: stored[hubapi.FleetPauseObserved],
	}
	if guard != nil {
		if recent := guard.Judge(e.Runner.Now(), e.busy()); len(recent) > 0 {
			text, _ := json.Marshal(recent) // plain values
			data[hubapi.FleetRemovals] = string(text)
		}
		if len(guard.Pending()) > 0 {
			next = 100 * time.Millisecond
		}
	}
	if id := stored[hubapi.FleetPauseID]; id != data[hubapi.FleetPauseObserved] && stored[hubapi.FleetPaused] == "true" {
		if next = pausePoll; len(e.applyPause()) == 0 {
			data[hubapi.FleetPauseObserved] = id
		}
	}

	if slices.ContainsFunc(slices.Collect(maps.Keys(data)), func(key string) bool { return stored[key] != data[key] }) {
		reply, err := e.Hub.Patch(ctx, kube.ConfigMaps, v1alpha1.SystemNamespace, hubapi.FleetConfigMap, types.ApplyPatchType,
			map[string]any{"apiVersion": "v1", "kind": "ConfigMap", "metadata": map[string]any{"name": hubapi.FleetConfigMap}, "data": data})
		if err != nil {
			// This is no use among the problems, which are published in that very ConfigMap.
			if ctx.Err() == nil {
				klog.ErrorS(err, "Cannot write the fleet's ConfigMap; will try again")
			}
			return time.Second
		}
		e.fleet.Note(reply)
	}
	if guard != nil {
		for _, ref := range guard.Announce() {
			e.enqueue(ref, queue.Bulk)
		}
	}
	return next
}
