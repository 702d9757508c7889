package preview

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"reflect"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/flotilla-k8s/flotilla/internal/hubapi"
)

// change is what would happen to some members' copies of one object. The zero value is nothing.
type change struct {
	hubapi.Change
	// before and after are the first member's copy, as it is shown. Their Diff is costly, so it is made last.
	before, after map[string]any
}

func notice(action hubapi.Action, message string) change {
	return change{Change: hubapi.Change{Action: action, Message: message}}
}

// edit is a change with a diff. before is nil for a creation.
func edit(action hubapi.Action, message string, before, after map[string]any) change {
	c := notice(action, message)
	c.before, c.after = shown(before, after)
	return c
}

// key is equal for changes of the same fields from and to the same values.
func (c change) key() string {
	var key strings.Builder
	fmt.Fprintf(&key, "%s%q", c.Action, c.Message)
	writeDifferences(&key, c.before, c.after)
	return key.String()
}

func writeDifferences(w io.Writer, before, after any) {
	was, wasMap := before.(map[string]any)
	is, isMap := after.(map[string]any)
	old, wasList := before.([]any)
	items, isList := after.([]any)
	field := func(name, before, after any) {
		if !reflect.DeepEqual(before, after) {
			_, _ = fmt.Fprintf(w, "%#v{", name)
			writeDifferences(w, before, after)
			_, _ = io.WriteString(w, "}")
		}
	}
	switch {
	case wasMap && isMap:
		for _, name := range sets.List(sets.KeySet(was).Union(sets.KeySet(is))) {
			before, had := was[name]
			after, has := is[name]
			// A null field shows, unlike one that is absent.
			if had != has {
				_, _ = fmt.Fprintf(w, "%q%t", name, has)
			}
			field(name, before, after)
		}
	case wasList && isList && len(old) == len(items):
		for i := range items {
			field(i, old[i], items[i])
		}
	default:
		_ = json.NewEncoder(w).Encode([]any{before, after}) // they came from JSON
	}
}

// changes gathers one object's changes, by key.
type changes map[string]*change

func (all changes) add(member, key string, c change) {
	same := all[key]
	switch {
	case same == nil:
		c.Clusters, all[key] = []string{member}, &c
	case member < same.Clusters[0]:
		same.Clusters, same.before, same.after = slices.Insert(same.Clusters, 0, member), c.before, c.after
	default:
		same.Clusters = append(same.Clusters, member)
	}
}

// group merges the members that get the same change. Lines that do not change may differ between them.
func (all changes) group() []hubapi.Change {
	groups, index := []hubapi.Change{}, map[[3]string]int{}
	for _, c := range slices.SortedFunc(maps.Values(all), func(a, b *change) int {
		return cmp.Or(slices.Index(hubapi.Actions, a.Action)-slices.Index(hubapi.Actions, b.Action), cmp.Compare(a.Clusters[0], b.Clusters[0]))
	}) {
		c.Diff = unified(c.before, c.after)
		lines := [3]string{string(c.Action), c.Message, changedLines(c.Diff)}
		if i, seen := index[lines]; seen {
			groups[i].Clusters = append(groups[i].Clusters, c.Clusters...)
		} else {
			index[lines], groups = len(groups), append(groups, c.Change)
		}
	}
	for _, g := range groups {
		slices.Sort(g.Clusters)
	}
	return groups
}
