package queue

import "github.com/flotilla-k8s/flotilla/api/v1alpha1"

// Take returns the object that a worker would get in its turn.
func (q *Fair) Take() v1alpha1.ObjectRef {
	ref, _ := q.inner.Get()
	q.inner.Done(ref)
	return ref.Value()
}
