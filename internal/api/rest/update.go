package rest

import (
	"context"
	"fmt"
	"net/http"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/apiserver/pkg/authorization/authorizer"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/kind"
)

// edit turns the object that an endpoint shows into the one that a request wants, with its defaults and
// managedFields. The item is empty if there is no object.
type edit func(w *write, current render.Item) (kind.Object, error)

func (s *Service) update(ctx context.Context, r *Request) (Answer, error) {
	return s.transactOnBody(ctx, r, "UpdateOptions", func(w *write, obj kind.Object, options writeOptions) (Answer, error) {
		if err := w.identify(obj); err != nil {
			return Answer{}, err
		}
		return w.change(r.Endpoint.Kind.CreateOnUpdate, func(w *write, current render.Item) (kind.Object, error) {
			old, _ := current.Value.(kind.Object)
			if old != nil && obj.GetUID() != "" && obj.GetUID() != old.GetUID() {
				return nil, otherUID(r, obj)
			}
			return obj, w.track(obj, old, options)
		})
	})
}

// change is the path that update, patch and apply share.
func (w *write) change(mayCreate bool, edit edit) (Answer, error) {
	w.call.Operation = kind.Update
	stored, old, err := w.live()
	switch {
	case err != nil:
		return Answer{}, err
	case old == nil && mayCreate && w.call.Subresource == "":
		return w.createInstead(edit)
	case old == nil:
		return Answer{}, apierrors.NewNotFound(w.request.resource(), w.call.Name)
	case w.request.Endpoint.IsScale():
		return w.rescale(old, edit)
	}

	obj, err := edit(w, render.Item{Stored: stored, Value: old})
	if err != nil {
		return Answer{}, err
	}
	if err := w.identify(obj); err != nil {
		return Answer{}, err
	}
	w.dropRepeatedOwners(obj)
	if err := w.mutate(obj, old); err != nil {
		return Answer{}, err
	}
	if err := w.revise(obj, old); err != nil {
		return Answer{}, err
	}
	if err := w.admit(obj, old); err != nil {
		return Answer{}, err
	}
	return Answer{Code: http.StatusOK, Item: render.Item{Value: obj}}, w.replace(obj, old)
}

// createInstead creates the missing object of an update or an apply, for a user who may also create it.
func (w *write) createInstead(edit edit) (Answer, error) {
	obj, err := edit(w, render.Item{})
	if err != nil {
		return Answer{}, err
	}
	if err := w.identify(obj); err != nil {
		return Answer{}, err
	}
	if obj.GetUID() != "" {
		return Answer{}, otherUID(w.request, obj)
	}
	k := w.call.Kind
	attributes := &authorizer.AttributesRecord{
		User: w.call.User, Verb: "create", ResourceRequest: true,
		APIGroup: k.Group, APIVersion: k.Version, Resource: k.Plural, Namespace: w.call.Namespace, Name: w.call.Name,
	}
	if err := w.authorize(attributes).Refusal(attributes); err != nil {
		return Answer{}, err
	}
	return w.create(obj)
}

func otherUID(r *Request, obj kind.Object) error {
	return apierrors.NewConflict(r.resource(), r.Name,
		//nolint:staticcheck // Clients match on the capital.
		fmt.Errorf("Precondition failed: UID in precondition: %s, and no object of that name has it", obj.GetUID()))
}

// revise takes an update of the stored object through its kind's rules.
func (w *write) revise(obj, old kind.Object) error {
	if err := w.checkVersion(obj, old); err != nil {
		return err
	}
	keepServerFields(obj, old)
	k, part := w.call.Kind, w.request.Endpoint.Part
	switch {
	case part == nil:
		part = mainPart(k)
		if k.Part("status") != nil {
			keepStatus(obj, old)
		}
	case part.Name == "status":
		keepSpec(obj, old)
	}
	return w.judge(part, obj, old)
}

// checkVersion refuses an update that was made from another version than the live one.
func (w *write) checkVersion(obj, old kind.Object) error {
	k := w.call.Kind
	switch version := obj.GetResourceVersion(); {
	case version == old.GetResourceVersion():
		return nil
	case version != "" && version != "0":
		if _, err := parseRevision(version); err != nil {
			return err
		}
		return modified(k, w.call.Name)
	case k.UpdateNeedsVersion:
		return invalid(schema.GroupKind{Group: k.Group, Kind: k.Plural}, w.call.Name, field.ErrorList{
			field.Invalid(field.NewPath("metadata", "resourceVersion"), 0, "must be specified for an update"),
		})
	}
	obj.SetResourceVersion(old.GetResourceVersion())
	return nil
}

// replace stores an update, or removes an object whose deletion waited for nothing but this update.
func (w *write) replace(obj, old kind.Object) error {
	if obj.GetDeletionTimestamp() != nil && !stays(w.call.Kind, obj) {
		return w.remove(old)
	}
	defer w.noteEnding(obj, old)
	if w.request.Endpoint.Part == nil {
		if err := w.commit(obj, old); err != nil {
			return err
		}
	}
	if undo, kept := keepOwnershipTimes(obj, old); kept {
		if err := w.store(obj); err != nil || !w.stored {
			return err
		}
		undo()
	}
	return w.store(obj)
}
