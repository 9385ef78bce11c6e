// Package scheduling defines the kind of scheduling.k8s.io, the PriorityClass, and the classes that
// every cluster has.
package scheduling

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

const (
	// systemPrefix starts the names of the system's classes, and no others.
	systemPrefix = "system-"
	// maxUserPriority keeps every other class below the system's.
	maxUserPriority = 1_000_000_000
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	names := kind.Names{
		GroupVersion: v1.SchemeGroupVersion, Kind: "PriorityClass", Plural: "priorityclasses", ShortNames: []string{"pc"},
	}
	return []*kind.Kind{kind.Stored(names, kind.Rules[*v1.PriorityClass]{
		Default: func(c *v1.PriorityClass) {
			c.PreemptionPolicy = cmp.Or(c.PreemptionPolicy, new(corev1.PreemptLowerPriority))
		},
		Validate:      check.With(checkClass),
		Commit:        keepSystemClasses,
		NewGeneration: func(_, _ *v1.PriorityClass) bool { return false },
		Columns:       columns(),
	})}
}

// Initial returns the priority classes that every cluster has.
func Initial() []kind.Object {
	class := func(name string, value int32, description string) kind.Object {
		return &v1.PriorityClass{
			TypeMeta:   metav1.TypeMeta{APIVersion: v1.SchemeGroupVersion.String(), Kind: "PriorityClass"},
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Value:      value, Description: description,
		}
	}
	return []kind.Object{
		class("system-node-critical", 2_000_001_000, "For pods that their node cannot work without."),
		class("system-cluster-critical", 2_000_000_000, "For pods that the cluster needs, on whichever node."),
	}
}

func checkClass(at check.At, class, old *v1.PriorityClass) {
	policy := at.Field("preemptionPolicy")
	if old != nil {
		if class.Value != old.Value {
			at.Field("value").Forbidden("cannot change; create another class instead")
		}
		policy.Immutable(class.PreemptionPolicy, old.PreemptionPolicy)
		return
	}
	check.NeedsEnum(policy, ptr.Deref(class.PreemptionPolicy, ""), corev1.PreemptLowerPriority, corev1.PreemptNever)
	switch reserved := strings.HasPrefix(class.Name, systemPrefix); {
	case reserved && !isInitial(class):
		at.Field("metadata", "name").Forbidden(fmt.Sprintf("the prefix %q is kept for the built-in classes", systemPrefix))
	case !reserved && class.Value > maxUserPriority:
		at.Field("value").Forbidden(fmt.Sprintf("priorities above %d are kept for the built-in classes", maxUserPriority))
	}
}

func isInitial(class *v1.PriorityClass) bool {
	return !class.GlobalDefault && slices.ContainsFunc(Initial(), func(initial kind.Object) bool {
		return initial.GetName() == class.Name && initial.(*v1.PriorityClass).Value == class.Value
	})
}

func keepSystemClasses(c *kind.Call, class, old *v1.PriorityClass) error {
	if class == nil && strings.HasPrefix(old.Name, systemPrefix) {
		return apierrors.NewForbidden(c.Kind.GroupResource(), old.Name, errors.New("a built-in class cannot be deleted"))
	}
	return nil
}

func columns() []kind.Column[*v1.PriorityClass] {
	return []kind.Column[*v1.PriorityClass]{
		kind.NameColumn[*v1.PriorityClass](),
		{
			Name: "Value", Type: "integer", Description: "The priority that pods of the class get.",
			Cell: func(c *v1.PriorityClass, _ time.Time) any { return int64(c.Value) },
		},
		{
			Name: "Global-Default", Type: "boolean", Description: "Whether pods that name no class get this one.",
			Cell: func(c *v1.PriorityClass, _ time.Time) any { return c.GlobalDefault },
		},
		kind.AgeColumn[*v1.PriorityClass](),
		{
			Name: "PreemptionPolicy", Description: "Whether pods of the class displace those of lower priority.",
			Cell: func(c *v1.PriorityClass, _ time.Time) any { return string(ptr.Deref(c.PreemptionPolicy, "")) },
		},
	}
}
