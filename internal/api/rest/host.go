package rest

import (
	"errors"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/managedfields"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/patch"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/state"
	"github.com/keelson-io/keelson/kind"
)

// This file is what a write offers to webhooks and policies.
var _ match.Host = (*write)(nil)

func (w *write) Exempt() bool           { return w.request.Exempt }
func (w *write) WorkspaceID() int64     { return w.request.Workspace }
func (w *write) Round() *match.Round    { return &w.round }
func (w *write) Body() *kind.Kind       { return w.request.Endpoint.Body }
func (w *write) Versions() []*kind.Kind { return w.request.Endpoint.Versions }

func (w *write) Yield() {
	w.yielded, w.round.Slow = true, true
	w.standBack()
}

// Options goes by the operation, whichever method asked for it.
func (w *write) Options() runtime.Object {
	typed := func(name string) metav1.TypeMeta {
		return metav1.TypeMeta{Kind: name, APIVersion: metav1.SchemeGroupVersion.String()}
	}
	if w.call.Operation == kind.Connect {
		return nil
	}
	if w.call.Operation == kind.Delete {
		options := *w.deleteOptions
		options.TypeMeta = typed("DeleteOptions")
		if grace := w.call.Kind.Grace; grace != nil {
			// It shows the period that will be granted.
			old, err := w.Get(w.request.Endpoint.Resource, w.call.Namespace, w.call.Name)
			if err == nil && old.GetDeletionTimestamp() == nil {
				options.GracePeriodSeconds = new(grace(old, options.GracePeriodSeconds))
			}
		}
		return &options
	}
	query := w.request.Query
	dryRun, manager, validation := query["dryRun"], query.Get("fieldManager"), query.Get("fieldValidation")
	if w.call.Operation == kind.Create {
		return &metav1.CreateOptions{TypeMeta: typed("CreateOptions"), DryRun: dryRun, FieldManager: manager, FieldValidation: validation}
	}
	return &metav1.UpdateOptions{TypeMeta: typed("UpdateOptions"), DryRun: dryRun, FieldManager: manager, FieldValidation: validation}
}

func (w *write) Served(name schema.GroupVersionKind) *kind.Kind {
	for _, e := range w.Catalog.Served() {
		if e.Kind.Kind == name.Kind && e.Kind.GroupVersion == name.GroupVersion() {
			return e.Kind
		}
	}
	return nil
}

func (w *write) Find(k *kind.Kind, namespace, name string, selector labels.Selector) ([]kind.Object, error) {
	e := w.Catalog.Find(k.WithResource(k.Plural), "")
	var found []*state.Object
	for stored := range w.View.Collection(w.Key(e.Resource, "", "").Scope).From(namespace, name) {
		if stored.Namespace != namespace || name != "" && stored.Name != name {
			break
		}
		if selector.Matches(stored.Labels()) {
			found = append(found, stored)
		}
	}
	if e.Codec.Remote() {
		w.standBack()
	}
	err := e.Codec.Convert(w.call.Context, found)
	objects := make([]kind.Object, len(found))
	for i := 0; i < len(found) && err == nil; i++ {
		objects[i], err = e.Codec.Shared(found[i])
	}
	return objects, err
}

func (w *write) Encode(value any) ([]byte, error) { return codec.AppendJSON(nil, value) }

func (w *write) Decode(k *kind.Kind, data []byte) (kind.Object, []error, error) {
	in, err := codec.Read(data, codec.JSON)
	if err != nil {
		return nil, nil, err
	}
	obj := k.New()
	flaws, err := in.Decode(obj)
	if err != nil {
		return nil, nil, w.request.discreet(err)
	}
	if err := checkType(k, obj); err != nil {
		return nil, nil, errors.New("the mutated object is of another type: " + err.Error())
	}
	if k.Definition != nil {
		flaws = nil
	}
	obj.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind())
	if k.Default != nil {
		k.Default(obj)
	}
	return obj, flaws, nil
}

// Patch has the library word a failure, as the authors of webhooks know it. The library has no limits, so it gets
// no further than the server's own code did.
func (w *write) Patch(data, operations []byte) ([]byte, error) {
	patched, err := patch.JSON(data, operations)
	if err == nil {
		return patched, nil
	}
	if misfit := (*patch.Misfit)(nil); errors.As(err, &misfit) {
		if decoded, unread := jsonpatch.DecodePatch(operations); unread == nil {
			if _, known := decoded[:misfit.Index+1].Apply(data); known != nil {
				return nil, known
			}
		}
	}
	return nil, errors.New(err.Error()) // Not a status: the fault is not the client's.
}

func (w *write) MergeTypes() (managedfields.TypeConverter, error) {
	tracker, err := w.request.Endpoint.Tracker()
	if err != nil {
		return nil, err
	}
	return tracker.MergeTypes()
}
