package volume

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func claimKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolumeClaim", Plural: "persistentvolumeclaims",
		Namespaced: true, ShortNames: []string{"pvc"},
	}, kind.Rules[*corev1.PersistentVolumeClaim]{
		Default: defaultClaim,
		Prepare: prepareClaim,
		Validate: check.With(func(at check.At, c, old *corev1.PersistentVolumeClaim) {
			CheckClaimSpec(at.Field("spec"), &c.Spec)
			if old != nil {
				checkClaimUpdate(at, c, old)
			}
		}),
		Warn: warnClaim,
		Parts: []kind.Part[*corev1.PersistentVolumeClaim]{{
			Name: "status",
			Prepare: func(_ *kind.Call, c, _ *corev1.PersistentVolumeClaim) error {
				c.Status.HealthStatus = nil // Its feature is off by default.
				return nil
			},
			Validate: check.With(checkClaimStatus),
		}},
		Columns: claimColumns(),
		Traits:  quirk.Traits{DeleteReturnsObject: true},
	})
}

func defaultClaim(c *corev1.PersistentVolumeClaim) {
	DefaultClaimSpec(&c.Spec)
	c.Status.Phase = cmp.Or(c.Status.Phase, corev1.ClaimPending)
	check.RoundAmounts(c.Status.Capacity, c.Status.AllocatedResources)
}

// DefaultClaimSpec fills in a claim's spec, or a template for one.
func DefaultClaimSpec(spec *corev1.PersistentVolumeClaimSpec) {
	spec.VolumeMode = cmp.Or(spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	check.RoundAmounts(spec.Resources.Requests, spec.Resources.Limits)
}

func prepareClaim(_ *kind.Call, c, old *corev1.PersistentVolumeClaim) error {
	spec, was := &c.Spec, &corev1.PersistentVolumeClaimSpec{}
	if old == nil {
		c.Status.Phase = corev1.ClaimPending
	} else {
		was = &old.Spec
	}
	// A source in another namespace needs a feature that is off by default.
	if ref := spec.DataSourceRef; ref != nil && ptr.Deref(ref.Namespace, "") != "" && was.DataSourceRef == nil {
		spec.DataSourceRef = nil
	}
	// The older field ignores what it does not know. Each of the two then stands in for the other.
	if from := spec.DataSource; from != nil && spec.DataSourceRef == nil && (was.DataSource != nil || builtInSource(from)) {
		spec.DataSourceRef = &corev1.TypedObjectReference{APIGroup: from.APIGroup, Kind: from.Kind, Name: from.Name}
	} else if spec.DataSourceRef == nil {
		spec.DataSource = nil
	}
	if ref := spec.DataSourceRef; ref != nil && spec.DataSource == nil && ptr.Deref(ref.Namespace, "") == "" {
		spec.DataSource = localReference(ref)
	}
	return nil
}

func builtInSource(from *corev1.TypedLocalObjectReference) bool {
	group := ptr.Deref(from.APIGroup, "")
	return group == "" && from.Kind == "PersistentVolumeClaim" ||
		group == "snapshot.storage.k8s.io" && from.Kind == "VolumeSnapshot"
}

func localReference(ref *corev1.TypedObjectReference) *corev1.TypedLocalObjectReference {
	return &corev1.TypedLocalObjectReference{APIGroup: ref.APIGroup, Kind: ref.Kind, Name: ref.Name}
}

// CheckClaimSpec validates a claim's spec, or a template for one; at is the spec.
func CheckClaimSpec(at check.At, spec *corev1.PersistentVolumeClaimSpec) {
	checkAccessModes(at.Field("accessModes"), spec.AccessModes)
	at.Field("selector").Selector(spec.Selector)
	size, asked := spec.Resources.Requests[corev1.ResourceStorage]
	if at := at.Field("resources").Key(string(corev1.ResourceStorage)); at.Present(asked) {
		checkPositive(at, size)
	}
	at.Field("storageClassName").Optional(ptr.Deref(spec.StorageClassName, ""), content.IsDNS1123Subdomain)
	at.Field("volumeAttributesClassName").Optional(ptr.Deref(spec.VolumeAttributesClassName, ""), content.IsDNS1123Subdomain)
	checkVolumeMode(at.Field("volumeMode"), spec.VolumeMode)

	ifSet(at, "dataSource", spec.DataSource, checkDataSource)
	if ref := spec.DataSourceRef; ref != nil {
		namespace := ptr.Deref(ref.Namespace, "")
		checkDataSource(at.Field("dataSourceRef"), localReference(ref))
		at.Field("dataSourceRef", "namespace").Optional(namespace, content.IsDNS1123Label)
		if spec.DataSource != nil && (namespace != "" || !equality.Semantic.DeepEqual(spec.DataSource, localReference(ref))) {
			at.Invalid(spec.DataSource, "dataSource and dataSourceRef must name the same object")
		}
	}
}

func checkDataSource(at check.At, from *corev1.TypedLocalObjectReference) {
	need(at, "name", from.Name)
	need(at, "kind", from.Kind)
	group := ptr.Deref(from.APIGroup, "")
	at.Field("apiGroup").Optional(group, content.IsDNS1123Subdomain)
	if group == "" && !builtInSource(from) {
		at.Invalid(from.Kind, "without an apiGroup, the kind must be PersistentVolumeClaim")
	}
}

func checkClaimUpdate(root check.At, c, old *corev1.PersistentVolumeClaim) {
	at := root.Field("spec")
	// allowed becomes the old spec with the changes that are allowed.
	spec, allowed := &c.Spec, old.Spec.DeepCopy()
	allowed.VolumeName = cmp.Or(allowed.VolumeName, spec.VolumeName)
	if c.Status.Phase == corev1.ClaimBound {
		allowed.VolumeAttributesClassName = spec.VolumeAttributesClassName
		if size, asked := spec.Resources.Requests[corev1.ResourceStorage]; asked && allowed.Resources.Requests != nil {
			allowed.Resources.Requests[corev1.ResourceStorage] = size
		}
	}
	// A class may be given late, or be moved from the annotation, its forerunner, to the field.
	const key = corev1.BetaStorageClassAnnotation
	annotated, wasAnnotated := old.Annotations[key]
	given := allowed.StorageClassName == nil && spec.StorageClassName != nil &&
		(!wasAnnotated || *spec.StorageClassName == annotated)
	if given {
		allowed.StorageClassName = spec.StorageClassName
	}
	if _, isAnnotated := c.Annotations[key]; isAnnotated || !given {
		root.Field("metadata", "annotations", key).Immutable(c.Annotations[key], annotated)
	}
	if !equality.Semantic.DeepEqual(spec, allowed) {
		at.Forbidden("is immutable after creation, except for resources.requests and volumeAttributesClassName of a bound claim")
	}

	root.Field("volumeMode").Immutable(spec.VolumeMode, old.Spec.VolumeMode) // kube-apiserver reports it at the root.
	size := spec.Resources.Requests.Storage()
	if size.Cmp(*old.Spec.Resources.Requests.Storage()) < 0 && size.Cmp(*old.Status.Capacity.Storage()) <= 0 {
		at.Field("resources", "requests", "storage").Forbidden("can be lowered only to more than status.capacity")
	}
	if ptr.Deref(spec.VolumeAttributesClassName, "") == "" && old.Status.CurrentVolumeAttributesClassName != nil &&
		!ptr.Equal(spec.VolumeAttributesClassName, old.Spec.VolumeAttributesClassName) {
		at.Field("volumeAttributesClassName").Forbidden("cannot be removed once a class is in force")
	}
}

func checkClaimStatus(at check.At, c, _ *corev1.PersistentVolumeClaim) {
	at = at.Field("status")
	for name, amount := range c.Status.Capacity {
		at.Field("capacity").Key(string(name)).AmountNotNegative(amount)
	}
	for name, amount := range c.Status.AllocatedResources {
		checkClaimResource(at.Field("allocatedResources"), name)
		at.Field("allocatedResources").Key(string(name)).AmountOf(name, amount)
	}
	for name, status := range c.Status.AllocatedResourceStatuses {
		at := at.Field("allocatedResourceStatuses")
		checkClaimResource(at, name)
		check.Enum(at, status,
			corev1.PersistentVolumeClaimControllerResizeInProgress, corev1.PersistentVolumeClaimControllerResizeInfeasible,
			corev1.PersistentVolumeClaimNodeResizePending, corev1.PersistentVolumeClaimNodeResizeInProgress,
			corev1.PersistentVolumeClaimNodeResizeInfeasible)
	}
}

// checkClaimResource requires storage, or a third party's resource.
func checkClaimResource(at check.At, name corev1.ResourceName) {
	at.Is(string(name), content.IsLabelKey)
	if len(content.IsLabelKey(string(name))) == 0 && check.NativeResource(name) {
		check.Enum(at, name, corev1.ResourceStorage)
	}
}

func warnClaim(c, _ *corev1.PersistentVolumeClaim) []string {
	warnings := warnAnnotation(c.ObjectMeta, corev1.BetaStorageClassAnnotation, "spec.storageClassName")
	fractional := func(field string, list corev1.ResourceList) {
		if size := list.Storage().DeepCopy(); !size.RoundUp(0) {
			warnings = append(warnings,
				fmt.Sprintf("spec.resources.%s[storage]: %s is not a whole number of bytes", field, list.Storage()))
		}
	}
	fractional("requests", c.Spec.Resources.Requests)
	fractional("limits", c.Spec.Resources.Limits)
	return warnings
}
