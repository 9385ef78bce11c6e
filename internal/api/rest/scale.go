package rest

import (
	"cmp"
	"net/http"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/api/catalog"
	"github.com/keelson-io/keelson/internal/api/render"
	"github.com/keelson-io/keelson/kind"
)

// scaleOf returns what a "scale" subresource shows of an object.
func scaleOf(e *catalog.Endpoint, obj kind.Object) *autoscalingv1.Scale {
	scale := &autoscalingv1.Scale{ObjectMeta: metav1.ObjectMeta{
		Name: obj.GetName(), Namespace: obj.GetNamespace(), UID: obj.GetUID(),
		ResourceVersion: obj.GetResourceVersion(), CreationTimestamp: obj.GetCreationTimestamp(),
	}}
	scale.SetGroupVersionKind(e.Body.GroupVersionKind())
	scale.Spec, scale.Status = e.Kind.Scale.Get(obj)
	return scale
}

// rescale edits an object's Scale, and writes the replicas, and who owns them, back to the object.
func (w *write) rescale(old kind.Object, edit edit) (Answer, error) {
	e := w.request.Endpoint
	tracker, err := e.Tracker()
	if err != nil {
		return Answer{}, err
	}
	before := scaleOf(e, old)
	before.ManagedFields = tracker.ToScale(old)
	edited, err := edit(w, render.Item{Value: before})
	if err != nil {
		return Answer{}, err
	}
	after := edited.(*autoscalingv1.Scale)
	if err := w.identify(after); err != nil {
		return Answer{}, err
	}
	if err := w.mutate(after, before); err != nil {
		return Answer{}, err
	}
	errs := validation.ValidateObjectMeta(&after.ObjectMeta, e.Kind.Namespaced, nameRule(e.Kind), field.NewPath("metadata"))
	errs = append(errs, validation.ValidateNonnegativeField(int64(after.Spec.Replicas), field.NewPath("spec", "replicas"))...)
	if err := invalid(e.Body.GroupVersionKind().GroupKind(), after.Name, errs); err != nil {
		return Answer{}, err
	}

	obj := old.DeepCopyObject().(kind.Object)
	e.Kind.Scale.Set(obj, after.Spec.Replicas)
	obj.SetResourceVersion(cmp.Or(after.ResourceVersion, before.ResourceVersion))
	obj.SetManagedFields(tracker.FromScale(old, after.ManagedFields))
	if err := w.revise(obj, old); err != nil {
		return Answer{}, err
	}
	if err := w.admit(after, before); err != nil {
		return Answer{}, err
	}
	return Answer{Code: http.StatusOK, Item: render.Item{Value: scaleOf(e, obj)}}, w.replace(obj, old)
}
