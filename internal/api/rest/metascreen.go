package rest

import (
	"strings"

	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"

	"github.com/keelson-io/keelson/internal/spelling"
	"github.com/keelson-io/keelson/kind"
)

// plainlyValid passes metadata in which the library would find no fault, as is nearly always so. The library builds a
// path for every field, compares by reflection, and checks an update's labels twice. On a create old is nil.
func plainlyValid(obj, old kind.Object, namespaced bool, nameRule validation.ValidateNameFunc) bool {
	name, prefix, namespace := obj.GetName(), obj.GetGenerateName(), obj.GetNamespace()
	if name == "" || len(nameRule(name, false)) > 0 || prefix != "" && len(nameRule(prefix, true)) > 0 {
		return false
	}
	if namespaced && len(spelling.Label(namespace)) > 0 || !namespaced && namespace != "" || obj.GetGeneration() < 0 {
		return false
	}
	for key, value := range obj.GetLabels() {
		if len(spelling.LabelKey(key))+len(spelling.LabelValue(value)) > 0 {
			return false
		}
	}
	for key := range obj.GetAnnotations() {
		if len(spelling.LabelKey(strings.ToLower(key))) > 0 {
			return false
		}
	}
	return validation.ValidateAnnotationsSize(obj.GetAnnotations()) == nil &&
		len(validation.ValidateOwnerReferences(obj.GetOwnerReferences(), nil)) == 0 &&
		len(validation.ValidateFinalizers(obj.GetFinalizers(), nil)) == 0 &&
		len(metavalidation.ValidateManagedFields(obj.GetManagedFields(), nil)) == 0 &&
		(old == nil || plainlyFollows(obj, old))
}

// plainlyFollows leaves the library every object that is being deleted.
func plainlyFollows(obj, old kind.Object) bool {
	staying := func(o metav1.Object) bool {
		return o.GetDeletionTimestamp() == nil && o.GetDeletionGracePeriodSeconds() == nil
	}
	return staying(obj) && staying(old) && obj.GetResourceVersion() != "" && obj.GetGeneration() >= old.GetGeneration() &&
		obj.GetName() == old.GetName() && obj.GetNamespace() == old.GetNamespace() && obj.GetUID() == old.GetUID() &&
		obj.GetCreationTimestamp() == old.GetCreationTimestamp()
}
