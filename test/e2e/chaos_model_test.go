package e2e

import (
	"errors"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/google/go-cmp/cmp"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

// expected is the model: what each member should hold. follows says which copies of workloads bring what they use.
func (c *chaos) expected(follows func(workload chaosObject, copy string) bool) map[string]string {
	want := map[string]string{}
	add := func(ref, member string) bool {
		o, copy := c.objects[ref], ref+" in "+member
		if len(o.regions) > 0 && !slices.Contains(o.regions, member) || c.own[copy] != "" {
			return false
		}
		if want[copy] = o.description(); member == "us" && isLocal(ref) {
			want[copy] += c.suffix
		}
		return true
	}
	for ref, o := range c.objects {
		for _, member := range chaosMembers {
			placed, matched := c.placements[o.group]
			if (!matched || slices.Contains(placed, member)) && add(ref, member) && o.uses != "" && follows(o, ref+" in "+member) {
				add(o.uses, member)
			}
		}
	}
	return want
}

func (o chaosObject) description() string {
	_, uses, _ := strings.Cut(o.uses, "/")
	return o.value + " " + o.value + " " + uses + " "
}

// describeForChaos returns an object's value as its label and its body have it, what it uses, and its suffix.
func describeForChaos(o *unstructured.Unstructured) string {
	body := tf.Field(o, ".data.value") + strings.TrimPrefix(tf.Field(o, tf.Image), "app:")
	switch o.GetKind() {
	case "Secret":
		data, _, _ := unstructured.NestedMap(o.Object, "data")
		body = strings.Join(slices.Sorted(maps.Keys(data)), ",")
	case "Gadget":
		body = "v" + tf.Field(o, ".spec.size")
	case "Namespace", "CustomResourceDefinition":
		body = o.GetLabels()["value"]
	}
	if o.GetDeletionTimestamp() != nil {
		body += " terminating"
	}
	return o.GetLabels()["value"] + " " + body + " " + tf.Field(o, ".spec.template.spec.containers[0].envFrom[0].*.name") + " " + o.GetLabels()["suffix"]
}

// stored returns the test's objects in a cluster, by ref.
func (c *chaos) stored(cluster *tf.Cluster) map[string]*unstructured.Unstructured {
	objects := map[string]*unstructured.Unstructured{}
	for _, resource := range []string{"namespace", "crd", "configmap", "secret", "deployment", "statefulset"} {
		for _, o := range cluster.In("").List(resource, "group") {
			objects[resource+"/"+o.GetName()] = &o
		}
	}
	// These cannot be listed without their CRD.
	for _, ref := range chaosContents[chaosCRD] {
		if o, err := cluster.TryGet(ref); err == nil {
			objects[ref] = o
		} else if !apierrors.IsNotFound(err) && !meta.IsNoMatchError(err) {
			c.t.Fatal(err)
		}
	}
	return objects
}

// approveAll approves each hold, and returns an error if there was one.
func (c *chaos) approveAll() error {
	ids := map[string]bool{}
	for _, record := range slices.Concat(c.Hub.In("").List("distributions.flotilla.dev"), c.Hub.List("clusterdistributions.flotilla.dev")) {
		if id := tf.Field(&record, ".spec.hold.id"); id != "" {
			ids[id] = true
		}
	}
	var errs []error
	for id := range ids {
		// It may have been released or judged anew by now.
		result := c.Flotilla("approve", id)
		if errs = append(errs, errors.New(result.String())); result.Code == 0 {
			c.counts["approvals"]++
		}
	}
	return errors.Join(errs...)
}

// check mends every fault, approves every hold, and requires each invariant.
func (c *chaos) check() {
	c.mendAll()
	c.counts["checks"]++
	c.Marker()
	copies := func() (descriptions, uids map[string]string) {
		descriptions, uids = map[string]string{}, map[string]string{}
		for _, m := range c.Members {
			for ref, o := range c.stored(m.Cluster) {
				descriptions[ref+" in "+m.Name], uids[ref+" in "+m.Name] = describeForChaos(o), string(o.GetUID())
			}
		}
		return descriptions, uids
	}
	got, uids := copies()
	for copy, uid := range c.stateful {
		if uids[copy] != uid {
			c.t.Fatalf("%s may hold data, and was deleted without an approval", copy)
		}
	}

	want := c.expected(func(chaosObject, string) bool { return true })
	tf.Eventually(c.t, "the hub and the members to match the model", func() error {
		if err := c.approveAll(); err != nil {
			return err
		}
		acknowledged, stored := map[string]string{}, map[string]string{}
		for ref, o := range c.objects {
			acknowledged[ref] = o.description()
		}
		for ref, o := range c.stored(c.Hub.Cluster) {
			stored[ref] = describeForChaos(o)
		}
		got, uids = copies()
		if mismatch := cmp.Diff(acknowledged, stored) + cmp.Diff(want, got); mismatch != "" {
			return errors.New("-model +found:\n" + mismatch)
		}
		// A removal that is still on its way could otherwise strike a copy that is counted as wanted from here on.
		// A pending or failed copy is yet to be tried, even where the member's own object will stay in its place.
		if status := c.Flotilla("status", "-A").Stdout; regexp.MustCompile(`Removing|\(deleted\)|Pending|Failed`).MatchString(status) {
			return errors.New(status)
		}
		return nil
	})
	for copy, uid := range c.wanted {
		if uids[copy] != uid {
			c.t.Fatalf("%s was wanted throughout, and has been deleted and made again", copy)
		}
	}
	c.stateful = map[string]string{}
	for copy := range want {
		c.wanted[copy] = uids[copy]
		if strings.HasPrefix(copy, "statefulset/") || strings.HasPrefix(copy, "crd/") {
			c.stateful[copy] = uids[copy]
		}
	}
	for ref, o := range c.objects {
		o.usedAtCheck = true
		c.objects[ref] = o
	}
	for _, m := range c.Members {
		for _, ref := range []string{"configmap/local", "configmap/taken"} {
			if version := c.own[ref+" in "+m.Name]; version != "" {
				m.Get(ref, tf.Is(".metadata.resourceVersion", version))
			}
		}
	}
}
