package join

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/member"
	"github.com/flotilla-k8s/flotilla/internal/tunnel"
)

// ErrNotMember is returned by Unjoin for a name that no Cluster has.
var ErrNotMember = errors.New("no member has that name")

// UnjoinOptions describe one unjoin.
type UnjoinOptions struct {
	Name string
	Hub  *rest.Config
	// Member, which may be nil, is tried when the hub's own credential does not get into the member.
	Member *rest.Config
	// KeepAccount leaves the member's account and binding alone.
	KeepAccount bool
	Purge       bool
	Progress    func(format string, args ...any)
}

// Leftovers are what an unjoin did not remove.
type Leftovers struct {
	// Federation is the value of the label that marks the copies.
	Federation string
	// Copies counts the copies that stay in the member, strays among them.
	Copies int
	// Kept are the Namespaces and CRDs that a purge spared. There may be more unless KeptKnown.
	Kept      []string
	KeptKnown bool
	// InMember is what a join made and may still be there, as kubectl names it; Cause says why.
	InMember []string
	Cause    error
	// OnHub is the same for the hub's system namespace.
	OnHub []string
}

// Unjoin removes a member. Only a purge needs the member to answer.
func Unjoin(ctx context.Context, o UnjoinOptions) (*Leftovers, error) {
	h, err := openHub(ctx, o.Hub)
	if err != nil {
		return nil, err
	}
	leaving := h.member(o.Name)
	if leaving == nil {
		return nil, ErrNotMember
	}
	left := &Leftovers{Federation: h.federation}
	var held holdings
	if o.Purge {
		held, err = h.purge(ctx, leaving, o.Progress)
	} else {
		held, err = h.holdings(ctx, o.Name)
	}
	if err != nil {
		return nil, err
	}
	left.Copies, left.Kept = len(held.pending)+int(leaving.Status.StrayCount), held.kept

	// From here on, stopping halfway would only leave more behind.
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 25*time.Second)
	defer cancel()
	if err := h.Delete(ctx, leaving, client.Preconditions{UID: &leaving.UID}); client.IgnoreNotFound(err) != nil {
		err = fmt.Errorf("deleting the Cluster: %w", err)
		if o.Purge {
			err = errors.Join(err, h.disarm(ctx, o.Name))
		}
		return nil, err
	}

	var ways []*rest.Config
	var credential client.Object
	if leaving.Spec.Agent {
		credential = &corev1.ServiceAccount{ObjectMeta: systemMeta(tunnel.AgentAccount(leaving.UID))}
	} else if ref := leaving.Spec.SecretRef; ref != nil {
		secret := &corev1.Secret{ObjectMeta: systemMeta(ref.Name)}
		err := h.Get(ctx, inSystem(ref.Name), secret)
		if conn, err := member.Open(leaving, secret); err == nil {
			ways = append(ways, conn.Config)
		}
		if err == nil && h.ownsSecret(o.Name, secret) {
			credential = secret
		} else if !apierrors.IsNotFound(err) {
			left.OnHub = append(left.OnHub, describe(secret))
		}
	}
	if credential != nil && client.IgnoreNotFound(h.Delete(ctx, credential)) != nil {
		left.OnHub = append(left.OnHub, describe(credential))
	}
	if o.Member != nil {
		ways = append(ways, o.Member)
	}
	c, cause := enter(ctx, leaving, ways)
	if o.Purge && c != nil {
		// A record forgets a copy that was kept, so the member is asked.
		if kept, err := c.markedContainers(ctx, h.federation); err == nil {
			left.Kept, left.KeptKnown = kept, true
		}
	}
	if !o.KeepAccount {
		if objects := h.access(leaving); c == nil {
			left.InMember, left.Cause = names(objects), cause
		} else if left.Cause = h.removeAccess(ctx, c, leaving, objects); left.Cause != nil {
			left.InMember = names(objects)
		}
	}
	return left, nil
}

// access returns what a join made in the member, in the order in which to remove it.
func (h *hub) access(leaving *v1alpha1.Cluster) []client.Object {
	var objects []client.Object
	if leaving.Spec.Agent {
		agent := systemMeta(member.AgentName(h.federation))
		objects = append(objects, &appsv1.Deployment{ObjectMeta: agent}, &corev1.Secret{ObjectMeta: agent})
	}
	// The account goes before its binding: an API server remembers a good token for some seconds, but not its rights.
	name := accountName(h.federation)
	return append(objects, &corev1.ServiceAccount{ObjectMeta: systemMeta(name)}, &rbacv1.ClusterRoleBinding{ObjectMeta: metav1.ObjectMeta{Name: name}})
}

func names(objects []client.Object) (names []string) {
	for _, object := range objects {
		names = append(names, describe(object))
	}
	return names
}

// enter opens the member by the first way that leads to it.
func enter(ctx context.Context, leaving *v1alpha1.Cluster, ways []*rest.Config) (*cluster, error) {
	cause := errors.New("there is no credential for it; --cluster-context or --cluster-kubeconfig gives one")
	for _, config := range ways {
		var c *cluster
		// A credential plugin does not heed a context, so an attempt is abandoned rather than awaited.
		done := make(chan error, 1)
		go func() {
			var err error
			c, err = openCluster(ctx, config)
			done <- err
		}()
		select {
		case cause = <-done:
		case <-time.After(8 * time.Second):
			cause = fmt.Errorf("%s does not answer", config.Host)
		}
		if cause == nil && leaving.Status.ID != "" && c.id != leaving.Status.ID {
			cause = fmt.Errorf("%s is another cluster", config.Host)
		} else if cause == nil {
			return c, nil
		}
	}
	return nil, cause
}

func (h *hub) removeAccess(ctx context.Context, c *cluster, leaving *v1alpha1.Cluster, objects []client.Object) error {
	var account corev1.ServiceAccount
	err := c.Get(ctx, inSystem(accountName(h.federation)), &account)
	switch {
	case apierrors.IsNotFound(err) && leaving.Status.ID == "":
		// Nothing shows that this is the member.
		return nil
	case client.IgnoreNotFound(err) != nil:
		return err
	case err == nil && (account.Annotations[annotationHub] != string(h.id) || account.Annotations[annotationCluster] != leaving.Name):
		// Another join has taken the account over, and needs it.
		return nil
	}
	for _, object := range objects {
		if err := c.Delete(ctx, object); client.IgnoreNotFound(err) != nil {
			return err
		}
	}
	return nil
}
