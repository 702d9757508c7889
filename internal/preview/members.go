package preview

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/delivery"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/platforms"
	"github.com/flotilla-k8s/flotilla/internal/render"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

const connectTimeout = 10 * time.Second

// reach is one call's connection to a member. All its writes are dry runs.
type reach struct {
	delivery.Writer
	transformers []render.Transformer
	// err says why the member cannot be asked.
	err error
}

// reachAll connects to every member as it is stored, and asks the platforms about it with the labels in planned.
// A Cluster in a file never decides where the hub dials.
func (c *call) reachAll(stored, planned *snapshot) map[string]*reach {
	members := map[string]*reach{}
	var all sync.WaitGroup
	for name, cluster := range planned.clusters {
		r := &reach{Writer: delivery.Writer{Federation: stored.settings.Name}}
		members[name] = r
		all.Go(func() { r.err = c.connect(r, stored.clusters[name], cluster.Labels) })
	}
	all.Wait()
	return members
}

func (c *call) connect(r *reach, cluster *v1alpha1.Cluster, labels map[string]string) error {
	if cluster == nil {
		return errors.New("it has not joined")
	}
	if ready := meta.FindStatusCondition(cluster.Status.Conditions, v1alpha1.ConditionReady); ready != nil && ready.Status == "False" {
		return errors.New("the cluster is not ready: " + ready.Reason)
	}
	ctx, cancel := context.WithTimeout(c.ctx, connectTimeout)
	defer cancel()
	conn, err := member.Connect(ctx, c.config, cluster)
	if err != nil {
		return errors.New("the hub cannot reach it")
	}
	client, err := wire.NewClient(conn.Config, conn.HTTP)
	if err != nil {
		return err
	}
	r.Client = client.DryRun()
	r.transformers, err = platforms.ForMember(ctx, cluster.Name, labels, conn.Config)
	return err
}
