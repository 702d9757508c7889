package e2e

import (
	"fmt"
	"strconv"
	"testing"

	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

const autoscaler = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web},
  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, minReplicas: %d, maxReplicas: %d}}`

const webDivided = `{apiVersion: flotilla.dev/v1alpha1, kind: Placement, metadata: {name: web},
  spec: {resources: [{kind: Deployment}], replicas: {mode: Divide}, %s}}`

// numberIn is 0 for a missing object or field.
func numberIn(m *tf.Member, ref, path string) int {
	object, err := m.TryGet(ref)
	if err != nil {
		return 0
	}
	n, _ := strconv.Atoi(tf.Field(object, path))
	return n
}

// playAutoscaler does what the member's autoscaler would under a load that needs so many replicas.
func playAutoscaler(m *tf.Member, needs int) {
	least, most := numberIn(m, "hpa/web", ".spec.minReplicas"), numberIn(m, "hpa/web", ".spec.maxReplicas")
	running := numberIn(m, "deployment/web", ".spec.replicas")
	if most == 0 || running == 0 {
		return
	}
	n, limited := min(max(needs, least), most), `status: "False", reason: DesiredWithinRange`
	if needs > most {
		limited = `status: "True", reason: TooManyReplicas`
	}
	// Either object may have just been removed, and the next round mends any other failure.
	if n != running {
		_ = m.TryPatch("deployment/web", fmt.Sprintf(`{spec: {replicas: %d}}`, n), "scale")
	}
	_ = m.TryPatch("hpa/web", fmt.Sprintf(`{status: {currentReplicas: %d, desiredReplicas: %[1]d, conditions: [{type: ScalingLimited, %s}]}}`, n, limited), "status")
	// A real one, too, can act on a maximum that has just been lowered, and mends that in its next round.
	if numberIn(m, "hpa/web", ".spec.maxReplicas") != most {
		playAutoscaler(m, needs)
	}
}

// scaleUntil plays the members' autoscalers until they run what is wanted, and fails if they could ever run more than most.
func scaleUntil(t *testing.T, most int, needs map[*tf.Member]int, want func(running map[*tf.Member]int, total int) bool) {
	t.Helper()
	tf.Eventually(t, "the members scale", func() error {
		running, total := map[*tf.Member]int{}, 0
		var shown []string
		for m, n := range needs {
			playAutoscaler(m, n)
			running[m] = numberIn(m, "deployment/web", ".spec.replicas")
			total += running[m]
			shown = append(shown, fmt.Sprintf("%s runs %d of %d", m.Name, running[m], numberIn(m, "hpa/web", ".spec.maxReplicas")))
		}
		// Members are read one after another, so only what a second look confirms was there at one time.
		held := map[*tf.Member]int{}
		for look := range 2 {
			for m := range needs {
				n := max(numberIn(m, "hpa/web", ".spec.maxReplicas"), numberIn(m, "deployment/web", ".spec.replicas"))
				if look == 0 || n < held[m] {
					held[m] = n
				}
			}
		}
		sum := 0
		for _, n := range held {
			sum += n
		}
		if sum > most {
			t.Fatalf("the members may run %d replicas, above the hub's %d: %v", sum, most, shown)
		}
		if !want(running, total) {
			return fmt.Errorf("%v", shown)
		}
		return nil
	})
}

func TestAutoscalerHeadroomMovesToTheBusyMember(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(webDivided, "")
	f.Hub.Apply(tf.Deployment("web", "nginx:1", 1))
	f.Hub.Apply(autoscaler, 3, 12)
	f.Await("hpa/web", tf.Is(".spec.minReplicas", 1), tf.Is(".spec.maxReplicas", 4))
	f.Await("deployment/web", tf.Is(".spec.replicas", 1))

	scaleUntil(t, 12, map[*tf.Member]int{f.EU: 50, f.US: 1, f.Asia: 2}, func(running map[*tf.Member]int, _ int) bool {
		return running[f.EU] == 9 && running[f.US] == 1 && running[f.Asia] == 2
	})
	f.Hub.Await("hpa/web", tf.Is(".status.currentReplicas", 12))
	scaleUntil(t, 12, map[*tf.Member]int{f.EU: 3, f.US: 7, f.Asia: 2}, func(running map[*tf.Member]int, _ int) bool {
		return running[f.EU] == 3 && running[f.US] == 7
	})

	f.Hub.Apply(tf.Deployment("web", "nginx:2", 1))
	f.Flotilla("explain", "hpa/web").OK().Contains("goes with Deployment/web", "of the hub's 3 to 12")
	f.Flotilla("explain", "deployment/web").OK().Contains("the autoscaler web keeps it from 1 to")
	tf.Eventually(t, "diff agrees with the engine", func() error {
		if diff := f.Flotilla("diff"); diff.Code != 0 {
			return fmt.Errorf("%s", diff)
		}
		return nil
	})
	f.US.Await("deployment/web", tf.Is(tf.Image, "nginx:2"), tf.Is(".spec.replicas", 7))

	f.Hub.Apply(tf.Deployment("web", "nginx:2", 0))
	f.Await("deployment/web", tf.Is(".spec.replicas", 0))
	f.Hub.Delete("hpa/web")
	f.AwaitGone("hpa/web")
	f.Hub.Apply(tf.Deployment("web", "nginx:2", 6))
	f.Await("deployment/web", tf.Is(".spec.replicas", 2))
}

func TestAutoscalerScalesToZero(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(webDivided, "")
	f.Hub.Apply(tf.Deployment("web", "nginx:1", 1))
	const hpa = `{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web}, spec: {minReplicas: %d, maxReplicas: 6,
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web},
  metrics: [{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: "1"}}}]}}`
	f.Hub.Apply(hpa, 3)
	f.Await("hpa/web", tf.Is(".spec.minReplicas", 1))
	f.Await("deployment/web", tf.Is(".spec.replicas", 1))
	// This autoscaler cannot have done it, and would never undo it.
	f.EU.Kubectl("scale", "deployment/web", "--replicas=0", "--current-replicas=1").OK()
	f.EU.Await("deployment/web", tf.Is(".spec.replicas", 1))

	f.Hub.Apply(hpa, 0)
	f.Await("hpa/web", tf.Is(".spec.minReplicas", 0))
	// An autoscaler updates the whole Scale, in which zero is left out, so that nobody comes to own it.
	f.EU.Kubectl("scale", "deployment/web", "--replicas=0", "--current-replicas=1").OK()
	for _, image := range []string{"nginx:2", "nginx:3"} {
		f.Hub.Apply(tf.Deployment("web", image, 1))
		f.AwaitReady("deployment/web")
		f.EU.Get("deployment/web", tf.Is(tf.Image, image), tf.Is(".spec.replicas", 0))
	}
	f.Hub.Delete("hpa/web")
	f.AwaitGone("hpa/web")
	f.Hub.Apply(tf.Deployment("web", "nginx:3", 3))
	f.EU.Await("deployment/web", tf.Is(".spec.replicas", 1))
}

func TestAutoscalerSmallerThanTheFleet(t *testing.T) {
	t.Parallel()
	f := tf.Shared(t)
	f.Hub.Apply(webDivided, "")
	f.Hub.Apply(autoscaler, 1, 2)
	f.Hub.Apply(tf.Deployment("web", "nginx:1", 9))
	shares := f.AwaitDistribution("hpa/web", tf.Is(".spec.clusters[*].replicas", "1 1"), tf.Is(".spec.removing", ""))
	f.AwaitReady("deployment/web")
	for _, m := range f.Members {
		if m.Name == shares.Spec.Clusters[0].Name || m.Name == shares.Spec.Clusters[1].Name {
			m.Await("hpa/web", tf.Is(".spec.maxReplicas", 1))
			m.Await("deployment/web", tf.Is(".spec.replicas", 1))
		} else {
			m.Absent("hpa/web")
			m.Await("deployment/web", tf.Is(".spec.replicas", 0))
		}
	}

	f.Hub.Apply(autoscaler, 1, 3)
	scaleUntil(t, 3, map[*tf.Member]int{f.EU: 5, f.US: 5, f.Asia: 5}, func(_ map[*tf.Member]int, total int) bool { return total == 3 })

	f.Hub.Apply(`{apiVersion: autoscaling/v2, kind: HorizontalPodAutoscaler, metadata: {name: web-too},
	  spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}}`)
	f.AwaitDistribution("hpa/web-too", tf.Has(".status.conditions[0].message", "already has the autoscaler web"), tf.Chosen())
}

func TestAutoscalerThroughDrainAndFailover(t *testing.T) {
	t.Parallel()
	f := tf.New(t, tf.Options{Members: 3, ControllerArgs: []string{"--guard-max-removals=0"}})
	f.Hub.Apply(webDivided, "failover: {after: 1s}")
	f.Hub.Apply(tf.Deployment("web", "nginx:1", 1))
	f.Hub.Apply(autoscaler, 6, 9)
	f.Await("hpa/web", tf.Is(".spec.minReplicas", 2), tf.Is(".spec.maxReplicas", 3))
	busy := map[*tf.Member]int{f.EU: 50, f.US: 50, f.Asia: 50}
	scaleUntil(t, 9, busy, func(_ map[*tf.Member]int, total int) bool { return total == 9 })

	f.Hub.Patch("clusters.flotilla.dev/asia", `{spec: {taints: [{key: flotilla.dev/draining, effect: NoExecute}]}}`)
	scaleUntil(t, 9, busy, func(running map[*tf.Member]int, total int) bool {
		if total < 6 {
			t.Fatalf("the drain left %d replicas, below the hub's minimum", total)
		}
		return running[f.Asia] == 0 && total == 9
	})
	f.Asia.AwaitGone("hpa/web", "deployment/web")

	f.Hub.Patch("clusters.flotilla.dev/asia", `{spec: {taints: null}}`)
	scaleUntil(t, 9, busy, func(running map[*tf.Member]int, total int) bool { return running[f.Asia] >= 2 && total == 9 })

	f.US.Proxy.Cut()
	scaleUntil(t, 9, map[*tf.Member]int{f.EU: 50, f.Asia: 50}, func(_ map[*tf.Member]int, total int) bool { return total == 9 })
	// A member that may take work again keeps what it runs, and a condition's time is in whole seconds, so 1s can be over at once.
	f.Hub.Apply(webDivided, "failover: {after: 1h}")
	f.Hub.Await("placement/web", tf.Is(".status.conditions[0].observedGeneration", 2))
	f.US.Proxy.Heal()
	f.AwaitDistribution("hpa/web", tf.Is(".spec.removing", ""))
	tf.Eventually(t, "us gives up what it ran while it was away", func() error {
		if n := numberIn(f.US, "deployment/web", ".spec.replicas"); n != 0 {
			return fmt.Errorf("it runs %d", n)
		}
		return nil
	})
	f.Hub.Apply(webDivided, "failover: {after: 1s}")
	scaleUntil(t, 9, busy, func(running map[*tf.Member]int, total int) bool { return running[f.US] >= 2 && total == 9 })

	// While the guard holds the workload's removal, the member keeps its share.
	f.Hub.Apply(webDivided, "clusters: {names: [eu, us]}")
	f.AwaitDistribution("deployment/web", tf.Reason("Ready", "Held"))
	f.Marker()
	f.AwaitDistribution("hpa/web", tf.Chosen("asia", "eu", "us"), tf.Is(".spec.hold", ""))
	f.Asia.Get("hpa/web")
}
