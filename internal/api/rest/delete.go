package rest

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/kind"
)

const (
	// parallelDeletes is how many objects of a collection are deleted at once, so that they share flushes.
	parallelDeletes = 32
	// maxGrace keeps a deletion time within the years that a timestamp can name.
	maxGrace = 100 * 365 * 24 * 60 * 60
)

// deletion is the request to delete one object.
type deletion struct {
	service *Service
	request *Request
	options *metav1.DeleteOptions
	dryRun  bool
}

func (s *Service) delete(ctx context.Context, r *Request) (Answer, error) {
	options, err := r.deleteOptions()
	if err != nil {
		return Answer{}, err
	}
	return (&deletion{service: s, request: r, options: options}).run(ctx)
}

// deleteCollection deletes what a list would return, and answers with that list.
func (s *Service) deleteCollection(ctx context.Context, r *Request) (Answer, error) {
	options, err := r.deleteOptions()
	if err != nil {
		return Answer{}, err
	}
	list, err := s.list(ctx, r)
	if err != nil {
		return Answer{}, err
	}
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(parallelDeletes)
	each := *r
	each.Warnings, each.Annotations, each.Ticket = nil, nil, nil
	var reporting sync.Mutex
	for obj := range list.Items {
		if err := s.turnToDelete(ctx, r, obj, len(options.DryRun) > 0); err != nil {
			return Answer{}, cmp.Or(deletes.Wait(), err)
		}
		one := each
		one.Name = obj.Name
		deletes.Go(func() (err error) {
			// The handler's recovery does not reach this goroutine.
			defer func() {
				if cause := recover(); cause != nil {
					err = fmt.Errorf("deleting %q panicked: %v", one.Name, cause)
				}
				reporting.Lock()
				defer reporting.Unlock()
				r.Warnings = append(r.Warnings, one.Warnings...)
				for key, value := range one.Annotations {
					r.annotate(key, value)
				}
			}()
			if _, err := (&deletion{service: s, request: &one, options: options}).run(ctx); !apierrors.IsNotFound(err) {
				return err
			}
			return nil
		})
	}
	return Answer{Code: http.StatusOK, List: list}, deletes.Wait()
}

// deleteOptions reads the options from the body, or from the query if there is none.
func (r *Request) deleteOptions() (*metav1.DeleteOptions, error) {
	options := &metav1.DeleteOptions{}
	if len(r.Body) == 0 {
		if err := metav1.Convert_url_Values_To_v1_DeleteOptions(&r.Query, options, nil); err != nil {
			return nil, badQuery(err)
		}
		// Here resourceVersion is an option of a collection's list, not a precondition.
		if r.Name == "" {
			options.Preconditions = nil
		}
	} else {
		in, err := r.input(true)
		if err != nil {
			return nil, err
		}
		if _, err := in.Decode(options); err != nil {
			return nil, badRequest("the body cannot be read as DeleteOptions: %v", err)
		}
		if options.Kind != "" && options.Kind != "DeleteOptions" {
			return nil, badRequest("the body of a delete is DeleteOptions, not %q", options.Kind)
		}
		// A dry run that is asked for in either place must not delete.
		options.DryRun = append(options.DryRun, r.Query["dryRun"]...)
	}
	return options, invalidOptions("DeleteOptions", metavalidation.ValidateDeleteOptions(options))
}

func (d *deletion) run(ctx context.Context) (Answer, error) {
	dryRun := d.dryRun || len(d.options.DryRun) > 0
	var marked kind.Object
	answer, err := d.service.transact(ctx, d.request, dryRun, func(w *write) (answer Answer, err error) {
		answer, marked, err = d.attempt(w)
		return answer, err
	})
	if err != nil || marked == nil || dryRun {
		return answer, err
	}
	// The client may hang up, but an object that nothing holds must not be left half deleted.
	_, err = d.service.transact(context.WithoutCancel(ctx), d.request, false, func(w *write) (Answer, error) {
		w.call.Operation = kind.Delete
		_, obj, err := w.live()
		if obj == nil || obj.GetUID() != marked.GetUID() || stays(w.call.Kind, obj) {
			return Answer{}, err
		}
		return Answer{}, w.remove(obj)
	})
	return answer, err
}

// attempt removes the object, or marks it as being deleted. Watchers of a kind with a grace period rely on
// seeing the mark even if the period is zero; such an object is returned, to be removed next.
func (d *deletion) attempt(w *write) (answer Answer, marked kind.Object, err error) {
	k := w.call.Kind
	w.call.Operation, w.deleteOptions = kind.Delete, d.options
	_, old, err := w.live()
	if err != nil {
		return Answer{}, nil, err
	}
	if old == nil {
		return Answer{}, nil, apierrors.NewNotFound(d.request.resource(), w.call.Name)
	}
	if err := w.mutate(nil, old); err != nil {
		return Answer{}, nil, err
	}
	if err := checkPreconditions(k, old, d.options.Preconditions); err != nil {
		return Answer{}, nil, err
	}
	if err := w.admit(nil, old); err != nil {
		return Answer{}, nil, err
	}

	//nolint:staticcheck // Clients still send it.
	if k.OrphanWarning != "" && d.options.PropagationPolicy == nil && d.options.OrphanDependents == nil {
		w.Warn(k.OrphanWarning)
	}
	obj := old.DeepCopyObject().(kind.Object)
	d.mark(k, obj, w.call.Now)
	answer = Answer{Code: http.StatusOK, Item: render.Item{Value: obj}}
	if stays(k, obj) {
		if orphan := d.options.OrphanDependents; orphan != nil && !*orphan { //nolint:staticcheck // Clients still send it.
			answer.Code = http.StatusAccepted
		}
		return answer, nil, w.store(obj)
	}
	if k.Grace != nil {
		return answer, obj, w.store(obj)
	}
	if answer.Value = old; !k.DeleteReturnsObject {
		answer.Value = &metav1.Status{TypeMeta: statusType(), Status: metav1.StatusSuccess, Details: &metav1.StatusDetails{
			Name: old.GetName(), Group: k.Group, Kind: k.Plural, UID: old.GetUID(),
		}}
	}
	return answer, nil, w.remove(old)
}

func checkPreconditions(k *kind.Kind, obj kind.Object, wanted *metav1.Preconditions) error {
	var problem string
	switch {
	case wanted == nil:
		return nil
	case wanted.UID != nil && *wanted.UID != obj.GetUID():
		problem = fmt.Sprintf("the UID in the precondition (%s) does not match the UID in record (%s)", *wanted.UID, obj.GetUID())
	case wanted.ResourceVersion != nil && *wanted.ResourceVersion != obj.GetResourceVersion():
		problem = fmt.Sprintf("the ResourceVersion in the precondition (%s) does not match the ResourceVersion in record (%s)",
			*wanted.ResourceVersion, obj.GetResourceVersion())
	default:
		return nil
	}
	return apierrors.NewConflict(schema.GroupResource{Group: k.Group, Resource: k.Kind}, obj.GetName(),
		fmt.Errorf("%s; read the object again before deleting it", problem))
}

// mark begins an object's deletion, or hastens one that has begun: a grace period only ever shrinks.
func (d *deletion) mark(k *kind.Kind, obj kind.Object, now time.Time) {
	requested := d.options.GracePeriodSeconds
	if requested != nil && *requested < 0 {
		requested = new(int64(1))
	}
	if due := obj.GetDeletionTimestamp(); due != nil {
		if granted := graceOf(obj); granted > 0 {
			if requested == nil || *requested >= granted {
				return
			}
			setDeletion(obj, due.Add(-time.Duration(granted)*time.Second), *requested)
		}
		d.propagate(k, obj)
		return
	}

	var grace int64
	if k.Grace != nil {
		grace = min(k.Grace(obj, requested), maxGrace)
	}
	setDeletion(obj, now, grace)
	if obj.GetGeneration() > 0 {
		obj.SetGeneration(obj.GetGeneration() + 1)
	}
	d.propagate(k, obj)
	if k.Terminate != nil {
		k.Terminate(obj)
	}
}

func setDeletion(obj kind.Object, began time.Time, grace int64) {
	obj.SetDeletionTimestamp(new(metav1.NewTime(began.Add(time.Duration(grace) * time.Second).Truncate(time.Second))))
	obj.SetDeletionGracePeriodSeconds(&grace)
}

// propagate turns the propagation policy into the finalizer that tells the garbage collector.
func (d *deletion) propagate(k *kind.Kind, obj kind.Object) {
	const orphan, foreground = metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents
	finalizers := obj.GetFinalizers()
	var wanted string
	switch policy, orphans := d.options.PropagationPolicy, d.options.OrphanDependents; { //nolint:staticcheck // Clients still send it.
	case k.IgnoresPropagation:
		return
	case orphans != nil && *orphans, policy != nil && *policy == metav1.DeletePropagationOrphan:
		wanted = orphan
	case policy != nil && *policy == metav1.DeletePropagationForeground:
		wanted = foreground
	case orphans != nil || policy != nil:
	case k.OrphansByDefault && !slices.Contains(finalizers, foreground):
		wanted = orphan
	default:
		return
	}
	finalizers = slices.DeleteFunc(finalizers, func(name string) bool { return (name == orphan || name == foreground) && name != wanted })
	if wanted != "" && !slices.Contains(finalizers, wanted) {
		finalizers = append(finalizers, wanted)
	}
	obj.SetFinalizers(finalizers)
}

func graceOf(obj kind.Object) int64 {
	if grace := obj.GetDeletionGracePeriodSeconds(); grace != nil {
		return *grace
	}
	return 0
}

// stays reports whether anything keeps an object whose deletion has begun.
func stays(k *kind.Kind, obj kind.Object) bool {
	return len(obj.GetFinalizers()) > 0 || graceOf(obj) > 0 || k.Held != nil && k.Held(obj)
}

// remove erases the request's object. The transaction holds only for the version that was judged, so a
// finalizer that was accepted meanwhile is never passed over.
func (w *write) remove(old kind.Object) error {
	if err := w.commit(nil, old); err != nil {
		return err
	}
	w.txn.Delete(w.request.key(w.call.Name))
	return nil
}
