package rest

import (
	"context"
	"errors"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"

	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/kind"
)

func (s *Service) create(ctx context.Context, r *Request) (Answer, error) {
	return s.transactOnBody(ctx, r, "CreateOptions", func(w *write, obj kind.Object, options writeOptions) (Answer, error) {
		if err := w.place(obj); err != nil {
			return Answer{}, err
		}
		if r.Endpoint.Body.Do != nil {
			return w.act(obj, options)
		}
		forgetServerFields(obj)
		if err := w.track(obj, nil, options); err != nil {
			return Answer{}, err
		}
		return w.create(obj)
	})
}

// create takes a new object, with its defaults and managedFields, through admission and its kind's rules.
func (w *write) create(obj kind.Object) (Answer, error) {
	k := w.call.Kind
	w.call.Operation, w.call.Name = kind.Create, obj.GetName()
	if err := w.requireNamespace(); err != nil {
		return Answer{}, err
	}
	if origin := w.request.Endpoint.Origin; origin != nil && origin.Terminating {
		return Answer{}, w.refusal(errors.New("its definition is being deleted"), obj)
	}
	w.dropRepeatedOwners(obj)
	if err := w.mutate(obj, nil); err != nil {
		return Answer{}, err
	}
	w.call.Name = obj.GetName()
	if k.Part("status") != nil && !k.StatusOnCreate {
		keepStatus(obj, nil)
	}
	if k.NewGeneration != nil {
		obj.SetGeneration(1)
	}
	if err := w.judge(mainPart(k), obj, nil); err != nil {
		return Answer{}, err
	}
	if err := w.admit(obj, nil); err != nil {
		return Answer{}, err
	}

	// A version marks an object that was read from a server, and is most likely meant for an update. Clients
	// try such copies in dry runs, and expect every other refusal to come first.
	if version, _ := strconv.ParseUint(obj.GetResourceVersion(), 10, 64); version != 0 && w.request.Verb == "create" && !w.call.DryRun {
		return Answer{}, badRequest("resourceVersion should not be set on objects to be created; remove it, or update the object")
	}
	if err := w.vacant(); err != nil {
		return Answer{}, err
	}
	if err := w.commit(obj, nil); err != nil {
		return Answer{}, err
	}
	return Answer{Code: http.StatusCreated, Item: render.Item{Value: obj}}, w.store(obj)
}

// mainPart is the main resource seen as the part that writes everything.
func mainPart(k *kind.Kind) *kind.Part[kind.Object] {
	return &kind.Part[kind.Object]{Prepare: k.Prepare, Validate: k.Validate, Warn: k.Warn}
}

// judge runs a part's own rules. On a create old is nil.
func (w *write) judge(part *kind.Part[kind.Object], obj, old kind.Object) error {
	k := w.call.Kind
	if part.Prepare != nil {
		if err := part.Prepare(&w.call, obj, old); err != nil {
			return err
		}
	}
	if old != nil && part.Name != "status" && k.NewGeneration != nil && k.NewGeneration(obj, old) {
		obj.SetGeneration(old.GetGeneration() + 1)
	}
	errs := validateMetadata(k, obj, old)
	if part.Validate != nil {
		for _, err := range part.Validate(obj, old) {
			if err.Type == untyped.Tolerated {
				w.Warn(err.Detail)
			} else {
				errs = append(errs, err)
			}
		}
	}
	if len(errs) > 0 {
		return invalid(k.StoredAs().GroupVersionKind().GroupKind(), obj.GetName(), errs)
	}
	if part.Warn != nil {
		w.warnAll(part.Warn(obj, old))
	}
	return nil
}

// generateName adds a random suffix to a prefix, within the 63 bytes that the strictest kinds allow.
func (w *write) generateName(prefix string) (name string) {
	const suffix, attempts = 5, 8
	prefix = strings.ToValidUTF8(prefix[:min(len(prefix), 63-suffix)], "")
	for range attempts {
		if name = prefix + rand.String(suffix); w.View.Get(w.request.key(name)) == nil {
			break
		}
	}
	return name
}

func (w *write) vacant() error {
	stored, taken, err := w.live()
	if stored == nil {
		return nil
	}
	exists := apierrors.NewAlreadyExists(w.request.resource(), w.call.Name)
	if err == nil && taken.GetDeletionTimestamp() != nil {
		exists.ErrStatus.Message = "object is being deleted: " + exists.ErrStatus.Message
	}
	return exists
}

// act runs a kind that is an action.
func (w *write) act(in kind.Object, options writeOptions) (Answer, error) {
	action := w.request.Endpoint.Body
	w.call.Operation = kind.Create
	if w.call.Subresource == "" {
		w.call.Name = in.GetName()
	}
	if err := w.track(in, nil, options); err != nil {
		return Answer{}, err
	}
	if err := w.mutate(in, nil); err != nil {
		return Answer{}, err
	}
	if err := w.admit(in, nil); err != nil {
		return Answer{}, err
	}
	out, err := action.Do(&w.call, in)
	if err != nil {
		return Answer{}, err
	}
	if status, ok := out.(*metav1.Status); ok {
		status.TypeMeta, status.Code = statusType(), http.StatusCreated
	} else {
		out.GetObjectKind().SetGroupVersionKind(action.GroupVersionKind())
	}
	return Answer{Code: http.StatusCreated, Item: render.Item{Value: out}}, nil
}
