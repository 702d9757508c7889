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
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

// simulated stands in for a member, so that hundreds fit on one machine. It stores what is
// applied and reports it to watches. It validates nothing, fills in no defaults and tracks no fields.
type simulated struct {
	name  string
	delay time.Duration

	mu      sync.Mutex
	objects map[place]json.RawMessage
	history []change // its length is the resource version
	grown   chan struct{}
	writes  int
}

type place struct{ resource, namespace, name string }

type change struct {
	place  place
	Type   string          `json:"type"`
	Object json.RawMessage `json:"object"`
}

var requestInfo = request.RequestInfoFactory{APIPrefixes: sets.NewString("api", "apis"), GrouplessAPIPrefixes: sets.NewString("api")}

// simulate serves a simulated member, on a port of its own, until ctx ends.
func simulate(ctx context.Context, name string, delay time.Duration) (*server, error) {
	listener := httptest.NewUnstartedServer(&simulated{name: name, delay: delay, objects: map[place]json.RawMessage{}, grown: make(chan struct{})})
	listener.EnableHTTP2, listener.Config.ErrorLog = true, log.New(io.Discard, "", 0)
	listener.StartTLS()
	context.AfterFunc(ctx, func() { _ = listener.Config.Close() })
	config := &rest.Config{Host: listener.URL}
	config.CAData = pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: listener.Certificate().Raw})
	client, err := wire.NewClient(config, nil)
	return &server{name: name, config: config, client: client}, err
}

// register does for a simulated member what join does for a real one.
func register(ctx context.Context, hub *wire.Client, m *server) error {
	if _, err := hub.Create(ctx, wire.Secrets, v1alpha1.SystemNamespace, corev1.Secret{
		TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"}, ObjectMeta: metav1.ObjectMeta{Name: m.name},
		Data: map[string][]byte{api.KeyToken: []byte("simulated"), api.KeyCA: m.config.CAData},
	}); err != nil {
		return err
	}
	_, err := hub.Create(ctx, wire.Clusters, "", v1alpha1.Cluster{
		TypeMeta: metav1.TypeMeta{APIVersion: v1alpha1.GroupVersion.String(), Kind: "Cluster"}, ObjectMeta: metav1.ObjectMeta{Name: m.name},
		Spec: v1alpha1.ClusterSpec{Server: m.config.Host, SecretRef: &corev1.LocalObjectReference{Name: m.name}},
	})
	return err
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
	if reply := s.answer(info, at, body); reply != nil {
		_, _ = w.Write(reply)
	} else {
		api.WriteError(w, api.Errorf(http.StatusNotFound, metav1.StatusReasonNotFound, "not found"))
	}
}

func (s *simulated) answer(info *request.RequestInfo, at place, body []byte) []byte {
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
		for other, object := range s.objects {
			if at.covers(other) {
				items = append(items, object)
			}
		}
		list, _ := json.Marshal(map[string]any{"metadata": metav1.ListMeta{ResourceVersion: strconv.Itoa(len(s.history))}, "items": items})
		return list
	case info.Verb == "patch":
		return s.record(at, "MODIFIED", body)
	case info.Verb == "delete" && s.objects[at] != nil:
		defer delete(s.objects, at)
		return s.record(at, "DELETED", s.objects[at])
	}
	return s.objects[at]
}

func (p place) covers(other place) bool {
	return p.resource == other.resource && (p.namespace == "" || p.namespace == other.namespace)
}

func (s *simulated) record(at place, event string, body []byte) []byte {
	var object unstructured.Unstructured
	if object.UnmarshalJSON(body) != nil {
		return nil
	}
	object.SetUID(types.UID(at.namespace + "/" + at.name))
	object.SetResourceVersion(strconv.Itoa(len(s.history) + 1))
	s.objects[at], _ = object.MarshalJSON()
	s.history, s.writes = append(s.history, change{at, event, s.objects[at]}), s.writes+1
	close(s.grown)
	s.grown = make(chan struct{})
	return s.objects[at]
}

func (s *simulated) watch(w http.ResponseWriter, r *http.Request, at place) {
	next, _ := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	for {
		s.mu.Lock()
		changes, grown := s.history[min(next, len(s.history)):], s.grown
		s.mu.Unlock()
		next += len(changes)
		for _, c := range changes {
			if at.covers(c.place) {
				_ = json.NewEncoder(w).Encode(c)
			}
		}
		_ = http.NewResponseController(w).Flush()
		select {
		case <-r.Context().Done():
			return
		case <-grown:
		}
	}
}
