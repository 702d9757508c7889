package kube_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// version is the object "a" with a UID and a resource version, written as "uid@version".
func version(text string) *kube.Object {
	uid, revision, _ := strings.Cut(text, "@")
	return &kube.Object{ObjectMeta: metav1.ObjectMeta{Name: "a", UID: types.UID(uid), ResourceVersion: revision}}
}

func newCache() *kube.Cache[string] {
	return &kube.Cache[string]{
		Query:   kube.Query{Resource: kube.ConfigMaps},
		Convert: func(o *kube.Object) (*string, error) { return new(string(o.UID) + "@" + o.ResourceVersion), nil },
		Changed: func(types.NamespacedName, *string, *string) {},
	}
}

func TestAWriterReadsItsOwnWrites(t *testing.T) {
	for name, c := range map[string]struct{ steps, want string }{
		"a reply before its event":                  {"reply x@5, event x@4", "x@5"},
		"a reply after the object's deletion":       {"event x@5, deleted x@6, reply x@5", ""},
		"a deletion before earlier events":          {"event x@4, delete x@0, event x@5", ""},
		"a namesake after a deletion":               {"event x@4, delete x@0, event x@5, deleted x@6, event y@7", "y@7"},
		"a namesake's reply before the old events":  {"event x@4, delete x@0, reply y@7, event x@5, deleted x@6", "y@7"},
		"the deletion of another UID":               {"event y@7, delete x@0", "y@7"},
		"a reply while a list is on its way":        {"listing @, reply x@9, list x@5", "x@9"},
		"a creation while a list is on its way":     {"listing @, reply x@9, empty @5", "x@9"},
		"a deletion while a list is on its way":     {"event x@4, listing @, delete x@0, list x@4", ""},
		"a page of a list that has not ended":       {"event x@4, listing @, page x@5", "x@4"},
		"a page of a list that failed":              {"event x@4, listing @, page x@5, listing @, empty @6", ""},
		"a reply after its object's page":           {"event x@4, listing @, page x@4, reply x@9, empty @5", "x@9"},
		"a deletion after its object's page":        {"event x@4, listing @, page x@4, delete x@0, empty @5", ""},
		"a list of a server that has been restored": {"event x@9, listing @, list x@3", "x@3"},
	} {
		cache := newCache()
		for step := range strings.SplitSeq(c.steps, ", ") {
			verb, text, _ := strings.Cut(step, " ")
			o := version(text)
			var err error
			switch verb {
			case "reply":
				cache.Note(o)
			case "delete":
				cache.NoteDeleted("", o.Name, o.UID)
			case "event":
				err = cache.Apply(watch.Modified, o)
			case "deleted":
				err = cache.Apply(watch.Deleted, o)
			case "listing":
				cache.Listing()
			case "list":
				err = cache.Page([]*kube.Object{o})
				cache.Replace(o.ResourceVersion)
			case "page":
				err = cache.Page([]*kube.Object{o})
			case "empty":
				cache.Replace(o.ResourceVersion)
			}
			if err != nil {
				t.Fatal(err)
			}
		}
		if got := cache.Get("", "a"); (got == nil) != (c.want == "") || got != nil && *got != c.want {
			t.Errorf("%s: the cache holds %v, want %q", name, cache.All(), c.want)
		}
	}
}

func TestReflects(t *testing.T) {
	cache := newCache()
	if err := cache.Page([]*kube.Object{version("x@4")}); err != nil {
		t.Fatal(err)
	}
	cache.Replace("5")
	for name, c := range map[string]struct {
		list    []*kube.Object
		version string
		want    bool
	}{
		"the same":                   {[]*kube.Object{version("x@4")}, "9", true},
		"an unseen change":           {[]*kube.Object{version("x@7")}, "9", false},
		"an unseen deletion":         {nil, "9", false},
		"a list from before it came": {nil, "3", true},
	} {
		if got := cache.Reflects(c.list, c.version); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestABrokenWatchIsAnErrorUntilItIsMended(t *testing.T) {
	var watches atomic.Int32
	mend := make(chan struct{})
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch {
		case r.URL.Query().Get("watch") == "" && watches.Load() > 0:
			<-mend
			fallthrough
		case r.URL.Query().Get("watch") == "":
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
		case watches.Add(1) == 1:
			fmt.Fprint(w, `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`)
		default:
			w.(http.Flusher).Flush()
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	cache, states := newCache(), make(chan error, 10)
	cache.StateChanged = func(err error) { states <- err }
	client.Watch(ctx, cache.Query, cache)
	for i, want := range []error{nil, kube.ErrNotSynced, nil} {
		select {
		case got := <-states:
			if !errors.Is(got, want) {
				t.Errorf("state %d is %v, want %v", i, got, want)
			}
		case <-ctx.Done():
			t.Errorf("state %d never came", i)
		}
		if i == 1 {
			close(mend)
		}
	}
}

func TestABrokenWatchResumesWithoutAList(t *testing.T) {
	requests := make(chan string, 10)
	var watches atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Get("watch") == "" {
			requests <- "list"
			fmt.Fprint(w, `{"metadata": {"resourceVersion": "1"}, "items": []}`)
			return
		}
		requests <- "watch from " + r.URL.Query().Get("resourceVersion")
		switch watches.Add(1) {
		case 1:
			fmt.Fprint(w, `{"type": "ADDED", "object": {"metadata": {"name": "a", "resourceVersion": "5"}}}`)
			fmt.Fprint(w, `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "InternalError", "code": 500}}`)
		case 2:
			w.WriteHeader(http.StatusBadGateway)
		case 3:
			fmt.Fprint(w, `{"type": "ADDED", "object": {"meta`)
		case 4:
			w.WriteHeader(http.StatusGone)
		default:
			<-r.Context().Done()
		}
	}))
	defer server.Close()
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	cache := newCache()
	client.Watch(ctx, cache.Query, cache)
	for i, want := range []string{"list", "watch from 1", "watch from 5", "watch from 5", "watch from 5", "list"} {
		select {
		case got := <-requests:
			if got != want {
				t.Errorf("request %d is a %s, want a %s", i, got, want)
			}
		case <-ctx.Done():
			t.Errorf("request %d never came", i)
		}
	}
}
