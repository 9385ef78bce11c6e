package volume

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const unset = "<unset>"

// column is a column whose cell does not depend on the time. Its type is that of the cell.
func column[T kind.Object, V string | bool | int64](name, description string, cell func(T) V) kind.Column[T] {
	c := kind.Column[T]{Name: name, Description: description, Cell: func(obj T, _ time.Time) any { return cell(obj) }}
	switch any(*new(V)).(type) {
	case bool:
		c.Type = "boolean"
	case int64:
		c.Type = "integer"
	}
	return c
}

func wide[T kind.Object](c kind.Column[T]) kind.Column[T] {
	c.Wide = true
	return c
}

func volumeColumns() []kind.Column[*corev1.PersistentVolume] {
	type pv = *corev1.PersistentVolume
	return []kind.Column[pv]{
		kind.NameColumn[pv](),
		column("Capacity", "The size of the volume.", func(v pv) string { return v.Spec.Capacity.Storage().String() }),
		column("Access Modes", "The ways in which it can be mounted.", func(v pv) string {
			return shortModes(v.Spec.AccessModes)
		}),
		column("Reclaim Policy", "What becomes of it after its claim.", func(v pv) string {
			return string(v.Spec.PersistentVolumeReclaimPolicy)
		}),
		column("Status", "Whether it is available, bound or released.", func(v pv) string {
			return phase(v, string(v.Status.Phase))
		}),
		column("Claim", "The claim that it is bound to.", func(v pv) string {
			if claim := v.Spec.ClaimRef; claim != nil {
				return claim.Namespace + "/" + claim.Name
			}
			return ""
		}),
		column("StorageClass", "Its class.", func(v pv) string { return classOf(v, v.Spec.StorageClassName) }),
		column("VolumeAttributesClass", "The class of its changeable attributes.", func(v pv) string {
			return ptr.Deref(v.Spec.VolumeAttributesClassName, unset)
		}),
		column("Reason", "Why it has failed.", func(v pv) string { return v.Status.Reason }),
		kind.AgeColumn[pv](),
		wide(column("VolumeMode", "File system or block device.", func(v pv) string {
			return string(ptr.Deref(v.Spec.VolumeMode, unset))
		})),
	}
}

func claimColumns() []kind.Column[*corev1.PersistentVolumeClaim] {
	type pvc = *corev1.PersistentVolumeClaim
	ifBound := func(c pvc, cell string) string {
		if c.Spec.VolumeName == "" {
			return ""
		}
		return cell
	}
	return []kind.Column[pvc]{
		kind.NameColumn[pvc](),
		column("Status", "Whether the claim is bound.", func(c pvc) string { return phase(c, string(c.Status.Phase)) }),
		column("Volume", "The volume that it is bound to.", func(c pvc) string { return c.Spec.VolumeName }),
		column("Capacity", "The size of that volume.", func(c pvc) string {
			return ifBound(c, c.Status.Capacity.Storage().String())
		}),
		column("Access Modes", "The ways in which that volume can be mounted.", func(c pvc) string {
			return ifBound(c, shortModes(c.Status.AccessModes))
		}),
		column("StorageClass", "The class that it asks for.", func(c pvc) string {
			return classOf(c, ptr.Deref(c.Spec.StorageClassName, ""))
		}),
		column("VolumeAttributesClass", "The class of changeable attributes that it asks for.", func(c pvc) string {
			return ptr.Deref(c.Spec.VolumeAttributesClassName, unset)
		}),
		kind.AgeColumn[pvc](),
		wide(column("VolumeMode", "File system or block device.", func(c pvc) string {
			return string(ptr.Deref(c.Spec.VolumeMode, unset))
		})),
	}
}

func phase(obj kind.Object, phase string) string {
	if obj.GetDeletionTimestamp() != nil {
		return "Terminating"
	}
	return phase
}

// classOf prefers the annotation to the field, as the controllers do.
func classOf(obj kind.Object, field string) string {
	if class, ok := obj.GetAnnotations()[corev1.BetaStorageClassAnnotation]; ok {
		return class
	}
	return field
}

func shortModes(modes []corev1.PersistentVolumeAccessMode) string {
	var short []string
	for _, known := range []struct {
		mode  corev1.PersistentVolumeAccessMode
		short string
	}{
		{corev1.ReadWriteOnce, "RWO"}, {corev1.ReadOnlyMany, "ROX"},
		{corev1.ReadWriteMany, "RWX"}, {corev1.ReadWriteOncePod, "RWOP"},
	} {
		if slices.Contains(modes, known.mode) {
			short = append(short, known.short)
		}
	}
	return strings.Join(short, ",")
}
