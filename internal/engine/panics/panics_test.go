package panics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/flotilla-k8s/flotilla/internal/kube"
)

func TestRecover(t *testing.T) {
	var none []int
	for name, c := range map[string]struct {
		kind kube.Resource
		work func()
		want string
	}{
		"no panic":                   {kube.Secrets, func() {}, "<nil>"},
		"the value is shown":         {kube.ConfigMaps, func() { panic("hunter2") }, ": hunter2"},
		"but not for a Secret":       {kube.Secrets, func() { panic("hunter2") }, ": (not shown for a Secret)"},
		"unless it is the runtime's": {kube.Secrets, func() { _ = none[len(none)] }, "index out of range [0] with length 0"},
	} {
		if got := fmt.Sprint(Recover("planning", c.kind.Ref("shop", "app"), c.work)); !strings.HasSuffix(got, c.want) {
			t.Errorf("%s: got %q, want it to end with %q", name, got, c.want)
		}
	}
}
