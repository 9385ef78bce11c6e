package apps

import (
	"cmp"
	"maps"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

type deployment = appsv1.Deployment

func deployments() *kind.Kind {
	return kind.Stored(workloadNames("Deployment", "deployments", "deploy"), kind.Rules[*deployment]{
		Default: defaultDeployment,
		Prepare: func(_ *kind.Call, d, _ *deployment) error {
			podspec.DropUnserved(&d.Spec.Template.Spec)
			return nil
		},
		Validate: check.With(validateDeployment),
		Warn: func(d, old *deployment) []string {
			return podspec.WorkloadWarnings(d, old, templatePath, &d.Spec.Template)
		},
		// Annotations count, because the controller copies them to its ReplicaSets.
		NewGeneration: func(d, old *deployment) bool {
			return !maps.Equal(d.Annotations, old.Annotations) || !same(&d.Spec, &old.Spec)
		},
		Parts: []kind.Part[*deployment]{{
			Name: "status", Unowned: []string{"metadata.labels"},
			Prepare: func(_ *kind.Call, d, old *deployment) error {
				d.Labels = old.Labels
				return nil
			},
			Validate: check.With(validateDeploymentStatus),
		}},
		Scale: &kind.Scale[*deployment]{
			Get: func(d *deployment) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return scaleOf(d.Spec.Replicas, d.Status.Replicas, d.Spec.Selector)
			},
			Set: func(d *deployment, replicas int32) { d.Spec.Replicas = &replicas },
		},
		Columns: deploymentColumns(),
	})
}

func defaultDeployment(d *deployment) {
	podspec.Default(&d.Spec.Template.Spec)
	podspec.Fill(&d.Spec.Replicas, 1)
	podspec.Fill(&d.Spec.RevisionHistoryLimit, defaultHistoryLength)
	podspec.Fill(&d.Spec.ProgressDeadlineSeconds, 600)
	strategy := &d.Spec.Strategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.Type == appsv1.RollingUpdateDeploymentStrategyType {
		podspec.Fill(&strategy.RollingUpdate, appsv1.RollingUpdateDeployment{})
		podspec.Fill(&strategy.RollingUpdate.MaxUnavailable, intstr.FromString("25%"))
		podspec.Fill(&strategy.RollingUpdate.MaxSurge, intstr.FromString("25%"))
	}
}

func validateDeployment(at check.At, d, old *deployment) {
	at, spec := at.Field("spec"), &d.Spec
	checkReplicated(at, spec.Selector, &spec.Template)
	check.NotNegativeIfSet(at, "replicas", spec.Replicas)
	check.NotNegativeIfSet(at, "revisionHistoryLimit", spec.RevisionHistoryLimit)
	check.NotNegativeIfSet(at, "progressDeadlineSeconds", spec.ProgressDeadlineSeconds)
	check.NotNegative(at.Field("minReadySeconds"), spec.MinReadySeconds)
	if deadline := spec.ProgressDeadlineSeconds; deadline != nil && *deadline <= spec.MinReadySeconds {
		at.Field("progressDeadlineSeconds").Invalid(*deadline, "must be greater than minReadySeconds")
	}
	checkDeploymentStrategy(at.Field("strategy"), &spec.Strategy)
	if old != nil {
		at.Field("selector").Immutable(spec.Selector, old.Spec.Selector)
	}
}

func checkDeploymentStrategy(at check.At, strategy *appsv1.DeploymentStrategy) {
	check.Enum(at, strategy.Type, appsv1.RecreateDeploymentStrategyType, appsv1.RollingUpdateDeploymentStrategyType)
	if strategy.RollingUpdate == nil {
		return
	}
	switch at := at.Field("rollingUpdate"); strategy.Type {
	case appsv1.RecreateDeploymentStrategyType:
		at.Forbidden("may not be specified when strategy `type` is 'Recreate'")
	case appsv1.RollingUpdateDeploymentStrategyType:
		unavailable, surge := orZero(strategy.RollingUpdate.MaxUnavailable), orZero(strategy.RollingUpdate.MaxSurge)
		at.Field("maxUnavailable").CountOrShare(unavailable)
		at.Field("maxSurge").CountOrPercent(surge)
		if check.Figure(unavailable) == 0 && check.Figure(surge) == 0 {
			at.Field("maxUnavailable").Invalid(unavailable, noHeadroom)
		}
	}
}

const noHeadroom = "maxUnavailable and maxSurge cannot both be 0: no Pod could ever be replaced"

func orZero(amount *intstr.IntOrString) intstr.IntOrString {
	return ptr.Deref(amount, intstr.FromInt32(0))
}

func validateDeploymentStatus(at check.At, d, old *deployment) {
	at, status := at.Field("status"), &d.Status
	check.NotNegative(at.Field("observedGeneration"), status.ObservedGeneration)
	check.NotNegative(at.Field("unavailableReplicas"), status.UnavailableReplicas)
	check.NotNegativeIfSet(at, "terminatingReplicas", status.TerminatingReplicas)
	podspec.CheckReplicas(at, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
		map[string]int32{"updatedReplicas": status.UpdatedReplicas})
	checkCollisions(at, status.CollisionCount, old.Status.CollisionCount)
}

func deploymentColumns() []kind.Column[*deployment] {
	return append(slices.Concat(
		[]kind.Column[*deployment]{
			kind.NameColumn[*deployment](),
			readyColumn(func(d *deployment) (int32, *int32) { return d.Status.ReadyReplicas, d.Spec.Replicas }),
			declaredAsText(podspec.CountColumn("Up-to-date", "How many Pods have the current template.",
				func(d *deployment) int32 { return d.Status.UpdatedReplicas })),
			declaredAsText(podspec.CountColumn("Available", "How many Pods have been ready for long enough.",
				func(d *deployment) int32 { return d.Status.AvailableReplicas })),
			kind.AgeColumn[*deployment](),
		},
		podspec.Columns(true, func(d *deployment) *corev1.PodTemplateSpec { return &d.Spec.Template })),
		podspec.SelectorColumn(func(d *deployment) *metav1.LabelSelector { return d.Spec.Selector }),
	)
}
