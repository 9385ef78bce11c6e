package rest

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/kinds/crd"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

// maxUIDBytes is far above any uid that a server has made.
const maxUIDBytes = 128

// Import stores an object from another cluster with what no client may set: its uid, creation time, generation,
// status and managedFields. The kind's own rules judge it and claim what it needs. Admission does not see it: it has
// been admitted once, and a second round would change it or call webhooks that are not there yet. An object without
// a uid has been in no cluster, and takes the ordinary path.
//
// The answer's code is 201 for a new object, 200 if it replaced one, and 304 if that was left as it is. Without
// overwrite, only an object that this server made by itself is replaced. The caller has made sure of the user's rights.
func (s *Service) Import(ctx context.Context, r *Request, overwrite bool) (Answer, error) {
	return s.transactOnBody(ctx, r, "CreateOptions", func(w *write, obj kind.Object, options writeOptions) (Answer, error) {
		if err := w.identify(obj); err != nil {
			return Answer{}, err
		}
		if obj.GetDeletionTimestamp() != nil {
			return Answer{}, badRequest("an object is imported without its deletionTimestamp, which a PATCH adds afterwards")
		}
		_, old, err := w.live()
		if err != nil {
			return Answer{}, err
		}
		foreign := obj.GetUID() != ""
		switch {
		case old == nil:
		case old.GetDeletionTimestamp() == nil && (overwrite || old.GetUID() != obj.GetUID() && madeByServer(old)):
		case !foreign || old.GetUID() == obj.GetUID():
			return Answer{Code: http.StatusNotModified, Item: render.Item{Value: old}}, nil
		case old.GetDeletionTimestamp() != nil:
			return Answer{}, apierrors.NewConflict(r.resource(), r.Name, errors.New("another object of this name is being deleted; wait for it"))
		default:
			return Answer{}, apierrors.NewConflict(r.resource(), r.Name, errors.New("another object has this name; delete it, or use --overwrite"))
		}
		obj.SetResourceVersion("")
		if foreign {
			return w.transplant(obj, old)
		}
		forgetServerFields(obj)
		if err := w.track(obj, old, options); err != nil {
			return Answer{}, err
		}
		if old == nil {
			return w.create(obj)
		}
		obj.SetResourceVersion(old.GetResourceVersion())
		return w.change(false, func(*write, render.Item) (kind.Object, error) { return obj, nil })
	})
}

// madeByServer reports whether an object is one that every cluster has, and that no user has changed.
func madeByServer(obj kind.Object) bool {
	managers := obj.GetManagedFields()
	if _, isAccount := obj.(*corev1.ServiceAccount); len(managers) == 0 {
		return isAccount && obj.GetName() == "default" // It has no field that could have a manager.
	}
	return !slices.ContainsFunc(managers, func(m metav1.ManagedFieldsEntry) bool {
		return m.Manager != "keelson" && m.Manager != "keelson-controller"
	})
}

// transplant stores an object that has a uid, in place of old if that is not nil.
func (w *write) transplant(obj, old kind.Object) (Answer, error) {
	k, code := w.call.Kind, http.StatusOK
	if w.call.Operation = kind.Update; old == nil {
		w.call.Operation, code = kind.Create, http.StatusCreated
		if err := w.requireRoom(); err != nil {
			return Answer{}, err
		}
	}
	obj.SetSelfLink("")
	obj.SetDeletionGracePeriodSeconds(nil)
	if created := obj.GetCreationTimestamp(); created.IsZero() {
		obj.SetCreationTimestamp(metav1.NewTime(w.call.Now.Truncate(time.Second)))
	}
	if k.NewGeneration != nil && obj.GetGeneration() == 0 {
		obj.SetGeneration(1)
	}
	// To Prepare it is an update that changes nothing. A create would reset what the server owns, such as
	// a Pod's status and the requester of a certificate.
	same := obj.DeepCopyObject().(kind.Object)
	if k.Prepare != nil {
		if err := k.Prepare(&w.call, obj, same); err != nil {
			return Answer{}, err
		}
	}
	if err := invalid(k.GroupVersionKind().GroupKind(), obj.GetName(), w.faultsOfImported(obj, old)); err != nil {
		return Answer{}, err
	}
	if err := w.commit(obj, old); apierrors.IsAlreadyExists(err) {
		return Answer{}, apierrors.NewConflict(w.request.resource(), obj.GetName(), fmt.Errorf("what it claims is taken: %w", err))
	} else if err != nil {
		return Answer{}, err
	}
	return Answer{Code: code, Item: render.Item{Value: obj}}, w.store(obj)
}

// requireRoom keeps an object out of a namespace or a definition that is being emptied.
func (w *write) requireRoom() error {
	if origin := w.request.Endpoint.Origin; origin != nil && origin.Terminating {
		return w.refusal(errors.New("its definition is being deleted"), nil)
	}
	if err := w.requireNamespace(); err != nil || w.call.Namespace == "" {
		return err
	}
	namespace, err := w.Get("namespaces", "", w.call.Namespace)
	if err == nil && namespace.GetDeletionTimestamp() != nil {
		return w.refusal(errors.New("its namespace is being deleted"), nil)
	}
	return err
}

// faultsOfImported judges an object as a new one, since an update is forgiven what it does not change. Its status,
// and what else only a subresource may write, are judged as that would leave them.
func (w *write) faultsOfImported(obj, old kind.Object) field.ErrorList {
	k := w.call.Kind
	errs := validateMetadata(k, obj, nil)
	if len(obj.GetUID()) > maxUIDBytes {
		errs = append(errs, field.TooLong(field.NewPath("metadata", "uid"), nil, maxUIDBytes))
	}
	if k.Validate != nil {
		errs = append(errs, slices.DeleteFunc(k.Validate(obj, nil), func(err *field.Error) bool {
			return err.Type == field.ErrorTypeForbidden && k.Part(strings.ToLower(strings.TrimPrefix(err.Field, "spec."))) != nil
		})...)
	}
	// The rules of an update expect the version that it was made from.
	update := obj.DeepCopyObject().(kind.Object)
	update.SetResourceVersion("1")
	if status := k.Part("status"); status != nil && status.Validate != nil && len(errs) == 0 {
		errs = status.Validate(update, update)
	}
	// The objects of a definition stay when it is replaced, so it may change no more than an update could.
	if old != nil && w.request.Endpoint.Resource == crd.Resource && len(errs) == 0 {
		update.SetUID("")
		keepServerFields(update, old)
		errs = k.Validate(update, old)
	}
	return slices.DeleteFunc(errs, func(err *field.Error) bool { return err.Type == untyped.Tolerated })
}

// Link completes an imported object with what had to wait until others were there: it adds the owner references
// that the given metadata has and, if that says so, begins the object's deletion.
func (s *Service) Link(ctx context.Context, r *Request, given *metav1.ObjectMeta) (Answer, error) {
	return s.transact(ctx, r, false, func(w *write) (Answer, error) {
		k := w.call.Kind
		w.call.Operation = kind.Update
		_, old, err := w.live()
		if err != nil {
			return Answer{}, err
		}
		if old == nil || old.GetUID() != given.UID {
			return Answer{}, apierrors.NewNotFound(r.resource(), r.Name)
		}
		obj := old.DeepCopyObject().(kind.Object)
		others := slices.DeleteFunc(obj.GetOwnerReferences(), func(owner metav1.OwnerReference) bool {
			return slices.ContainsFunc(given.OwnerReferences, func(o metav1.OwnerReference) bool { return o.UID == owner.UID })
		})
		obj.SetOwnerReferences(slices.Concat(given.OwnerReferences, others))
		answer := Answer{Code: http.StatusOK, Item: render.Item{Value: obj}}
		if given.DeletionTimestamp != nil && old.GetDeletionTimestamp() == nil {
			w.call.Operation = kind.Delete
			obj.SetDeletionTimestamp(given.DeletionTimestamp)
			obj.SetDeletionGracePeriodSeconds(given.DeletionGracePeriodSeconds)
			if k.Terminate != nil {
				k.Terminate(obj)
			}
			if !stays(k, obj) {
				return answer, w.remove(old)
			}
		}
		if err := invalid(k.GroupVersionKind().GroupKind(), r.Name, validateMetadata(k, obj, nil)); err != nil {
			return Answer{}, err
		}
		return answer, w.store(obj)
	})
}
