package syncer

import (
	"context"
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/types"

	"github.com/flotilla-k8s/flotilla/internal/engine/queue"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

// sent calls during in place of each write.
type sent struct {
	kube.API
	during func() error
}

func (s sent) Patch(context.Context, kube.Resource, string, string, types.PatchType, any, ...string) (*kube.Object, error) {
	return nil, s.during()
}

func (s sent) Create(context.Context, kube.Resource, string, any) (*kube.Object, error) {
	return nil, s.during()
}

func (s sent) Update(context.Context, kube.Resource, string, string, any, ...string) (*kube.Object, error) {
	return nil, s.during()
}

func (s sent) Delete(context.Context, kube.Resource, string, string, types.UID) error {
	return s.during()
}

// The simulation cannot show this, since nothing happens there in the middle of a look at a copy.
func TestNoWritePassesAPauseThatHasReturned(t *testing.T) {
	ctx, r := t.Context(), kube.ConfigMaps
	errorOf := func(_ *kube.Object, err error) error { return err }
	for verb, write := range map[string]func(kube.API) error{
		"patch":  func(c kube.API) error { return errorOf(c.Patch(ctx, r, "shop", "a", types.ApplyPatchType, nil)) },
		"create": func(c kube.API) error { return errorOf(c.Create(ctx, r, "shop", nil)) },
		"update": func(c kube.API) error { return errorOf(c.Update(ctx, r, "shop", "a", nil)) },
		"delete": func(c kube.API) error { return c.Delete(ctx, r, "shop", "a", "uid") },
	} {
		s, writes := New(ctx, Options{Runner: &queue.Goroutines{}}), 0
		s.Connect(sent{during: func() error {
			if writes++; s.Pause(true) {
				return errors.New("the pause returned while a write was in flight")
			}
			return nil
		}})
		s.Pause(false)
		client := s.connection().Client
		if err := write(client); err != nil || !s.Pause(true) {
			t.Errorf("%s: the pause did not wait for just this write: %v", verb, err)
		}
		if err := write(client); !errors.Is(err, errPaused) || writes != 1 {
			t.Errorf("%s: %d writes were sent, and the second gave %v", verb, writes, err)
		}
	}
}
