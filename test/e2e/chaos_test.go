package e2e

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	tf "github.com/flotilla-k8s/flotilla/internal/testfleet"
)

// chaosObject is the model's idea of one hub object. The model shares no code with the engine.
type chaosObject struct {
	value string
	// group is the placement that matches it, and regions its own annotation; empty is all.
	group   string
	regions []string
}

type chaos struct {
	*tf.Fleet
	t      *testing.T
	random *rand.Rand

	objects    map[string]chaosObject
	placements map[string][]string
	// suffix is what an override adds in us.
	suffix string
	// wanted holds the copies that have been wanted at every moment since they were seen, with their UIDs.
	wanted map[string]string
	// own are the members' own objects, by resource version.
	own map[string]string

	deck   []string
	mend   []func()
	counts map[string]int
}

var (
	chaosMembers = []string{"eu", "us", "asia"}
	chaosNames   = strings.Fields("configmap/a configmap/b configmap/c configmap/d configmap/taken secret/e secret/f deployment/g deployment/h deployment/i")
)

// TestChaos makes random changes among random faults, and checks the members against a model.
// FLOTILLA_CHAOS_FAULTS sets its length, and FLOTILLA_SEED its course.
func TestChaos(t *testing.T) {
	t.Parallel()
	faults := numberFromEnv(t, "FLOTILLA_CHAOS_FAULTS", 16)
	fleet := tf.New(t, tf.Options{Members: 3, ControllerArgs: []string{"--guard-max-removals=1000000", "--deletion-wait=1s", "--cluster-monitor-period=500ms"}})
	c := &chaos{Fleet: fleet.NewNamespace(t), t: t, random: rand.New(rand.NewPCG(seedFor(t), 0)), objects: map[string]chaosObject{},
		placements: map[string][]string{}, wanted: map[string]string{}, own: map[string]string{}, counts: map[string]int{}}
	c.Await("namespace/" + c.Namespace)
	for _, m := range c.Members {
		c.own["configmap/local in "+m.Name] = m.Apply(tf.ConfigMap("local", "theirs")).GetResourceVersion()
	}
	c.own["configmap/taken in eu"] = c.EU.Apply(tf.ConfigMap("taken", "theirs")).GetResourceVersion()
	for _, group := range []string{"red", "blue"} {
		c.place(group)
	}
	for _, name := range chaosNames {
		c.apply(name)
	}
	c.check()

	for done := 1; done <= faults; done++ {
		c.edit()
		c.fault()
		for range 1 + c.random.IntN(4) {
			c.edit()
			// The engine gets time to act in the fault, or none.
			time.Sleep(time.Duration(c.random.IntN(3)*c.random.IntN(300)) * time.Millisecond)
		}
		if len(c.mend) > 0 && c.random.IntN(2) == 0 {
			c.mend[0]()
			c.mend = c.mend[1:]
		}
		if done%8 == 0 || done == faults {
			c.check()
		}
	}
	c.AwaitQuiet()
	t.Logf("no violation in %d faults: %v", faults, c.counts)
}

func (c *chaos) someMembers() (names []string) {
	for _, name := range chaosMembers {
		if c.random.IntN(3) > 0 {
			names = append(names, name)
		}
	}
	return names
}

func (c *chaos) edit() {
	c.counts["changes"]++
	name := chaosNames[c.random.IntN(len(chaosNames))]
	_, exists := c.objects[name]
	switch n := c.random.IntN(10); {
	case n < 2 && exists:
		c.Hub.Delete(name)
		delete(c.objects, name)
	case n == 2:
		c.place([]string{"red", "blue"}[c.random.IntN(2)])
	case n == 3:
		c.suffix = fmt.Sprint("s", c.random.IntN(100))
		c.Hub.Apply(`{apiVersion: flotilla.dev/v1alpha1, kind: Override, metadata: {name: us},
  spec: {resources: [{labelSelector: {matchExpressions: [{key: group, operator: Exists}]}}], rules: [{clusters: {names: [us]}, patch: {metadata: {labels: {suffix: %s}}}}]}}`, c.suffix)
	default:
		c.apply(name)
	}
	want := c.expected()
	maps.DeleteFunc(c.wanted, func(copy, _ string) bool { return want[copy] == "" })
}

func (c *chaos) place(group string) {
	c.placements[group] = append(c.someMembers(), "nowhere")
	c.Hub.Apply(guardedPlacement(group, fmt.Sprintf("resources: [{labelSelector: {matchLabels: {group: %s}}}], clusters: {names: [%s]}", group, strings.Join(c.placements[group], ","))))
}

func (c *chaos) apply(ref string) {
	o, exists := c.objects[ref]
	if !exists {
		// An object whose deletion still waits for a member cannot be made again yet.
		if _, err := c.Hub.TryGet(ref); !apierrors.IsNotFound(err) {
			return
		}
		o.group = []string{"red", "blue", "none"}[c.random.IntN(3)]
	}
	o.value = fmt.Sprint("v", c.counts["changes"])
	if c.random.IntN(3) == 0 {
		o.regions = c.someMembers()
	}
	selector := "region"
	if len(o.regions) > 0 {
		selector += " in (" + strings.Join(o.regions, ",") + ")"
	}
	kind, name, _ := strings.Cut(ref, "/")
	metadata := fmt.Sprintf("metadata: {name: %s, labels: {group: %s, value: %s}, annotations: {flotilla.dev/clusters: %q}}", name, o.group, o.value, selector)
	c.Hub.Apply(map[string]string{
		"configmap": "{apiVersion: v1, kind: ConfigMap, %[1]s, data: {value: %[3]s}}",
		"secret":    "{apiVersion: v1, kind: Secret, %[1]s, type: Opaque, data: {%[3]s: eA==}}",
		"deployment": `{apiVersion: apps/v1, kind: Deployment, %[1]s, spec: {replicas: 1, selector: {matchLabels: {app: %[2]s}},
  template: {metadata: {labels: {app: %[2]s}}, spec: {containers: [{name: app, image: "app:%[3]s"}]}}}}`,
	}[kind], metadata, name, o.value)
	c.objects[ref] = o
}

func (c *chaos) fault() {
	m := c.Members[c.random.IntN(len(c.Members))]
	verb := tf.Match{Verb: []string{"", "write", "list", "delete"}[c.random.IntN(4)]}
	// They are dealt like cards, so that even a short run has every kind.
	if len(c.deck) == 0 {
		c.deck = []string{"hub killed", "member killed", "cut", "slow", "429", "500", "expired watch", "dropped connections", "drift"}
		c.random.Shuffle(len(c.deck), func(i, j int) { c.deck[i], c.deck[j] = c.deck[j], c.deck[i] })
	}
	kind := c.deck[0]
	c.deck = c.deck[1:]
	c.counts[kind]++
	switch kind {
	case "hub killed":
		c.Hub.Restart()
	case "member killed":
		c.mendAll()
		m.Kill()
		c.mend = append(c.mend, m.Start)
	case "cut":
		m.Proxy.Cut()
		c.mend = append(c.mend, m.Proxy.Heal)
	case "slow":
		c.mend = append(c.mend, m.Proxy.Delay(verb, time.Duration(200+c.random.IntN(2000))*time.Millisecond))
	case "429":
		c.mend = append(c.mend, m.Proxy.Fail(verb, http.StatusTooManyRequests))
	case "500":
		c.mend = append(c.mend, m.Proxy.Fail(verb, http.StatusInternalServerError))
		m.Proxy.DropConnections()
	case "expired watch":
		c.mend = append(c.mend, m.Proxy.Answer(tf.Match{Verb: "watch"}, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintln(w, `{"type":"ERROR","object":{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Expired","code":410}}`)
		}))
		m.Proxy.DropConnections()
	case "dropped connections":
		m.Proxy.DropConnections()
	case "drift":
		// The member may be down, or lack the copy.
		_ = m.TryPatch("configmap/"+[]string{"a", "b", "c"}[c.random.IntN(3)], `{data: {value: drifted}}`)
	}
}

func (c *chaos) mendAll() {
	for _, mend := range c.mend {
		mend()
	}
	c.mend = nil
}

// expected is the model: what each member should hold.
func (c *chaos) expected() map[string]string {
	want := map[string]string{}
	for ref, o := range c.objects {
		for _, member := range chaosMembers {
			placed, matched := c.placements[o.group]
			copy := ref + " in " + member
			if matched && !slices.Contains(placed, member) || len(o.regions) > 0 && !slices.Contains(o.regions, member) || c.own[copy] != "" {
				continue
			}
			if want[copy] = o.value + " " + o.value + " "; member == "us" {
				want[copy] += c.suffix
			}
		}
	}
	return want
}

// describeForChaos returns an object's value as its label and its body have it, and its suffix.
func describeForChaos(o *unstructured.Unstructured) string {
	body := tf.Field(o, ".data.value") + strings.TrimPrefix(tf.Field(o, tf.Image), "app:")
	if o.GetKind() == "Secret" {
		data, _, _ := unstructured.NestedMap(o.Object, "data")
		body = strings.Join(slices.Sorted(maps.Keys(data)), ",")
	}
	return o.GetLabels()["value"] + " " + body + " " + o.GetLabels()["suffix"]
}

func (c *chaos) held(cluster *tf.Cluster, visit func(name string, o *unstructured.Unstructured)) {
	for _, resource := range []string{"configmap", "secret", "deployment"} {
		for _, o := range cluster.List(resource+"s", "group") {
			visit(resource+"/"+o.GetName(), &o)
		}
	}
}

// check mends every fault, and requires each invariant.
func (c *chaos) check() {
	c.mendAll()
	c.counts["checks"]++
	want, uids := c.expected(), map[string]string{}
	tf.Eventually(c.t, "the hub and the members to match the model", func() error {
		acknowledged, stored, got := map[string]string{}, map[string]string{}, map[string]string{}
		for ref, o := range c.objects {
			acknowledged[ref] = o.value + " " + o.value + " "
		}
		c.held(c.Hub.Cluster, func(ref string, o *unstructured.Unstructured) { stored[ref] = describeForChaos(o) })
		for _, m := range c.Members {
			c.held(m.Cluster, func(ref string, o *unstructured.Unstructured) {
				got[ref+" in "+m.Name], uids[ref+" in "+m.Name] = describeForChaos(o), string(o.GetUID())
			})
		}
		if mismatch := cmp.Diff(acknowledged, stored) + cmp.Diff(want, got); mismatch != "" {
			return errors.New("-model +found:\n" + mismatch)
		}
		// A removal that is still on its way could otherwise strike a copy that is counted as wanted from here on.
		if pending := c.Flotilla("status"); strings.Contains(pending.Stdout, "Removing") || strings.Contains(pending.Stdout, "(deleted)") {
			return errors.New(pending.Stdout)
		}
		return nil
	})
	for copy, uid := range c.wanted {
		if uids[copy] != uid {
			c.t.Fatalf("%s was wanted throughout, and has been deleted and made again", copy)
		}
	}
	for copy := range want {
		c.wanted[copy] = uids[copy]
	}
	for _, m := range c.Members {
		for _, ref := range []string{"configmap/local", "configmap/taken"} {
			if version := c.own[ref+" in "+m.Name]; version != "" {
				m.Get(ref, tf.Is(".metadata.resourceVersion", version))
			}
		}
	}
}
