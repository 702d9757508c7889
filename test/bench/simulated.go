package main

import (
	"context"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/hubapi"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// simulated stands in for a member, so that a thousand fit on one machine. It stores what is applied, with its
// managedFields, and reports it to watches. It validates nothing, and fills in no defaults.
type simulated struct {
	name  string
	delay time.Duration

	mu        sync.Mutex
	objects   map[place]*stored
	version   int
	history   []change                 // up to version
	grown     map[string]chan struct{} // by resource
	observers map[place]func(_ types.NamespacedName, before, after *int)
	writes    int
}

// keptChanges is how far a watch may fall behind.
const keptChanges = 4096

type place struct{ resource, namespace, name string }

func (p place) covers(other place) bool {
	return p.resource == other.resource && (p.namespace == "" || p.namespace == other.namespace)
}

type change struct {
	place  place
	event  string
	object *stored
}

var requestInfo = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// simulate serves a simulated member, on a port of its own, until ctx ends.
func simulate(ctx context.Context, name string, delay time.Duration) (*server, error) {
	s := &simulated{name: name, delay: delay, objects: map[place]*stored{}, version: 1, grown: map[string]chan struct{}{}, observers: map[place]func(types.NamespacedName, *int, *int){}}
	listener := httptest.NewUnstartedServer(s)
	listener.EnableHTTP2, listener.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	listener.StartTLS()
	context.AfterFunc(ctx, func() { _ = listener.Config.Close() })
	config := &rest.Config{Host: listener.URL}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	client, err := kube.NewClient(config, nil)
	return &server{name: name, config: config, client: client, simulated: s}, err
}

// register does for a simulated member what join does for a real one.
func register(ctx context.Context, hub *kube.Client, m *server) error {
	if _, err := hub.Create(ctx, kube.Secrets, v1alpha1.SystemNamespace, corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: m.name},
		Data: map[string][]byte{hubapi.KeyToken: []byte("simulated"), hubapi.KeyCA: m.config.CAData},
	}); err != nil {
		return err
	}
	_, err := hub.Create(ctx, kube.Clusters, "", v1alpha1.Cluster{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Cluster"}, ObjectMeta: metav1.ObjectMeta{Name: m.name},
		Spec: v1alpha1.ClusterSpec{Server: m.config.Host, SecretRef: &corev1.LocalObjectReference{Name: m.name}},
	})
	return err
}

// observe has changed told the round of each object that is written in a namespace. It costs less than a watch.
func (s *simulated) observe(in place, changed func(_ types.NamespacedName, before, after *int)) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.observers[in] = changed
}

func (s *simulated) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	info, err := requestInfo.NewRequestInfo(r)
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	at := place{info.Resource, info.Namespace, info.Name}
	switch info.Verb {
	case "watch":
		s.watch(w, r, at)
		return
	case "patch", "delete":
		time.Sleep(s.delay)
	}
	body, _ := io.ReadAll(r.Body)
	if reply := s.answer(info, at, body, strings.Contains(r.URL.RawQuery, "dryRun")); reply != nil {
		_, _ = w.Write(reply)
	} else {
		hubapi.WriteError(w, hubapi.Errorf(http.StatusNotFound, metav1.StatusReasonNotFound, "not found"))
	}
}

func (s *simulated) answer(info *request.RequestInfo, at place, body []byte, dryRun bool) []byte {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch {
	case info.Path == "/metrics":
		return fmt.Appendf(nil, "apiserver_request_total{verb=\"APPLY\"} %d\n", s.writes)
	case !info.IsResourceRequest:
		return []byte(`{"gitVersion": "simulated"}`)
	case info.Name == metav1.NamespaceSystem:
		return fmt.Appendf(nil, `{"apiVersion": "v1", "kind": "Namespace", "metadata": {"uid": %q}}`, s.name)
	case info.Verb == "list":
		var items []json.RawMessage
		if at.resource != pods.Resource && at.resource != "events" {
			for other, object := range s.objects {
				if at.covers(other) {
					items = append(items, object.appendTo(nil))
				}
			}
		}
		list, _ := json.Marshal(map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(s.version)}, "items": items})
		return list
	case info.Verb == "patch":
		object, err := apply(at, body, s.objects[at])
		if err != nil {
			return nil
		} else if !dryRun {
			s.write(at, object)
			s.rollOut(at, object.generation, 0)
			object = s.objects[at]
		}
		return object.appendTo(nil)
	case s.objects[at] == nil:
		return nil
	case info.Verb == "delete":
		defer s.write(at, nil)
	}
	return s.objects[at].appendTo(nil)
}

// write stores an object or, with nil, deletes it.
func (s *simulated) write(at place, object *stored) {
	var before, after *int
	if old := s.objects[at]; old != nil {
		before = &old.round
	}
	if s.writes++; object != nil {
		after = &object.round
		s.record(at, "MODIFIED", *object)
	} else {
		s.record(at, "DELETED", *s.objects[at])
		delete(s.objects, at)
	}
	if changed := s.observers[place{resource: at.resource, namespace: at.namespace}]; changed != nil {
		changed(types.NamespacedName{}, before, after)
	}
}

func (s *simulated) record(at place, event string, object stored) {
	s.version++
	object.version, s.objects[at] = s.version, &object
	s.history = append(s.history[max(len(s.history)-keptChanges, 0):], change{at, event, &object})
	if grown := s.grown[at.resource]; grown != nil {
		close(grown)
		delete(s.grown, at.resource)
	}
}

// rollOut takes a Deployment through its statuses from the one at that index on, unless it changes meanwhile.
func (s *simulated) rollOut(at place, generation, index int) {
	if at.resource != deployments.Resource || index == len(rollout) {
		return
	}
	time.AfterFunc(rollout[index].after, func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		if object := s.objects[at]; object != nil && object.generation == generation {
			next := *object
			next.observed, next.status = generation, rollout[index].status
			s.record(at, "MODIFIED", next)
			s.rollOut(at, generation, index+1)
		}
	})
}

// setStatus changes an object's status, as its controller would.
func (s *simulated) setStatus(at place, status string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	next := *s.objects[at]
	next.status = status
	s.record(at, "MODIFIED", next)
}

func (s *simulated) watch(w http.ResponseWriter, r *http.Request, at place) {
	seen, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	var events []byte
	for {
		s.mu.Lock()
		if s.grown[at.resource] == nil {
			s.grown[at.resource] = make(chan struct{})
		}
		history, grown, behind := s.history, s.grown[at.resource], s.version-seen
		seen = s.version
		s.mu.Unlock()
		if behind > len(history) {
			_, _ = io.WriteString(w, `{"type": "ERROR", "object": {"kind": "Status", "status": "Failure", "reason": "Expired", "code": 410}}`)
			return
		}
		events = events[:0]
		for _, c := range history[len(history)-behind:] {
			if at.covers(c.place) {
				events = append(c.object.appendTo(fmt.Appendf(events, `{"type":%q,"object":`, c.event)), "}\n"...)
			}
		}
		_, _ = w.Write(events)
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case <-grown:
		}
	}
}
