package preview

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/client-go/rest"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/engine/syncer"
	"github.com/flotilla-k8s/flotilla/internal/kube"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/member/platforms"
	"github.com/flotilla-k8s/flotilla/internal/plan"
	"github.com/flotilla-k8s/flotilla/internal/plan/render"
)

const connectTimeout = 10 * time.Second

// reach is one call's connection to a member. All its writes are dry runs.
type reach struct {
	syncer.Writer
	transformers []render.Transformer
	// err says why the member cannot be asked.
	err error
	// holds, unless it is nil, reports without a request that the member has a copy. If not, it may have it all the same.
	holds func(objectRef, *plan.Copy) bool
}

// reachAll connects to every member as it is stored, and asks the platforms about it with the labels in planned.
// A Cluster in a file never decides where the hub dials.
func (c *call) reachAll(stored, planned *snapshot) map[string]*reach {
	members := map[string]*reach{}
	var all sync.WaitGroup
	for name, cluster := range planned.clusters {
		r := &reach{Writer: syncer.Writer{Federation: stored.settings.Name, Hub: c.hub, Preview: true}}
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
	api, config, err := c.dial(ctx, cluster)
	if err != nil {
		return err
	}
	r.Client = api.DryRun()
	r.transformers, err = platforms.ForMember(ctx, cluster.Name, labels, config)
	return err
}

var errUnreachable = errors.New("the hub cannot reach it")

func (s *server) dialMember(ctx context.Context, cluster *v1alpha1.Cluster) (kube.API, *rest.Config, error) {
	conn, err := member.Borrow(ctx, s.config, cluster)
	if err != nil {
		return nil, nil, errUnreachable
	}
	client, err := kube.NewClient(conn.Config, conn.HTTP)
	return client, conn.Config, err
}
