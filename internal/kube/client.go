package kube

import (
	"context"
	"fmt"
	"net/http"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	json "github.com/go-json-experiment/json/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
)

const (
	requestTimeout = time.Minute
	pageSize       = "2000"
)

// Client talks to one API server, with no rate limit of its own.
type Client struct {
	rest      *rest.RESTClient
	discovery *discovery.DiscoveryClient
	dryRun    bool
	manager   string
}

// NewClient returns a client that sends through httpClient, or through a new one if that is nil.
func NewClient(config *rest.Config, httpClient *http.Client) (*Client, error) {
	config = dynamic.ConfigFor(config)
	config.QPS, config.RateLimiter, config.Timeout = -1, nil, 0
	config.WarningHandler, config.WarningHandlerWithContext = nil, rest.NoWarnings{}
	config.ContentType, config.AcceptContentTypes = "application/json", "application/json"
	var err error
	if httpClient == nil {
		if httpClient, err = rest.HTTPClientFor(config); err != nil {
			return nil, err
		}
	}
	c := &Client{manager: v1alpha1.FieldManager}
	if c.rest, err = rest.UnversionedRESTClientForConfigAndClient(config, httpClient); err != nil {
		return nil, err
	}
	bounded := *httpClient
	bounded.Timeout = requestTimeout
	c.discovery, err = discovery.NewDiscoveryClientForConfigAndClient(config, &bounded)
	return c, err
}

// DryRun implements API.
func (c *Client) DryRun() API {
	dry := *c
	dry.dryRun = true
	return &dry
}

// As returns a client that writes as another field manager.
func (c *Client) As(manager string) *Client {
	other := *c
	other.manager = manager
	return &other
}

func (c *Client) request(verb string, r Resource, namespace, name string) *rest.Request {
	req := c.rest.Verb(verb).AbsPath(r.prefix()).NamespaceIfScoped(namespace, namespace != "").Resource(r.Resource)
	if name != "" {
		req = req.Name(name)
	}
	if verb != http.MethodGet && verb != http.MethodDelete {
		// Any other validation parses the body twice, for warnings that nobody reads. An apply still refuses unknown fields.
		req = req.Param("fieldManager", c.manager).Param("fieldValidation", metav1.FieldValidationIgnore)
		if c.dryRun {
			req = req.Param("dryRun", metav1.DryRunAll)
		}
	}
	return req
}

func send(ctx context.Context, req *rest.Request, body any) ([]byte, error) {
	if body != nil {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		req = req.Body(data)
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	result := impersonate(ctx, req).Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	return result.Raw()
}

func exchange(ctx context.Context, req *rest.Request, body any) (*Object, error) {
	raw, err := send(ctx, req, body)
	if err != nil {
		return nil, err
	}
	return Parse(raw)
}

// Get implements API.
func (c *Client) Get(ctx context.Context, r Resource, namespace, name string) (*Object, error) {
	o, err := exchange(ctx, c.request(http.MethodGet, r, namespace, name), nil)
	if apierrors.IsNotFound(err) {
		return nil, nil
	}
	return o, err
}

// Create implements API.
func (c *Client) Create(ctx context.Context, r Resource, namespace string, body any) (*Object, error) {
	return exchange(ctx, c.request(http.MethodPost, r, namespace, "").SetHeader("Content-Type", "application/json"), body)
}

// Update implements API.
func (c *Client) Update(ctx context.Context, r Resource, namespace, name string, body any, subresource ...string) (*Object, error) {
	req := c.request(http.MethodPut, r, namespace, name).SubResource(subresource...)
	return exchange(ctx, req.SetHeader("Content-Type", "application/json"), body)
}

// Patch implements API.
func (c *Client) Patch(ctx context.Context, r Resource, namespace, name string, kind types.PatchType, body any, subresource ...string) (*Object, error) {
	req := c.request(http.MethodPatch, r, namespace, name).SubResource(subresource...).SetHeader("Content-Type", string(kind))
	if kind == types.ApplyPatchType {
		data, err := json.Marshal(body)
		if err != nil {
			return nil, err
		}
		return exchange(ctx, req.Param("force", "true").Body(asYAML(data)), nil)
	}
	return exchange(ctx, req, body)
}

// Delete implements API.
func (c *Client) Delete(ctx context.Context, r Resource, namespace, name string, uid types.UID) error {
	options := metav1.DeleteOptions{
		TypeMeta:          metav1.TypeMeta{APIVersion: "v1", Kind: "DeleteOptions"},
		Preconditions:     &metav1.Preconditions{UID: &uid},
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}
	if c.dryRun {
		options.DryRun = []string{metav1.DryRunAll}
	}
	_, err := send(ctx, c.request(http.MethodDelete, r, namespace, name).SetHeader("Content-Type", "application/json"), options)
	return err
}

// Query selects the objects of a list or a watch.
type Query struct {
	Resource      Resource
	Namespace     string
	LabelSelector string
	FieldSelector string
	// MetadataOnly leaves everything else on the server.
	MetadataOnly bool
}

func (c *Client) query(q Query, metadataKind string) *rest.Request {
	req := c.request(http.MethodGet, q.Resource, q.Namespace, "")
	if q.LabelSelector != "" {
		req = req.Param("labelSelector", q.LabelSelector)
	}
	if q.FieldSelector != "" {
		req = req.Param("fieldSelector", q.FieldSelector)
	}
	if q.MetadataOnly {
		req = req.SetHeader("Accept", "application/json;as="+metadataKind+";g=meta.k8s.io;v=v1,application/json")
	}
	return req
}

// List implements API.
func (c *Client) List(ctx context.Context, q Query) ([]*Object, string, error) {
	var all []*Object
	version, err := c.pages(ctx, q, func(objects []*Object) error {
		all = append(all, objects...)
		return nil
	})
	if err != nil {
		return nil, "", err
	}
	return all, version, nil
}

// pages gives take each page of a list, and returns the list's resource version.
func (c *Client) pages(ctx context.Context, q Query, take func([]*Object) error) (string, error) {
	for next := ""; ; {
		req := c.query(q, "PartialObjectMetadataList").Param("limit", pageSize)
		if next != "" {
			req = req.Param("continue", next)
		}
		raw, err := send(ctx, req, nil)
		if err != nil {
			return "", err
		}
		var page struct {
			Metadata *metav1.ListMeta `json:"metadata"`
			Items    []embedded       `json:"items"`
		}
		if err := jsonv2.Unmarshal(raw, &page, lenient); err != nil {
			return "", err
		}
		if page.Metadata == nil {
			return "", fmt.Errorf("the reply is not a list of %s", q.Resource.Resource)
		}
		objects := make([]*Object, len(page.Items))
		for i, item := range page.Items {
			objects[i] = item.from(raw, 0)
		}
		if err := take(objects); err != nil {
			return "", err
		}
		if next = page.Metadata.Continue; next == "" {
			return page.Metadata.ResourceVersion, nil
		}
	}
}

// GetAs returns an object as a T, or nil if the server says that there is none.
func GetAs[T any](ctx context.Context, c API, r Resource, namespace, name string) (*T, error) {
	o, err := c.Get(ctx, r, namespace, name)
	if o == nil || err != nil {
		return nil, err
	}
	return Decode[T](o)
}

// ListAs returns all that q selects, each as a T.
func ListAs[T any](ctx context.Context, c API, q Query) ([]*T, error) {
	objects, _, err := c.List(ctx, q)
	if err != nil {
		return nil, fmt.Errorf("listing %s: %w", q.Resource.Resource, err)
	}
	values := make([]*T, len(objects))
	for i, o := range objects {
		if values[i], err = Decode[T](o); err != nil {
			return nil, err
		}
	}
	return values, nil
}

// Resources implements API.
func (c *Client) Resources() ([]Resource, error) {
	lists, err := discovery.ServerPreferredResources(c.discovery)
	var resources []Resource
	for _, list := range discovery.FilteredBy(discovery.SupportsAllVerbs{Verbs: []string{"list", "watch", "delete"}}, lists) {
		version := (&metav1.TypeMeta{APIVersion: list.GroupVersion}).GroupVersionKind()
		for _, r := range list.APIResources {
			resources = append(resources, NewResource(version.Group, version.Version, r.Name, r.Kind, r.Namespaced))
		}
	}
	return resources, err
}
