package rest

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/spelling"
	"github.com/keelson-io/keelson/kind"
)

// forgetServerFields clears what only the server sets on a new object.
func forgetServerFields(obj kind.Object) {
	obj.SetUID("")
	obj.SetCreationTimestamp(metav1.Time{})
	obj.SetDeletionTimestamp(nil)
	obj.SetDeletionGracePeriodSeconds(nil)
	obj.SetSelfLink("")
}

func stampNew(obj kind.Object, now time.Time) {
	forgetServerFields(obj)
	obj.SetUID(uuid.NewUUID())
	obj.SetCreationTimestamp(metav1.NewTime(now.Truncate(time.Second)))
}

// keepServerFields carries over to an update what its client cannot change, or has left out.
func keepServerFields(obj, old kind.Object) {
	obj.SetGeneration(old.GetGeneration())
	obj.SetCreationTimestamp(old.GetCreationTimestamp())
	obj.SetSelfLink("")
	if obj.GetUID() == "" {
		obj.SetUID(old.GetUID())
	}
	if old.GetDeletionTimestamp() != nil {
		obj.SetDeletionTimestamp(old.GetDeletionTimestamp())
	}
	if obj.GetDeletionGracePeriodSeconds() == nil {
		obj.SetDeletionGracePeriodSeconds(old.GetDeletionGracePeriodSeconds())
	}
}

// dropRepeatedOwners removes owner references that are given twice, with a warning.
func (w *write) dropRepeatedOwners(obj kind.Object) {
	owners := obj.GetOwnerReferences()
	if len(owners) < 2 {
		return
	}
	seen := map[types.UID]metav1.OwnerReference{}
	var repeated []string
	obj.SetOwnerReferences(slices.DeleteFunc(owners, func(owner metav1.OwnerReference) bool {
		if earlier, ok := seen[owner.UID]; ok && reflect.DeepEqual(earlier, owner) {
			repeated = append(repeated, string(owner.UID))
			return true
		}
		seen[owner.UID] = owner
		return false
	}))
	if len(repeated) > 0 {
		w.Warn("metadata.ownerReferences names an owner more than once, and the repeats were left out: " + strings.Join(repeated, ", "))
	}
}

// validateMetadata checks what all kinds have in common. On a create old is nil.
func validateMetadata(k *kind.Kind, obj, old kind.Object) field.ErrorList {
	var errs field.ErrorList
	at, rule := field.NewPath("metadata"), nameRule(k)
	if !plainlyValid(obj, old, k.Namespaced, rule) {
		errs = validation.ValidateObjectMetaAccessor(obj, k.Namespaced, rule, at)
		if old != nil {
			errs = append(errs, validation.ValidateObjectMetaAccessorUpdate(obj, old, at)...)
		}
	}
	for _, err := range errs {
		rewordOwnerError(err)
	}
	if k.AnyFinalizer {
		return errs
	}
	standard := [...]string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	for i, name := range obj.GetFinalizers() {
		if !strings.Contains(name, "/") && !slices.Contains(standard[:], name) {
			errs = append(errs, field.Invalid(at.Child("finalizers").Index(i), name,
				fmt.Sprintf("is not a standard finalizer, so it needs a domain, as in example.com/%s", name)))
		}
	}
	return errs
}

// rewordOwnerError gives a fault in an owner reference the path and type that released servers give it, and
// moves the index into the text.
func rewordOwnerError(err *field.Error) {
	const list = "metadata.ownerReferences"
	if rest, isItem := strings.CutPrefix(err.Field, list+"["); isItem {
		index, member, _ := strings.Cut(rest, "]")
		if err.Field, err.Detail = list+member, fmt.Sprintf("%s (item %s)", err.Detail, index); err.Type == field.ErrorTypeRequired {
			err.Type = field.ErrorTypeInvalid
		}
	}
}

// nameRule is the kind's own rule for names, within what fits into a path.
func nameRule(k *kind.Kind) validation.ValidateNameFunc {
	if k.ValidName == nil {
		return isSubdomainName
	}
	return func(name string, prefix bool) []string {
		if problems := k.ValidName(name, prefix); len(problems) > 0 {
			return problems
		}
		// JSON would store other bytes than the key has.
		if !utf8.ValidString(name) {
			return []string{"must be valid UTF-8"}
		}
		if prefix {
			return content.IsPathSegmentPrefix(name)
		}
		return content.IsPathSegmentName(name)
	}
}

func isSubdomainName(name string, prefix bool) []string {
	if word := strings.TrimSuffix(name, "-"); (prefix || word == name) && len(name) <= content.DNS1123SubdomainMaxLength &&
		len(spelling.Subdomain(word)) == 0 {
		return nil
	}
	return validation.NameIsDNSSubdomain(name, prefix)
}

// keepOwnershipTimes gives obj old's managedFields if they differ only in their times, and returns a
// function that undoes it. Such a difference is no reason to write.
func keepOwnershipTimes(obj, old kind.Object) (undo func(), kept bool) {
	now, before := obj.GetManagedFields(), old.GetManagedFields()
	if len(now) != len(before) {
		return nil, false
	}
	sameTimes := true
	for i, entry := range now {
		if !slices.ContainsFunc(before, func(other metav1.ManagedFieldsEntry) bool { return sameOwnership(entry, other) }) {
			return nil, false
		}
		sameTimes = sameTimes && sameOwnership(entry, before[i]) && entry.Time.Equal(before[i].Time)
	}
	if sameTimes {
		return nil, false
	}
	obj.SetManagedFields(before)
	return func() { obj.SetManagedFields(now) }, true
}

func sameOwnership(a, b metav1.ManagedFieldsEntry) bool {
	return a.Manager == b.Manager && a.Operation == b.Operation && a.Subresource == b.Subresource && a.APIVersion == b.APIVersion &&
		(a.FieldsV1 == nil) == (b.FieldsV1 == nil) && (a.FieldsV1 == nil || a.FieldsV1.Equal(*b.FieldsV1))
}
