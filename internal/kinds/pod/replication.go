package pod

import (
	"maps"
	"slices"
	"strconv"
	"time"

	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

type controller = corev1.ReplicationController

func replicationControllers() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "ReplicationController", Plural: "replicationcontrollers",
		Namespaced: true, ShortNames: []string{"rc"}, Categories: []string{"all"},
	}, kind.Rules[*controller]{
		Default: defaultController,
		Prepare: func(_ *kind.Call, rc, _ *controller) error {
			if rc.Spec.Template != nil {
				podspec.DropUnserved(&rc.Spec.Template.Spec)
			}
			return nil
		},
		Validate: check.With(validateController),
		Warn: func(rc, old *controller) []string {
			return podspec.WorkloadWarnings(rc, old, "spec.template", rc.Spec.Template)
		},
		NewGeneration: func(rc, old *controller) bool { return !same(&rc.Spec, &old.Spec) },
		Parts:         []kind.Part[*controller]{{Name: "status", Validate: check.With(validateControllerStatus)}},
		Scale: &kind.Scale[*controller]{
			Get: func(rc *controller) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
				return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(rc.Spec.Replicas, 1)},
					autoscalingv1.ScaleStatus{Replicas: rc.Status.Replicas, Selector: labels.Set(rc.Spec.Selector).String()}
			},
			Set: func(rc *controller, replicas int32) { rc.Spec.Replicas = &replicas },
		},
		Columns: controllerColumns(),
		Fields: map[string]func(*controller) string{
			"status.replicas": func(rc *controller) string { return strconv.Itoa(int(rc.Status.Replicas)) },
		},
		Traits: quirk.Traits{OrphansByDefault: true},
	})
}

func defaultController(rc *controller) {
	podspec.Fill(&rc.Spec.Replicas, 1)
	template := rc.Spec.Template
	if template == nil {
		return
	}
	podspec.Default(&template.Spec)
	if len(rc.Spec.Selector) == 0 {
		rc.Spec.Selector = maps.Clone(template.Labels)
	}
	if len(rc.Labels) == 0 {
		rc.Labels = maps.Clone(template.Labels)
	}
}

func validateController(at check.At, rc, _ *controller) {
	at, spec := at.Field("spec"), &rc.Spec
	check.NotNegativeIfSet(at, "replicas", spec.Replicas)
	check.NotNegative(at.Field("minReadySeconds"), spec.MinReadySeconds)
	at.Field("selector").Present(len(spec.Selector) > 0)
	if at = at.Field("template"); !at.Present(spec.Template != nil) {
		return
	}
	podspec.CheckSelected(at, spec.Template, labels.SelectorFromValidatedSet(spec.Selector))
	podspec.CheckTemplate(at, spec.Template)
	podspec.CheckLongRunning(at, spec.Template)
}

func validateControllerStatus(at check.At, rc, _ *controller) {
	at, status := at.Field("status"), &rc.Status
	check.NotNegative(at.Field("observedGeneration"), status.ObservedGeneration)
	podspec.CheckReplicas(at, status.Replicas, status.ReadyReplicas, status.AvailableReplicas,
		map[string]int32{"fullyLabeledReplicas": status.FullyLabeledReplicas})
}

func controllerColumns() []kind.Column[*controller] {
	return slices.Concat(
		[]kind.Column[*controller]{
			kind.NameColumn[*controller](),
			podspec.CountColumn("Desired", "How many Pods there should be.",
				func(rc *controller) int32 { return ptr.Deref(rc.Spec.Replicas, 1) }),
			podspec.CountColumn("Current", "How many Pods there are.", func(rc *controller) int32 { return rc.Status.Replicas }),
			podspec.CountColumn("Ready", "How many of them are ready.",
				func(rc *controller) int32 { return rc.Status.ReadyReplicas }),
			kind.AgeColumn[*controller](),
		},
		podspec.Columns(true, func(rc *controller) *corev1.PodTemplateSpec { return rc.Spec.Template }),
		[]kind.Column[*controller]{{
			Name: "Selector", Description: "The labels of the Pods that count.", Wide: true,
			Cell: func(rc *controller, _ time.Time) any { return labels.FormatLabels(rc.Spec.Selector) },
		}},
	)
}
