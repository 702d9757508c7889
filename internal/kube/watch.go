package kube

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"time"

	jsonv2 "github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metainternalversion "k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/tools/cache"
	"k8s.io/klog/v2"
	"k8s.io/utils/clock"
)

// Backoff returns how long to wait after so many failures in a row.
func Backoff(failures int, longest time.Duration) time.Duration {
	return min(firstRetry<<min(failures, 20), longest)
}

const firstRetry = 100 * time.Millisecond

// Watch implements API.
func (c *Client) Watch(ctx context.Context, q Query, store Store) { go c.reflect(ctx, q, store) }

// Run follows the server until ctx ends.
func (c *Cache[T]) Run(ctx context.Context, client *Client) { client.reflect(ctx, c.Query, c) }

func (c *Client) reflect(ctx context.Context, q Query, store Store) {
	backoff := wait.Backoff{Duration: firstRetry, Factor: 2, Cap: 15 * time.Second, Steps: 20}
	// The store hears of every failure, and its owner reports them in better words.
	ctx = klog.NewContext(ctx, klog.Logger{})
	// resume is how far the store has come, unless it needs a list.
	var resume string
	listAndWatch := func(parent context.Context) (bool, error) {
		ctx, cancel := context.WithCancelCause(parent)
		defer cancel(nil)
		r := &reflected{client: c, query: q, store: store, fail: cancel, resume: resume}
		reflector := cache.NewReflectorWithOptions(r, &Object{}, r, cache.ReflectorOptions{Name: q.Resource.Resource, Backoff: &backoff})
		_ = reflector.ListAndWatchWithContext(ctx)
		if resume = reflector.LastSyncResourceVersion(); ctx.Err() != nil || r.lost.Load() {
			resume = ""
		} else if r.refusal != nil {
			cancel(r.refusal)
		}
		if cancel(ErrNotSynced); parent.Err() == nil {
			store.SetError(context.Cause(ctx))
		}
		return false, nil
	}
	_ = backoff.DelayWithReset(clock.RealClock{}, time.Minute).Until(ctx, true, true, listAndWatch)
}

// reflected is both ends of one run of a Reflector: what it lists and watches, and its store.
type reflected struct {
	// ListWatch stands in for the methods without a context, which a Reflector does not call.
	cache.ListWatch
	client *Client
	query  Query
	store  Store
	// fail ends the run. The Reflector itself would skip an object that the store refuses.
	fail context.CancelCauseFunc
	// resume, if set, is where the last run ended. A Reflector would list again after most errors.
	resume string
	// lost says that the server cannot go on from there.
	lost atomic.Bool
	// refusal is the answer to the last request for a watch, if that failed.
	refusal error
}

// noteLoss takes in why a watch has failed.
func (r *reflected) noteLoss(err error) {
	if apierrors.IsResourceExpired(err) || apierrors.IsGone(err) || apierrors.IsNotFound(err) || apierrors.HasStatusCause(err, metav1.CauseTypeResourceVersionTooLarge) {
		r.lost.Store(true)
	}
}

func (r *reflected) check(err error) error {
	if err != nil {
		r.fail(err)
	}
	return err
}

// IsWatchListSemanticsUnSupported asks for a plain list, which every member can serve.
func (*reflected) IsWatchListSemanticsUnSupported() bool { return true }

// ListWithContext ignores the Reflector's options, which would accept a stale list. The objects go straight to the store.
func (r *reflected) ListWithContext(ctx context.Context, _ metav1.ListOptions) (_ runtime.Object, err error) {
	version := r.resume
	// After an expired list the Reflector asks again, and by then the next run may have the store.
	if err = ctx.Err(); version == "" && err == nil {
		r.store.Listing()
		version, err = r.client.pages(ctx, r.query, r.store.Page)
	}
	return &metainternalversion.List{ListMeta: metav1.ListMeta{ResourceVersion: version}}, r.check(err)
}

func (r *reflected) WatchWithContext(ctx context.Context, options metav1.ListOptions) (watch.Interface, error) {
	ctx, cancel := context.WithTimeout(ctx, time.Duration(*options.TimeoutSeconds)*time.Second+requestTimeout)
	stream, err := r.client.query(r.query, "PartialObjectMetadata").Param("watch", "true").Param("allowWatchBookmarks", "true").
		Param("resourceVersion", options.ResourceVersion).Param("timeoutSeconds", strconv.FormatInt(*options.TimeoutSeconds, 10)).Stream(ctx)
	if err != nil {
		cancel()
		r.noteLoss(err)
		r.store.SetError(err)
		r.refusal = err
		return nil, err
	}
	r.refusal = nil
	r.store.SetError(nil)
	reporter := apierrors.NewClientErrorReporter(http.StatusInternalServerError, http.MethodGet, "ClientWatchDecoding")
	e := &events{of: r, stream: stream, cancel: cancel}
	e.decoder = jsontext.NewDecoder(io.TeeReader(stream, &e.unread), lenient)
	return watch.NewStreamWatcherWithLogger(klog.Logger{}, e, reporter), nil
}

func (r *reflected) Add(o any) error    { return r.check(r.store.Apply(watch.Added, o.(*Object))) }
func (r *reflected) Update(o any) error { return r.check(r.store.Apply(watch.Modified, o.(*Object))) }
func (r *reflected) Delete(o any) error { return r.check(r.store.Apply(watch.Deleted, o.(*Object))) }
func (*reflected) Resync() error        { return nil }

func (r *reflected) Replace(_ []any, resourceVersion string) error {
	if r.resume == "" {
		r.store.Replace(resourceVersion)
	}
	return nil
}

// events decodes a watch's stream, leaving each object as JSON.
type events struct {
	of      *reflected
	decoder *jsontext.Decoder
	// unread is what the decoder has taken from the stream beyond the last event.
	unread bytes.Buffer
	stream io.Closer
	cancel context.CancelFunc
}

func (e *events) Decode() (watch.EventType, runtime.Object, error) {
	var event struct {
		Type   watch.EventType `json:"type"`
		Object embedded        `json:"object"`
	}
	offset := e.decoder.InputOffset()
	err := jsonv2.UnmarshalDecode(e.decoder, &event)
	if _, unfit := errors.AsType[*jsonv2.SemanticError](err); unfit {
		return "", nil, e.of.check(err)
	} else if err != nil {
		return "", nil, err
	} else if event.Object.object == nil {
		return "", nil, e.of.check(errors.New("a watch event has no object"))
	}
	o := event.Object.from(e.unread.Next(int(e.decoder.InputOffset()-offset)), offset)
	if event.Type != watch.Error {
		return event.Type, o, nil
	}
	status, err := Decode[metav1.Status](o)
	e.of.noteLoss(apierrors.FromObject(status))
	return event.Type, status, err
}

func (e *events) Close() {
	e.cancel()
	_ = e.stream.Close()
}
