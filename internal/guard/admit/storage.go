package admit

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/quota"
	"github.com/keelson-io/keelson/kind"
)

const (
	volumeClaims   = "persistentvolumeclaims"
	storageClasses = "storageclasses." + storagev1.GroupName
)

// storageProtection adds the finalizers with which controllers keep storage that is in use.
func storageProtection() match.Admission {
	return match.Admission{
		Name:      "StorageObjectInUseProtection",
		Resources: []string{volumeClaims, "persistentvolumes", "volumeattributesclasses." + storagev1.GroupName},
		Mutate: each(
			protect[*corev1.PersistentVolumeClaim]("kubernetes.io/pvc-protection"),
			protect[*corev1.PersistentVolume]("kubernetes.io/pv-protection"),
			protect[*storagev1.VolumeAttributesClass]("kubernetes.io/vac-protection"),
		),
	}
}

func protect[T kind.Object](finalizer string) step {
	return onCreate(func(_ *kind.Call, obj T) error {
		if !slices.Contains(obj.GetFinalizers(), finalizer) {
			obj.SetFinalizers(append(obj.GetFinalizers(), finalizer))
		}
		return nil
	})
}

// claimResize lets a claim grow only if its class can expand volumes.
func claimResize() match.Admission {
	check := func(c *kind.Call, claim, old *corev1.PersistentVolumeClaim) error {
		if old == nil || claim.Spec.Resources.Requests.Storage().Cmp(*old.Spec.Resources.Requests.Storage()) <= 0 {
			return nil
		}
		name, _ := quota.StorageClass(old)
		class, err := kind.Get[*storagev1.StorageClass](c, storageClasses, "", name)
		if apierrors.IsNotFound(err) || err == nil && (class.AllowVolumeExpansion == nil || !*class.AllowVolumeExpansion) {
			return fmt.Errorf("a claim can only grow in a storage class with allowVolumeExpansion, which %q is not", name)
		}
		return err
	}
	return match.Admission{Name: "PersistentVolumeClaimResize", Resources: []string{volumeClaims}, Validate: onWrite(check, "")}
}
