package apps

import (
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

type replicaSet = appsv1.ReplicaSet

func replicaSets() *kind.Kind {
	return kind.Stored(workloadNames("ReplicaSet", "replicasets", "rs"), kind.Rules[*replicaSet]{
		Default: func(rs *replicaSet) {
			podspec.Default(&rs.Spec.Template.Spec)
			podspec.Fill(&rs.Spec.Replicas, 1)
		},
		Prepare: func(_ *kind.Call, rs, _ *replicaSet) error {
			podspec.DropUnserved(&rs.Spec.Template.Spec)
			return nil
		},
		Validate: check.With(validateReplicaSet),
		Warn: func(rs, old *replicaSet) []string {
			return podspec.WorkloadWarnings(rs, old, templatePath, &rs.Spec.Template)
		},
		NewGeneration: func(rs, old *replicaSet) bool { return !same(&rs.Spec, &old.Spec) },
		Parts:         []kind.Part[*replicaSet]{{Name: "status", Validate: check.With(validateReplicaSetStatus)}},
		Scale: &kind.Scale[*replicaSet]{
			Get: func(rs *replicaSet) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return scaleOf(rs.Spec.Replicas, rs.Status.Replicas, rs.Spec.Selector)
			},
			Set: func(rs *replicaSet, replicas int32) { rs.Spec.Replicas = &replicas },
		},
		Columns: replicaSetColumns(),
	})
}

func validateReplicaSet(at check.At, rs, old *replicaSet) {
	at, spec := at.Field("spec"), &rs.Spec
	checkReplicated(at, spec.Selector, &spec.Template)
	check.NotNegativeIfSet(at, "replicas", spec.Replicas)
	check.NotNegative(at.Field("minReadySeconds"), spec.MinReadySeconds)
	if old != nil {
		at.Field("selector").Immutable(spec.Selector, old.Spec.Selector)
	}
}

func validateReplicaSetStatus(at check.At, rs, _ *replicaSet) {
	at, status := at.Field("status"), &rs.Status
	check.NotNegative(at.Field("observedGeneration"), status.ObservedGeneration)
	check.NotNegativeIfSet(at, "terminatingReplicas", status.TerminatingReplicas)
	podspec.CheckReplicas(at, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
		map[string]int32{"fullyLabeledReplicas": status.FullyLabeledReplicas})
}

func replicaSetColumns() []kind.Column[*replicaSet] {
	return append(slices.Concat(
		[]kind.Column[*replicaSet]{
			kind.NameColumn[*replicaSet](),
			podspec.CountColumn("Desired", "How many Pods there should be.",
				func(rs *replicaSet) int32 { return ptr.Deref(rs.Spec.Replicas, 1) }),
			podspec.CountColumn("Current", "How many Pods there are.", func(rs *replicaSet) int32 { return rs.Status.Replicas }),
			podspec.CountColumn("Ready", "How many of them are ready.",
				func(rs *replicaSet) int32 { return rs.Status.ReadyReplicas }),
			kind.AgeColumn[*replicaSet](),
		},
		podspec.Columns(true, func(rs *replicaSet) *corev1.PodTemplateSpec { return &rs.Spec.Template })),
		podspec.SelectorColumn(func(rs *replicaSet) *metav1.LabelSelector { return rs.Spec.Selector }),
	)
}
