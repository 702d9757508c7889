package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/rest"
)

// askHub sends a request to one of the hub's own routes, and decodes the answer.
func (g *Globals) askHub(ctx context.Context, answer any, build func(rest.Interface) *rest.Request) error {
	config, err := g.Hub()
	if err != nil {
		return err
	}
	client, err := discovery.NewDiscoveryClientForConfig(config)
	if err != nil {
		return err
	}
	// Discovery's own time limit is too short for a large diff; ctx has the user's.
	client.RESTClient().(*rest.RESTClient).Client.Timeout = 0
	result := build(client.RESTClient()).Timeout(0).Do(ctx)
	switch err := result.Error(); {
	case errors.Is(err, context.DeadlineExceeded):
		return fmt.Errorf("the hub did not answer in time; raise --timeout: %w", err)
	case apierrors.IsUnexpectedServerError(err):
		return notAHub(err)
	case err != nil:
		return err
	}
	body, _ := result.Raw()
	return json.Unmarshal(body, answer)
}
