package kube_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// follow has a cache follow a server that answers a list through page, and a watch through stream.
func follow(t *testing.T, cache *kube.Cache[kube.Object], page func(w http.ResponseWriter, next string), stream func(http.ResponseWriter)) context.Context {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		if r.URL.Query().Get("watch") == "" {
			page(w, r.URL.Query().Get("continue"))
			return
		}
		stream(w)
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}))
	t.Cleanup(server.Close)
	client, err := kube.NewClient(&rest.Config{Host: server.URL}, nil)
	if err != nil {
		t.Fatal(err)
	}
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	t.Cleanup(stop)
	cache.Query.Resource, cache.Convert = kube.ConfigMaps, func(o *kube.Object) (*kube.Object, error) { return o, nil }
	client.Watch(ctx, cache.Query, cache)
	return ctx
}

func onePage(items string) func(http.ResponseWriter, string) {
	return func(w http.ResponseWriter, _ string) {
		fmt.Fprintf(w, `{"items": [%s], "metadata": {"resourceVersion": "1"}}`, items)
	}
}

func TestOnlyAWholeListCounts(t *testing.T) {
	var lists atomic.Int32
	changes := make(chan string, 10)
	cache := &kube.Cache[kube.Object]{
		Changed:      func(name types.NamespacedName, _, _ *kube.Object) { changes <- name.Name },
		StateChanged: func(err error) { changes <- fmt.Sprint(err) },
	}
	const page = `{"metadata": {"resourceVersion": "9", "continue": %q}, "items": [{"metadata": {"name": "%s%d", "uid": "u", "resourceVersion": "5"}}]}`
	ctx := follow(t, cache, func(w http.ResponseWriter, next string) {
		switch {
		case next == "":
			fmt.Fprintf(w, page, "more", "a", lists.Add(1))
		case lists.Load() == 1:
			w.WriteHeader(http.StatusGone)
			fmt.Fprint(w, `{"apiVersion": "v1", "kind": "Status", "status": "Failure", "reason": "Expired", "code": 410, "message": "expired"}`)
		default:
			fmt.Fprintf(w, page, "", "b", lists.Load())
		}
	}, func(http.ResponseWriter) {})
	for _, want := range []string{"expired", "a2", "b2", "<nil>"} {
		select {
		case got := <-changes:
			if got != want {
				t.Fatalf("got %s, want %s", got, want)
			}
		case <-ctx.Done():
			t.Fatalf("%s never came", want)
		}
	}
}

func TestListsAndWatchesKeepEachObjectAsItWasSent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	sent := make([]string, 200)
	for i := range sent {
		sent[i] = fmt.Sprintf(`{"data": {"k": "%s"}, "metadata": {"name": "o%d", "uid": "u", "resourceVersion": "%d"}}`, strings.Repeat(`}\",`, random.IntN(1<<(i%15))), i, i+1)
		if i%3 == 0 {
			var indented bytes.Buffer
			_ = json.Indent(&indented, []byte(sent[i]), "", "\t")
			sent[i] = indented.String()
		}
	}
	got := make(chan *kube.Object, len(sent))
	cache := &kube.Cache[kube.Object]{Changed: func(_ types.NamespacedName, _, o *kube.Object) { got <- o }}
	const listed = 20
	ctx := follow(t, cache, onePage(" "+strings.Join(sent[:listed], " ,\r\n")), func(w http.ResponseWriter) {
		var stream bytes.Buffer
		for i, object := range sent[listed:] {
			fmt.Fprintf(&stream, []string{`{"type":"ADDED","object":%s}` + "\n", `{ "object" :` + "\r\n" + ` %s , "type": "ADDED" }`}[i%2], object)
		}
		for stream.Len() > 0 {
			_, _ = w.Write(stream.Next(random.IntN(9000)))
			w.(http.Flusher).Flush()
		}
	})
	objects := make([]*kube.Object, len(sent))
	for i := range sent {
		select {
		case objects[i] = <-got:
		case <-ctx.Done():
			t.Fatalf("object %d never came", i)
		}
	}
	for i, o := range objects {
		if o.Name != fmt.Sprint("o", i) || string(o.Raw) != sent[i] {
			t.Errorf("object %d is %s: %.200q", i, o.Name, o.Raw)
		}
	}
}

func TestAnEventThatIsNoObjectIsReported(t *testing.T) {
	for event, want := range map[string]string{
		`{"type": "ADDED"}`: "has no object",
		`{"type": "ADDED", "object": {"metadata": {"name": 1}}}`: "/metadata/name",
	} {
		states := make(chan error, 100)
		cache := &kube.Cache[kube.Object]{StateChanged: func(err error) { states <- err }}
		ctx := follow(t, cache, onePage(""), func(w http.ResponseWriter) { _, _ = io.WriteString(w, event) })
		var err error
		for err == nil {
			select {
			case err = <-states:
			case <-ctx.Done():
				err = ctx.Err()
			}
		}
		if !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", event, err, want)
		}
	}
}
