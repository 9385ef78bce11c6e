package volume

import (
	"cmp"
	"fmt"
	"maps"
	"path"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func volumeKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PersistentVolume", Plural: "persistentvolumes",
		ShortNames: []string{"pv"},
	}, kind.Rules[*corev1.PersistentVolume]{
		Default: defaultVolume,
		Prepare: func(c *kind.Call, v, old *corev1.PersistentVolume) error {
			if old == nil {
				v.Status.Phase, v.Status.LastPhaseTransitionTime = corev1.VolumePending, &metav1.Time{Time: c.Now}
			}
			return nil
		},
		Validate: check.With(checkVolume),
		Warn:     warnVolume,
		Parts:    []kind.Part[*corev1.PersistentVolume]{{Name: "status", Prepare: timePhase}},
		Columns:  volumeColumns(),
		Traits:   quirk.Traits{DeleteReturnsObject: true},
	})
}

func defaultVolume(v *corev1.PersistentVolume) {
	defaultPersistentSource(&v.Spec.PersistentVolumeSource)
	check.RoundAmounts(v.Spec.Capacity)
	v.Spec.PersistentVolumeReclaimPolicy = cmp.Or(v.Spec.PersistentVolumeReclaimPolicy, corev1.PersistentVolumeReclaimRetain)
	v.Spec.VolumeMode = cmp.Or(v.Spec.VolumeMode, new(corev1.PersistentVolumeFilesystem))
	v.Status.Phase = cmp.Or(v.Status.Phase, corev1.VolumePending)
}

// timePhase notes when the phase changed, unless the writer says when.
func timePhase(c *kind.Call, v, old *corev1.PersistentVolume) error {
	since := &v.Status.LastPhaseTransitionTime
	*since = cmp.Or(*since, old.Status.LastPhaseTransitionTime)
	if v.Status.Phase != old.Status.Phase && (*since).Equal(old.Status.LastPhaseTransitionTime) {
		*since = &metav1.Time{Time: c.Now}
	}
	return nil
}

func checkVolume(root check.At, v, old *corev1.PersistentVolume) {
	at, spec := root.Field("spec"), &v.Spec
	checkAccessModes(at.Field("accessModes"), spec.AccessModes)
	checkCapacity(at.Field("capacity"), spec.Capacity)
	checkPersistentSource(at, v.Name, spec)
	checkVolumeMode(at.Field("volumeMode"), spec.VolumeMode)
	at.Field("storageClassName").Optional(spec.StorageClassName, content.IsDNS1123Subdomain)

	policy := spec.PersistentVolumeReclaimPolicy
	check.Enum(at.Field("persistentVolumeReclaimPolicy"), policy,
		corev1.PersistentVolumeReclaimDelete, corev1.PersistentVolumeReclaimRecycle, corev1.PersistentVolumeReclaimRetain)
	if policy == corev1.PersistentVolumeReclaimRecycle && spec.HostPath != nil && path.Clean(spec.HostPath.Path) == "/" {
		at.Field("persistentVolumeReclaimPolicy").Forbidden("to recycle the hostPath / would erase the node")
	}
	if at := at.Field("nodeAffinity", "required"); spec.NodeAffinity != nil && at.Present(spec.NodeAffinity.Required != nil) {
		at.NodeTerms(spec.NodeAffinity.Required)
	}
	if class := spec.VolumeAttributesClassName; class != nil {
		at.Field("volumeAttributesClassName").Needs(*class, content.IsDNS1123Subdomain)
		at.Field("csi").Present(spec.CSI != nil)
	}
	if metav1.HasAnnotation(v.ObjectMeta, corev1.MountOptionAnnotation) &&
		!slices.ContainsFunc(sourcesOf(&spec.PersistentVolumeSource), func(s source) bool { return s.mountOptions }) {
		root.Field("metadata", "annotations", corev1.MountOptionAnnotation).Forbidden("does not apply to this kind of volume")
	}
	if old != nil {
		checkVolumeUpdate(root, spec, &old.Spec)
	}
}

func checkAccessModes(at check.At, modes []corev1.PersistentVolumeAccessMode) {
	at.Present(len(modes) > 0)
	perNode := []corev1.PersistentVolumeAccessMode{corev1.ReadOnlyMany, corev1.ReadWriteMany, corev1.ReadWriteOnce}
	mixed := false
	for _, mode := range modes {
		check.Enum(at, mode, append(perNode, corev1.ReadWriteOncePod)...)
		mixed = mixed || slices.Contains(perNode, mode)
	}
	if mixed && slices.Contains(modes, corev1.ReadWriteOncePod) {
		at.Forbidden("ReadWriteOncePod must be the only access mode")
	}
}

func checkVolumeMode(at check.At, mode *corev1.PersistentVolumeMode) {
	if mode != nil {
		check.Enum(at, *mode, corev1.PersistentVolumeBlock, corev1.PersistentVolumeFilesystem)
	}
}

func checkCapacity(at check.At, capacity corev1.ResourceList) {
	at.Present(len(capacity) > 0)
	if _, ok := capacity[corev1.ResourceStorage]; !ok || len(capacity) > 1 {
		at.Add(field.NotSupported(at.Path(), slices.Sorted(maps.Keys(capacity)), []corev1.ResourceName{corev1.ResourceStorage}))
	}
	for name, amount := range capacity {
		checkPositive(at.Key(string(name)), amount)
	}
}

func checkPositive(at check.At, amount resource.Quantity) {
	if amount.Sign() <= 0 {
		at.Invalid(amount.String(), "must be greater than zero")
	}
}

// checkVolumeUpdate reports some fields at the root, and one that does not exist, as kube-apiserver does.
func checkVolumeUpdate(root check.At, spec, old *corev1.PersistentVolumeSpec) {
	source := spec.PersistentVolumeSource.DeepCopy()
	if source.CSI != nil && old.CSI != nil && old.CSI.ControllerExpandSecretRef == nil {
		source.CSI.ControllerExpandSecretRef = nil // It may be added later.
	}
	if !equality.Semantic.DeepEqual(source, &old.PersistentVolumeSource) {
		root.Field("spec", "persistentvolumesource").Forbidden("a volume's source is immutable after creation")
	}
	root.Field("volumeMode").Immutable(spec.VolumeMode, old.VolumeMode)
	if old.NodeAffinity != nil {
		root.Field("nodeAffinity").Immutable(spec.NodeAffinity, withNewerLabels(old.NodeAffinity, spec.NodeAffinity))
	}
	if old.VolumeAttributesClassName != nil && spec.VolumeAttributesClassName == nil {
		root.Field("spec", "volumeAttributesClassName").Forbidden("can be changed, but not removed")
	}
}

// withNewerLabels returns old with those deprecated labels replaced that affinity replaces, the one change allowed.
func withNewerLabels(old, affinity *corev1.VolumeNodeAffinity) *corev1.VolumeNodeAffinity {
	if old.Required == nil || affinity == nil || affinity.Required == nil {
		return old
	}
	old = old.DeepCopy()
	terms, oldTerms := affinity.Required.NodeSelectorTerms, old.Required.NodeSelectorTerms
	for i := range min(len(terms), len(oldTerms)) {
		now, before := terms[i].MatchExpressions, oldTerms[i].MatchExpressions
		for j := range min(len(now), len(before)) {
			if newer := check.NewerNodeLabel(before[j].Key); newer != "" && newer == now[j].Key {
				before[j].Key = newer
			}
		}
	}
	return old
}

func warnVolume(v, _ *corev1.PersistentVolume) []string {
	warnings := slices.Concat(
		warnAnnotation(v.ObjectMeta, corev1.BetaStorageClassAnnotation, "spec.storageClassName"),
		warnAnnotation(v.ObjectMeta, corev1.MountOptionAnnotation, "spec.mountOptions"),
	)
	if v.Spec.PersistentVolumeReclaimPolicy == corev1.PersistentVolumeReclaimRecycle {
		warnings = append(warnings, "spec.persistentVolumeReclaimPolicy: Recycle is deprecated; provision dynamically instead")
	}
	for _, source := range sourcesOf(&v.Spec.PersistentVolumeSource) {
		if source.retired {
			warnings = append(warnings, "spec."+source.name+": current kubelets cannot mount this source; use a CSI driver")
		}
	}
	if v.Spec.NodeAffinity == nil {
		return warnings
	}
	for i, term := range v.Spec.NodeAffinity.Required.NodeSelectorTerms {
		for j, requirement := range term.MatchExpressions {
			at := fmt.Sprintf("spec.nodeAffinity.required.nodeSelectorTerms[%d].matchExpressions[%d].key", i, j)
			warnings = append(warnings, warnNodeLabel(at, requirement.Key)...)
		}
	}
	return warnings
}

func warnAnnotation(meta metav1.ObjectMeta, key, instead string) []string {
	if !metav1.HasAnnotation(meta, key) {
		return nil
	}
	return []string{fmt.Sprintf("metadata.annotations[%s]: deprecated; use %s", key, instead)}
}

func warnNodeLabel(at, key string) []string {
	if newer := check.NewerNodeLabel(key); newer != "" {
		return []string{fmt.Sprintf("%s: %s is deprecated; use %s", at, key, newer)}
	}
	return nil
}
