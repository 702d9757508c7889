package e2e

import (
	"testing"

	tf "github.com/flotilla-k8s/flotilla/test/testfleet"
)

func TestDiffWithoutFilesShowsWhatMembersLack(t *testing.T) {
	t.Parallel()
	for name, start := range map[string]func(*testing.T) *tf.Fleet{
		"serve": func(t *testing.T) *tf.Fleet { return tf.New(t, tf.Options{Members: 2}) },
		"split": func(t *testing.T) *tf.Fleet { f, _ := tf.NewSplit(t, 2); return f },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := start(t).NewNamespace(t)
			eu, us := f.Members[0], f.Members[1]
			f.Hub.Apply(tf.ConfigMap("a", "1") + tf.ConfigMap("b", "1") + tf.ConfigMap("c", "1"))
			for _, ref := range []string{"configmap/a", "configmap/b", "configmap/c"} {
				f.AwaitReady(ref)
			}
			eu.Proxy.Forget()
			f.Flotilla("diff").Exits(0).Contains("No member would change")
			if asked := eu.Proxy.Requests(tf.Match{Resource: "configmaps"}); (len(asked) == 0) != (name == "serve") {
				t.Errorf("diff asked the member for %v", asked)
			}

			f.Flotilla("pause").OK()
			f.Hub.Apply(tf.ConfigMap("a", "2"))
			f.Flotilla("diff").Exits(1).Contains("/a\n  change in eu, us\n").Lacks("/b\n", "/c\n")
			f.Hub.Apply(tf.ConfigMap("a", "1") + `{apiVersion: flotilla.dev/v1alpha1, kind: Override, metadata: {name: o},
  spec: {resources: [{kind: ConfigMap, name: c}], rules: [{clusters: {names: [us]}, patch: {data: {more: "1"}}}]}}`)
			f.Flotilla("diff", "-n", f.Namespace).Exits(1).Contains("/c\n  change in us\n").Lacks("/a\n", "/b\n")
			f.Flotilla("diff", "-n", "default").Exits(0)

			eu.Delete("configmap/a")
			us.Patch("configmap/b", `{data: null}`)
			tf.Eventually(t, "drift shows", func() error { return f.Flotilla("diff").Has("/a\n  create in eu\n", "/b\n  change in us\n") })
			f.Flotilla("resume").OK()
			tf.Eventually(t, "all is delivered", func() error { return f.Flotilla("diff").Has("No member would change") })

			us.Proxy.Cut()
			f.Flotilla("diff").Exits(1).Contains("unknown in us").Lacks("in eu")
		})
	}
}
