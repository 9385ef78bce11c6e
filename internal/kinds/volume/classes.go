package volume

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// The bounds of the maps that are passed to a driver.
const (
	maxParameters     = 512
	maxParameterBytes = 256 << 10
)

func classKind() *kind.Kind {
	type class = *storagev1.StorageClass
	name := kind.NameColumn[class]()
	name.Cell = func(c class, _ time.Time) any {
		if c.Annotations["storageclass.kubernetes.io/is-default-class"] == "true" ||
			c.Annotations["storageclass.beta.kubernetes.io/is-default-class"] == "true" {
			return c.Name + " (default)"
		}
		return c.Name
	}
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "StorageClass", Plural: "storageclasses", ShortNames: []string{"sc"},
	}, kind.Rules[class]{
		Default: func(c class) {
			c.ReclaimPolicy = cmp.Or(c.ReclaimPolicy, new(corev1.PersistentVolumeReclaimDelete))
			c.VolumeBindingMode = cmp.Or(c.VolumeBindingMode, new(storagev1.VolumeBindingImmediate))
		},
		Validate: check.With(checkClass),
		Warn:     warnClass,
		Columns: []kind.Column[class]{
			name,
			column("Provisioner", "Who makes the volumes.", func(c class) string { return c.Provisioner }),
			column("ReclaimPolicy", "What becomes of a volume after its claim.", func(c class) string {
				return string(*c.ReclaimPolicy)
			}),
			column("VolumeBindingMode", "When a claim gets its volume.", func(c class) string {
				return string(*c.VolumeBindingMode)
			}),
			{
				Name: "AllowVolumeExpansion", Description: "Whether a volume can grow.",
				Cell: func(c class, _ time.Time) any { return ptr.Deref(c.AllowVolumeExpansion, false) },
			},
			kind.AgeColumn[class](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true},
	})
}

func checkClass(at check.At, c, old *storagev1.StorageClass) {
	at.Field("provisioner").Needs(strings.ToLower(c.Provisioner), content.IsLabelKey)
	checkParameters(at.Field("parameters"), c.Parameters)
	if *c.ReclaimPolicy != "" {
		check.Enum(at.Field("reclaimPolicy"), *c.ReclaimPolicy,
			corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRetain)
	}
	check.Enum(at.Field("volumeBindingMode"), *c.VolumeBindingMode,
		storagev1.VolumeBindingImmediate, storagev1.VolumeBindingWaitForFirstConsumer)
	checkTopologies(at.Field("allowedTopologies"), c.AllowedTopologies)
	if old != nil {
		checkFixed(at.Field("provisioner"), c.Provisioner == old.Provisioner)
		checkFixed(at.Field("parameters"), maps.Equal(c.Parameters, old.Parameters))
		checkFixed(at.Field("reclaimPolicy"), ptr.Equal(c.ReclaimPolicy, old.ReclaimPolicy))
		at.Field("volumeBindingMode").Immutable(c.VolumeBindingMode, old.VolumeBindingMode)
	}
}

func checkFixed(at check.At, unchanged bool) {
	if !unchanged {
		at.Forbidden("is immutable; make another class instead")
	}
}

func checkParameters(at check.At, parameters map[string]string) {
	if len(parameters) > maxParameters {
		at.Add(&field.Error{
			Type: field.ErrorTypeTooLong, Field: at.Path().String(),
			Detail: fmt.Sprintf("may have at most %d entries", maxParameters),
		})
		return
	}
	if _, ok := parameters[""]; ok {
		at.Invalid("", "a key may not be empty")
	}
	at.MaxBytes(sizeOf(parameters), maxParameterBytes)
}

func sizeOf(entries map[string]string) (size int) {
	for key, value := range entries {
		size += len(key) + len(value)
	}
	return size
}

func checkTopologies(at check.At, terms []corev1.TopologySelectorTerm) {
	// kube-apiserver counts a term that asks for nothing as a duplicate.
	seen := check.Unique[string]{"": true}
	for i, term := range terms {
		at, keys := at.Index(i).Field("matchLabelExpressions"), check.Unique[string]{}
		var meaning []string
		for j, requirement := range term.MatchLabelExpressions {
			at, values := at.Index(j), check.Unique[string]{}
			at.Field("key").Is(requirement.Key, content.IsLabelKey)
			keys.Check(at.Field("key"), requirement.Key)
			need(at, "values", requirement.Values)
			for k, value := range requirement.Values {
				values.Check(at.Field("values").Index(k), value)
			}
			meaning = append(meaning, fmt.Sprintf("%s in %q", requirement.Key, slices.Sorted(maps.Keys(values))))
		}
		slices.Sort(meaning)
		seen.Check(at, strings.Join(meaning, ", "))
	}
}

func warnClass(c, _ *storagev1.StorageClass) (warnings []string) {
	for i, term := range c.AllowedTopologies {
		for j, requirement := range term.MatchLabelExpressions {
			at := fmt.Sprintf("allowedTopologies[%d].matchLabelExpressions[%d].key", i, j)
			warnings = append(warnings, warnNodeLabel(at, requirement.Key)...)
		}
	}
	return warnings
}

func attributesClassKind() *kind.Kind {
	type class = *storagev1.VolumeAttributesClass
	return kind.Stored(kind.Names{
		GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttributesClass", Plural: "volumeattributesclasses",
		ShortNames: []string{"vac"},
	}, kind.Rules[class]{
		Validate: check.With(func(at check.At, c, old class) {
			at.Field("driverName").Needs(strings.ToLower(c.DriverName), content.IsLabelKey)
			at.Field("parameters").Present(len(c.Parameters) > 0)
			checkParameters(at.Field("parameters"), c.Parameters)
			if old != nil {
				checkFixed(at.Field("driverName"), c.DriverName == old.DriverName)
				checkFixed(at.Field("parameters"), maps.Equal(c.Parameters, old.Parameters))
			}
		}),
		Columns: []kind.Column[class]{
			kind.NameColumn[class](),
			column("DriverName", "The CSI driver that reads the attributes.", func(c class) string { return c.DriverName }),
			kind.AgeColumn[class](),
		},
		Traits: quirk.Traits{DeleteReturnsObject: true},
	})
}
