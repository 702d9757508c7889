// Package revision stores the immutable versions of an object that a staged rollout pins members to.
//
// Each is a Secret in the system namespace, named for its digest: it may hold a
// Secret's values, and Secrets are what the hub encrypts.
package revision

import (
	"bytes"
	"compress/gzip"
	"context"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/flotilla-k8s/flotilla/api/v1alpha1"
	"github.com/flotilla-k8s/flotilla/internal/policy"
	"github.com/flotilla-k8s/flotilla/internal/wire"
)

const (
	secretType = "flotilla.dev/revision.v1"
	namePrefix = "revision-"
	dataKey    = "revision.json.gz"
	// grace covers the time between storing a revision and storing the record that names it.
	grace = 15 * time.Second
)

// Revision is an object as it was written, with all else that decided its copies. It is never changed.
type Revision struct {
	ID string `json:"-"`
	// Object lacks its replicas: scaling is not staged.
	Object    *unstructured.Unstructured `json:"object"`
	Overrides []override                 `json:"overrides,omitempty"`
	// Enforced says that Overrides includes the enforced ones.
	Enforced bool `json:"enforced,omitempty"`
	// References are what the object refers to, as far as the hub had them. Those that are staged with it have a revision.
	References []Reference `json:"references,omitempty"`

	compiled []*policy.Override
}

type override struct {
	Namespace string                `json:"namespace,omitempty"`
	Name      string                `json:"name"`
	Spec      v1alpha1.OverrideSpec `json:"spec"`
}

// Reference is an object that a revision refers to.
type Reference struct {
	v1alpha1.ObjectRef
	Revision string `json:"revision,omitempty"`
}

// New returns a revision. Its ID is keyed, since it is shown to people who may not read the Secrets in it.
func New(key string, object *unstructured.Unstructured, overrides []*policy.Override, enforced bool, references []Reference) (*Revision, error) {
	r := &Revision{Object: object, Enforced: enforced, References: references, compiled: overrides}
	for _, o := range overrides {
		r.Overrides = append(r.Overrides, override{o.Namespace, o.Name, o.Spec})
	}
	mac := hmac.New(sha256.New, []byte(key))
	if err := json.NewEncoder(mac).Encode(r); err != nil {
		return nil, err
	}
	r.ID = hex.EncodeToString(mac.Sum(nil)[:12])
	return r, nil
}

// Reference returns the entry for ref, if the revision refers to it.
func (r *Revision) Reference(ref v1alpha1.ObjectRef) (Reference, bool) {
	for _, reference := range r.References {
		if reference.ObjectRef == ref {
			return reference, true
		}
	}
	return Reference{}, false
}

// Policies returns the overrides in the order in which they apply.
func (r *Revision) Policies() []*policy.Override { return r.compiled }

// Store keeps revisions on the hub, and in memory once read. It is safe for concurrent use.
type Store struct {
	hub *wire.Client

	// pruning keeps a revision from being deleted as it comes back into use.
	pruning sync.RWMutex
	mu      sync.Mutex
	known   map[string]*Revision
	putAt   map[string]time.Time
}

// NewStore returns a store on that hub.
func NewStore(hub *wire.Client) *Store {
	return &Store{hub: hub, known: map[string]*Revision{}, putAt: map[string]time.Time{}}
}

// Put stores r if the hub lacks it.
func (s *Store) Put(ctx context.Context, r *Revision) error {
	s.pruning.RLock()
	defer s.pruning.RUnlock()
	s.mu.Lock()
	_, stored := s.known[r.ID]
	s.putAt[r.ID] = time.Now()
	s.mu.Unlock()
	if stored {
		return nil
	}
	var data bytes.Buffer
	zip := gzip.NewWriter(&data)
	if err := json.NewEncoder(zip).Encode(r); err != nil {
		return err
	}
	if err := zip.Close(); err != nil {
		return err
	}
	_, err := s.hub.Create(ctx, wire.Secrets, v1alpha1.SystemNamespace, &corev1.Secret{
		TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "Secret"},
		ObjectMeta: metav1.ObjectMeta{Name: namePrefix + r.ID},
		Type:       secretType,
		Immutable:  new(true),
		Data:       map[string][]byte{dataKey: data.Bytes()},
	})
	if err != nil && !apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("storing a revision of %s/%s: %w", r.Object.GetKind(), r.Object.GetName(), err)
	}
	s.remember(r)
	return nil
}

func (s *Store) remember(r *Revision) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.known[r.ID] = r
}

// Get returns a stored revision.
func (s *Store) Get(ctx context.Context, id string) (*Revision, error) {
	s.mu.Lock()
	r := s.known[id]
	s.mu.Unlock()
	if r != nil {
		return r, nil
	}
	o, err := s.hub.Get(ctx, wire.Secrets, v1alpha1.SystemNamespace, namePrefix+id)
	if err == nil && o == nil {
		return nil, fmt.Errorf("the Secret %s/%s%s, which held this revision, is gone", v1alpha1.SystemNamespace, namePrefix, id)
	}
	if err == nil {
		r, err = decode(o)
	}
	if err != nil {
		return nil, fmt.Errorf("reading revision %s: %w", id, err)
	}
	r.ID = id
	s.remember(r)
	return r, nil
}

func decode(o *wire.Object) (*Revision, error) {
	secret, err := wire.Decode[corev1.Secret](o)
	if err != nil {
		return nil, err
	}
	zip, err := gzip.NewReader(bytes.NewReader(secret.Data[dataKey]))
	if err != nil {
		return nil, err
	}
	r := &Revision{}
	if err := json.NewDecoder(io.LimitReader(zip, 64<<20)).Decode(r); err != nil {
		return nil, err
	}
	for _, o := range r.Overrides {
		r.compiled = append(r.compiled, policy.NewOverride(o.Namespace, o.Name, o.Spec))
	}
	return r, nil
}

// Prune deletes every revision but those that inUse returns and those that they refer to.
func (s *Store) Prune(ctx context.Context, inUse func() []string) error {
	stored, _, err := s.hub.List(ctx, wire.Query{Resource: wire.Secrets, Namespace: v1alpha1.SystemNamespace,
		FieldSelector: "type=" + secretType, MetadataOnly: true})
	if err != nil || len(stored) == 0 {
		return err
	}
	cutoff := time.Now().Add(-grace)
	keep := map[string]bool{}
	for _, id := range inUse() {
		r, err := s.Get(ctx, id)
		if err != nil {
			return err
		}
		keep[id] = true
		for _, reference := range r.References {
			keep[reference.Revision] = true
		}
	}
	for _, o := range stored {
		if id := strings.TrimPrefix(o.Name, namePrefix); !keep[id] {
			if err := s.drop(ctx, id, o, cutoff); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *Store) drop(ctx context.Context, id string, o *wire.Object, cutoff time.Time) error {
	s.pruning.Lock()
	defer s.pruning.Unlock()
	s.mu.Lock()
	recent := s.putAt[id].After(cutoff)
	if !recent {
		delete(s.known, id)
		delete(s.putAt, id)
	}
	s.mu.Unlock()
	if recent {
		return nil
	}
	return s.hub.Delete(ctx, wire.Secrets, o.Namespace, o.Name, o.UID)
}
