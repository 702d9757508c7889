package pods

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apiserver/pkg/authorization/authorizer"
	"k8s.io/apiserver/pkg/endpoints/request"
	"k8s.io/apiserver/pkg/util/flushwriter"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/api"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/record"
	"github.com/flotilla-k8s/flotilla/internal/scope"
)

// memberTimeout is how long one member may hold up a list.
const memberTimeout = 10 * time.Second

type routes struct {
	ctx        context.Context
	hub        *rest.Config
	client     client.Client
	authorizer authorizer.Authorizer
}

// AddRoutes serves what Client asks for, until ctx ends.
func AddRoutes(ctx context.Context, mux *http.ServeMux, hub *rest.Config, authz authorizer.Authorizer) error {
	c, err := api.NewClient(hub)
	if err != nil {
		return err
	}
	s := &routes{ctx, hub, c, authz}
	handle := func(path string, serve func(http.ResponseWriter, *http.Request) error) {
		mux.HandleFunc("GET "+api.RoutePrefix+path, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				api.WriteError(w, err)
			}
		})
	}
	handle("namespaces/{namespace}/pods", s.list)
	handle("namespaces/{namespace}/pods/{name}/log", s.log)
	return nil
}

// authorize asks whether the caller could read these pods if they were on the hub.
func (s *routes) authorize(r *http.Request, namespace, name, subresource string) error {
	// Both become part of a path in the member.
	if len(validation.IsDNS1123Label(namespace)) > 0 {
		return apierrors.NewBadRequest(fmt.Sprintf("%q is not the name of a namespace", namespace))
	}
	verb, resource := "list", "pods"
	if name != "" {
		if verb = "get"; len(validation.IsDNS1123Subdomain(name)) > 0 {
			return apierrors.NewBadRequest(fmt.Sprintf("%q is not the name of a pod", name))
		}
	}
	who, ok := request.UserFrom(r.Context())
	if !ok {
		return apierrors.NewUnauthorized("the request has no user")
	}
	decision, _, err := s.authorizer.Authorize(r.Context(), authorizer.AttributesRecord{
		User: who, Verb: verb, ResourceRequest: true, APIVersion: "v1", Namespace: namespace, Resource: resource, Subresource: subresource, Name: name,
	})
	if decision == authorizer.DecisionAllow {
		return nil
	} else if err != nil {
		return err
	}
	if subresource != "" {
		resource += "/" + subresource
	}
	return api.Errorf(http.StatusForbidden, metav1.StatusReasonForbidden, "user %q cannot %s %s in the hub's namespace %q", who.GetName(), verb, resource, namespace)
}

// members returns those of asked, or else all, in which a namespace is placed.
// Elsewhere, a namespace of that name is the member's own.
func (s *routes) members(ctx context.Context, namespace string, asked []string) ([]string, error) {
	placed := sets.New[string]()
	add := func(spec v1alpha1.DistributionSpec) {
		for _, assignment := range spec.Clusters {
			placed.Insert(assignment.Name)
		}
	}
	if scope.BuiltinNamespace(namespace) {
		// These namespaces are never sent, so they count as being where their contents are.
		var contents v1alpha1.DistributionList
		if err := s.client.List(ctx, &contents, client.InNamespace(namespace)); err != nil {
			return nil, err
		}
		for _, d := range contents.Items {
			add(d.Spec)
		}
	} else {
		var d v1alpha1.ClusterDistribution
		key := client.ObjectKey{Name: record.Name(v1alpha1.ObjectRef{Kind: "Namespace", Name: namespace})}
		if err := s.client.Get(ctx, key, &d); client.IgnoreNotFound(err) != nil {
			return nil, err
		}
		add(d.Spec)
	}
	if len(asked) == 0 {
		return sets.List(placed), nil
	}
	for _, name := range asked {
		if !placed.Has(name) {
			return nil, api.Errorf(http.StatusNotFound, metav1.StatusReasonNotFound, "the namespace %q is not placed in a member named %q", namespace, name)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(asked))), nil
}

// connect keeps the member's address and credential out of its errors, which a tenant may read.
func (s *routes) connect(ctx context.Context, name string) (*member.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, memberTimeout)
	defer cancel()
	var cluster v1alpha1.Cluster
	if err := s.client.Get(ctx, client.ObjectKey{Name: name}, &cluster); err != nil {
		return nil, err
	}
	if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status != metav1.ConditionTrue {
		return nil, apierrors.NewServiceUnavailable("the member is not Ready: " + ready.Reason)
	}
	conn, err := member.Connect(ctx, s.hub, &cluster)
	if err != nil {
		return nil, errUnreachable
	}
	return conn, nil
}

var errUnreachable = apierrors.NewServiceUnavailable("the hub cannot reach the member")

// fromMember passes on what a member answered, and only that.
func fromMember(err error) error {
	if answer := new(apierrors.StatusError); errors.As(err, &answer) && !apierrors.IsUnauthorized(err) {
		return answer
	}
	return errUnreachable
}

func (s *routes) list(w http.ResponseWriter, r *http.Request) error {
	values := r.URL.Query()
	q := Query{Namespace: r.PathValue("namespace"), Name: values.Get("name"), LabelSelector: values.Get("labelSelector"), Clusters: values["cluster"]}
	if err := s.authorize(r, q.Namespace, q.Name, ""); err != nil {
		return err
	}
	if _, err := labels.Parse(q.LabelSelector); err != nil {
		return apierrors.NewBadRequest("the label selector: " + err.Error())
	}
	names, err := s.members(r.Context(), q.Namespace, q.Clusters)
	if err != nil {
		return err
	}

	found, errs := make([][]Pod, len(names)), make([]error, len(names))
	ctx, cancel := context.WithTimeout(r.Context(), memberTimeout)
	defer cancel()
	var asking sync.WaitGroup
	for i, name := range names {
		asking.Go(func() {
			var conn *member.Conn
			if conn, errs[i] = s.connect(ctx, name); errs[i] == nil {
				found[i], errs[i] = listIn(ctx, conn, q)
			}
		})
	}
	asking.Wait()

	list := List{Pods: []Pod{}, Answered: []string{}}
	for i, name := range names {
		list.Pods = append(list.Pods, found[i]...)
		if errs[i] == nil || len(found[i]) > 0 {
			list.Answered = append(list.Answered, name)
		}
		if errs[i] != nil {
			list.Problems = append(list.Problems, Problem{name, errs[i].Error()})
		}
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(list)
	return nil
}

func (s *routes) log(w http.ResponseWriter, r *http.Request) error {
	namespace, name, values := r.PathValue("namespace"), r.PathValue("name"), r.URL.Query()
	if err := s.authorize(r, namespace, name, "log"); err != nil {
		return err
	}
	names, err := s.members(r.Context(), namespace, []string{values.Get("cluster")})
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	conn, err := s.connect(ctx, names[0])
	if err != nil {
		return err
	}
	get := conn.Kube().CoreV1().RESTClient().Get().Namespace(namespace).Resource("pods").Name(name).SubResource("log")
	// Not every option is passed on: one turns off verifying the kubelet.
	for _, key := range []string{"container", "follow", "previous", "sinceSeconds", "sinceTime", "timestamps", "tailLines", "limitBytes"} {
		if values.Has(key) {
			get.Param(key, values.Get(key))
		}
	}
	stream, err := get.Stream(ctx)
	if err != nil {
		return fromMember(err)
	}
	defer func() { _ = stream.Close() }()
	w.Header().Set("Content-Type", "text/plain")
	w.Header().Set("X-Content-Type-Options", "nosniff")
	if _, err := io.Copy(flushwriter.Wrap(w), stream); err != nil {
		// A log that was cut short must not look complete.
		panic(http.ErrAbortHandler)
	}
	return nil
}
