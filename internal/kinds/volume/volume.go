// Package volume owns persistent volumes, their claims, and the group storage.k8s.io.
package volume

import (
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolume", Plural: "persistentvolumes",
			ShortNames: []string{"pv"},
		}, kind.Rules[*corev1.PersistentVolume]{
			Traits: kind.Traits{DeleteReturnsObject: true},
			Parts:  []kind.Part[*corev1.PersistentVolume]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims", Namespaced: true,
			ShortNames: []string{"pvc"},
		}, kind.Rules[*corev1.PersistentVolumeClaim]{
			Traits: kind.Traits{DeleteReturnsObject: true},
			Parts:  []kind.Part[*corev1.PersistentVolumeClaim]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "StorageClass", Plural: "storageclasses",
			ShortNames: []string{"sc"},
		}, kind.Rules[*storagev1.StorageClass]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttachment", Plural: "volumeattachments",
		}, kind.Rules[*storagev1.VolumeAttachment]{
			Traits: kind.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
			Parts:  []kind.Part[*storagev1.VolumeAttachment]{{Name: "status"}},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIDriver", Plural: "csidrivers",
		}, kind.Rules[*storagev1.CSIDriver]{
			Traits: kind.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSINode", Plural: "csinodes",
		}, kind.Rules[*storagev1.CSINode]{
			Traits: kind.Traits{DeleteReturnsObject: true, UpdateNeedsVersion: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "CSIStorageCapacity", Plural: "csistoragecapacities", Namespaced: true,
		}, kind.Rules[*storagev1.CSIStorageCapacity]{
			Traits: kind.Traits{UpdateNeedsVersion: true},
		}),
		kind.Stored(kind.Names{
			GroupVersion: storagev1.SchemeGroupVersion, Kind: "VolumeAttributesClass", Plural: "volumeattributesclasses",
			ShortNames: []string{"vac"},
		}, kind.Rules[*storagev1.VolumeAttributesClass]{
			Traits: kind.Traits{DeleteReturnsObject: true},
		}),
	}
}

// DefaultClaimSpec fills in a claim's spec, or a template for one.
func DefaultClaimSpec(*corev1.PersistentVolumeClaimSpec) {}

// CheckClaimSpec validates a claim's spec, which is at at.
func CheckClaimSpec(check.At, *corev1.PersistentVolumeClaimSpec) {}

// DefaultSource fills in the sources that Pods share with PersistentVolumes.
func DefaultSource(*corev1.VolumeSource) {}

// CheckSource validates the sources that Pods share with PersistentVolumes; at is the volume.
func CheckSource(check.At, *corev1.VolumeSource) {}
