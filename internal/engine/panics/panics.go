// Package panics keeps a fault in the handling of one object from ending the hub.
package panics

import (
	"fmt"
	"runtime"
	"runtime/debug"

	"k8s.io/component-base/metrics"
	"k8s.io/component-base/metrics/legacyregistry"
	"k8s.io/klog/v2"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/kube"
)

var total = metrics.NewCounter(&metrics.CounterOpts{Name: "flotilla_panics_total", Help: "Panics that were recovered while handling an object."})

func init() { legacyregistry.MustRegister(total) }

// Recover runs some work on one object. It logs and counts a panic in that, and returns it as an error.
func Recover(doing string, ref v1alpha1.ObjectRef, work func()) (err error) {
	defer func() {
		if value := recover(); value != nil {
			if _, safe := value.(runtime.Error); !safe && kube.Secrets.Has(ref) {
				value = "(not shown for a Secret)"
			}
			err = fmt.Errorf("internal error, whose stack is in the hub's log: %v", value)
			total.Inc()
			klog.ErrorS(err, "Recovered from a panic", "while", doing, "object", ref, "stack", string(debug.Stack()))
		}
	}()
	work()
	return nil
}
