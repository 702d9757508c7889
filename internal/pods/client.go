package pods

import (
	"context"
	"encoding/json"
	"io"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/kubernetes/scheme"
	corev1client "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/flotilla-k8s/flotilla/internal/api"
)

// Client asks a hub about its members' pods.
type Client struct {
	rest rest.Interface
}

// NewClient returns a Client with the rights that hub carries.
func NewClient(hub *rest.Config) (*Client, error) {
	core, err := corev1client.NewForConfig(hub)
	if err != nil {
		return nil, err
	}
	return &Client{core.RESTClient()}, nil
}

// List returns the pods that q selects.
func (c *Client) List(ctx context.Context, q Query) (*List, error) {
	request := c.rest.Get().AbsPath(api.RoutePrefix, "namespaces", q.Namespace, "pods").Param("name", q.Name).Param("labelSelector", q.LabelSelector)
	for _, cluster := range q.Clusters {
		request.Param("cluster", cluster)
	}
	result := request.Do(ctx)
	if err := result.Error(); err != nil {
		return nil, err
	}
	body, _ := result.Raw()
	list := &List{}
	return list, json.Unmarshal(body, list)
}

// Log opens the log of one container.
func (c *Client) Log(ctx context.Context, pod Pod, options *corev1.PodLogOptions) (io.ReadCloser, error) {
	return c.rest.Get().AbsPath(api.RoutePrefix, "namespaces", pod.Namespace, "pods", pod.Name, "log").
		Param("cluster", pod.Cluster).VersionedParams(options, scheme.ParameterCodec).Stream(ctx)
}
