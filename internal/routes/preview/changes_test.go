package preview

import (
	"fmt"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
)

func TestMembersWithTheSameChangeAreGrouped(t *testing.T) {
	parse := func(text string) (object map[string]any) {
		if err := yaml.Unmarshal([]byte(text), &object); err != nil {
			t.Fatal(err)
		}
		return object
	}
	for name, c := range map[string]struct {
		// Each is a member, its copy, and what that becomes.
		edits      [][3]string
		want, show string
	}{
		"other fields differ":   {[][3]string{{"m2", "{a: 1, in: m2}", "{a: 2, in: m2}"}, {"m1", "{a: 1, in: m1}", "{a: 2, in: m1}"}}, "[m1 m2]", "in: m1"},
		"the new value differs": {[][3]string{{"m2", "{a: 1}", "{a: 2}"}, {"m1", "{a: 1}", "{a: '2'}"}}, "[m1][m2]", `"2"`},
		"the old value differs": {[][3]string{{"m1", "{a: 0}", "{a: 2}"}, {"m2", "{a: 1}", "{a: 2}"}}, "[m1][m2]", "a: 0"},
		"null is not absent":    {[][3]string{{"m1", "{a: 1}", "{a: 2, b: null}"}, {"m2", "{a: 1}", "{a: 2}"}}, "[m1][m2]", "b: null"},
		"the index differs":     {[][3]string{{"m3", "{a: [1]}", "{a: [2]}"}, {"m2", "{a: [0, 1]}", "{a: [0, 2]}"}, {"m1", "{a: [1]}", "{a: [2]}"}}, "[m1 m2 m3]", "- 2"},
	} {
		all, got := changes{}, ""
		for _, e := range c.edits {
			change := edit(hubapi.Update, "", parse(e[1]), parse(e[2]))
			all.add(e[0], change.key(), change)
		}
		groups := all.group()
		for _, g := range groups {
			got += fmt.Sprint(g.Clusters)
		}
		if got != c.want || !strings.Contains(groups[0].Diff, c.show) {
			t.Errorf("%s: got %s, and the first diff is\n%s", name, got, groups[0].Diff)
		}
	}
}
