package apps

import (
	"cmp"
	"fmt"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/kinds/volume"
	"github.com/keelson-io/keelson/kind"
)

type statefulSet = appsv1.StatefulSet

const (
	retainClaims = appsv1.RetainPersistentVolumeClaimRetentionPolicyType
	deleteClaims = appsv1.DeletePersistentVolumeClaimRetentionPolicyType
)

func statefulSets() *kind.Kind {
	return kind.Stored(workloadNames("StatefulSet", "statefulsets", "sts"), kind.Rules[*statefulSet]{
		ValidName: validation.NameIsDNSLabel,
		Default:   defaultStatefulSet,
		Prepare: func(_ *kind.Call, set, _ *statefulSet) error {
			podspec.DropUnserved(&set.Spec.Template.Spec)
			return nil
		},
		Validate:      check.With(validateStatefulSet),
		Warn:          warnOfStatefulSet,
		NewGeneration: func(set, old *statefulSet) bool { return !same(&set.Spec, &old.Spec) },
		Parts:         []kind.Part[*statefulSet]{{Name: "status", Validate: check.With(validateStatefulSetStatus)}},
		Scale: &kind.Scale[*statefulSet]{
			Get: func(set *statefulSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return scaleOf(set.Spec.Replicas, set.Status.Replicas, set.Spec.Selector)
			},
			Set: func(set *statefulSet, replicas int32) { set.Spec.Replicas = &replicas },
		},
		Columns: append([]kind.Column[*statefulSet]{
			kind.NameColumn[*statefulSet](),
			readyColumn(func(set *statefulSet) (int32, *int32) { return set.Status.ReadyReplicas, set.Spec.Replicas }),
			kind.AgeColumn[*statefulSet](),
		}, podspec.Columns(true, func(set *statefulSet) *corev1.PodTemplateSpec { return &set.Spec.Template })...),
	})
}

func defaultStatefulSet(set *statefulSet) {
	spec := &set.Spec
	podspec.Default(&spec.Template.Spec)
	podspec.Fill(&spec.Replicas, 1)
	podspec.Fill(&spec.RevisionHistoryLimit, defaultHistoryLength)
	spec.PodManagementPolicy = cmp.Or(spec.PodManagementPolicy, appsv1.OrderedReadyPodManagement)

	strategy := &spec.UpdateStrategy
	if strategy.Type == "" {
		strategy.Type = appsv1.RollingUpdateStatefulSetStrategyType
		podspec.Fill(&strategy.RollingUpdate, appsv1.RollingUpdateStatefulSetStrategy{})
	}
	if strategy.Type == appsv1.RollingUpdateStatefulSetStrategyType && strategy.RollingUpdate != nil {
		podspec.Fill(&strategy.RollingUpdate.Partition, 0)
		podspec.Fill(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
	}

	podspec.Fill(&spec.PersistentVolumeClaimRetentionPolicy, appsv1.StatefulSetPersistentVolumeClaimRetentionPolicy{})
	retention := spec.PersistentVolumeClaimRetentionPolicy
	retention.WhenDeleted = cmp.Or(retention.WhenDeleted, retainClaims)
	retention.WhenScaled = cmp.Or(retention.WhenScaled, retainClaims)
	for i := range spec.VolumeClaimTemplates {
		claim := &spec.VolumeClaimTemplates[i]
		claim.TypeMeta = metav1.TypeMeta{APIVersion: "v1", Kind: "PersistentVolumeClaim"}
		claim.Status.Phase = cmp.Or(claim.Status.Phase, corev1.ClaimPending)
		check.RoundAmounts(claim.Status.Capacity, claim.Status.AllocatedResources)
		volume.DefaultClaimSpec(&claim.Spec)
	}
}

func validateStatefulSet(at check.At, set, old *statefulSet) {
	at, spec := at.Field("spec"), &set.Spec
	if selector := checkSelector(at.Field("selector"), spec.Selector); selector != nil {
		podspec.CheckSelected(at.Field("template"), &spec.Template, selector)
		podspec.CheckTemplate(at.Field("template"), templateOfMembers(spec))
	}
	podspec.CheckLongRunning(at.Field("template"), &spec.Template)
	check.NotNegativeIfSet(at, "replicas", spec.Replicas)
	check.NotNegative(at.Field("minReadySeconds"), spec.MinReadySeconds)
	if spec.Ordinals != nil {
		check.NotNegative(at.Field("ordinals", "start"), spec.Ordinals.Start)
	}
	if policy := spec.PodManagementPolicy; policy != appsv1.OrderedReadyPodManagement && policy != appsv1.ParallelPodManagement {
		at.Field("podManagementPolicy").Invalid(policy, "must be OrderedReady or Parallel")
	}
	if retention := spec.PersistentVolumeClaimRetentionPolicy; retention != nil {
		at := at.Field("persistentVolumeClaimRetentionPolicy")
		check.Enum(at.Field("whenDeleted"), retention.WhenDeleted, retainClaims, deleteClaims)
		check.Enum(at.Field("whenScaled"), retention.WhenScaled, retainClaims, deleteClaims)
	}
	checkStatefulSetStrategy(at.Field("updateStrategy"), &spec.UpdateStrategy)
	if old != nil {
		checkIdentityKept(at, spec, &old.Spec)
		return
	}
	at.Field("serviceName").Optional(spec.ServiceName, content.IsDNS1123Label)
	for i := range spec.VolumeClaimTemplates {
		volume.CheckClaimSpec(at.Field("volumeClaimTemplates").Index(i).Field("spec"), &spec.VolumeClaimTemplates[i].Spec)
	}
}

// templateOfMembers returns the template as the controller completes it: each claim becomes a volume, in
// place of any with that name, and the host name is the controller's to choose.
func templateOfMembers(spec *appsv1.StatefulSetSpec) *corev1.PodTemplateSpec {
	template := spec.Template
	template.Spec.Hostname, template.Spec.Subdomain, template.Spec.Volumes = "", "", nil
	claimed := map[string]bool{}
	for _, claim := range spec.VolumeClaimTemplates {
		if !claimed[claim.Name] {
			source := corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name}}
			template.Spec.Volumes = append(template.Spec.Volumes, corev1.Volume{Name: claim.Name, VolumeSource: source})
		}
		claimed[claim.Name] = true
	}
	own := slices.DeleteFunc(slices.Clone(spec.Template.Spec.Volumes), func(v corev1.Volume) bool { return claimed[v.Name] })
	template.Spec.Volumes = append(template.Spec.Volumes, own...)
	return &template
}

func checkStatefulSetStrategy(at check.At, strategy *appsv1.StatefulSetUpdateStrategy) {
	switch rolling := strategy.RollingUpdate; {
	case strategy.Type != appsv1.RollingUpdateStatefulSetStrategyType && strategy.Type != appsv1.OnDeleteStatefulSetStrategyType:
		at.Invalid(strategy.Type, "the type must be RollingUpdate or OnDelete")
	case rolling == nil:
	case strategy.Type == appsv1.OnDeleteStatefulSetStrategyType:
		at.Field("rollingUpdate").Invalid(rolling, "can be set only with the type RollingUpdate")
	default:
		check.NotNegativeIfSet(at.Field("rollingUpdate"), "partition", rolling.Partition)
		if most := rolling.MaxUnavailable; most != nil {
			at := at.Field("rollingUpdate", "maxUnavailable")
			if at.CountOrShare(*most); check.Figure(*most) == 0 {
				at.Invalid(*most, "cannot be 0: no Pod could ever be replaced")
			}
		}
	}
}

func checkIdentityKept(at check.At, spec, old *appsv1.StatefulSetSpec) {
	if spec.ServiceName != old.ServiceName || spec.PodManagementPolicy != old.PodManagementPolicy ||
		!same(spec.Selector, old.Selector) || !same(spec.VolumeClaimTemplates, old.VolumeClaimTemplates) {
		// Deployment tools recognise the first words, and then offer to replace the set.
		at.Forbidden("updates to statefulset spec for fields other than replicas, ordinals, template, updateStrategy, " +
			"revisionHistoryLimit, persistentVolumeClaimRetentionPolicy and minReadySeconds are forbidden")
	}
}

func warnOfStatefulSet(set, old *statefulSet) []string {
	warnings := podspec.TemplateWarnings(set, old, templatePath, &set.Spec.Template)
	for i := range set.Spec.VolumeClaimTemplates {
		path := fmt.Sprintf("spec.volumeClaimTemplates[%d].spec", i)
		warnings = append(warnings, podspec.ClaimWarnings(path, &set.Spec.VolumeClaimTemplates[i].Spec)...)
	}
	if ptr.Deref(set.Spec.RevisionHistoryLimit, 0) < 0 {
		warnings = append(warnings, "spec.revisionHistoryLimit: is negative, so every revision is kept for ever")
	}
	return warnings
}

func validateStatefulSetStatus(at check.At, set, old *statefulSet) {
	at, status := at.Field("status"), &set.Status
	check.NotNegative(at.Field("observedGeneration"), status.ObservedGeneration)
	podspec.CheckReplicas(at, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
		map[string]int32{"currentReplicas": status.CurrentReplicas, "updatedReplicas": status.UpdatedReplicas})
	checkCollisions(at, status.CollisionCount, old.Status.CollisionCount)
}
