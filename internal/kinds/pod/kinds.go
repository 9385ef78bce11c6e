// Package pod defines the core group's kinds that run containers: Pod with its subresources, PodTemplate,
// ReplicationController and Binding. What a Pod shares with templates of one is in package podspec.
package pod

import (
	"strconv"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

const podsResource = "pods"

// Kinds returns the package's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{binding("bindings"), pods(), podTemplates(), replicationControllers()}
}

func binding(plural string) *kind.Kind {
	return kind.Acting(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Binding", Plural: plural, Namespaced: true,
	}, bind)
}

func pods() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Pod", Plural: podsResource, Namespaced: true,
		ShortNames: []string{"po"}, Categories: []string{"all"},
	}, kind.Rules[*corev1.Pod]{
		Default:       defaultPod,
		Prepare:       preparePod,
		Validate:      check.With(validatePod),
		Warn:          warnOfPod,
		NewGeneration: func(pod, old *corev1.Pod) bool { return !equality.Semantic.DeepEqual(&pod.Spec, &old.Spec) },
		Parts: []kind.Part[*corev1.Pod]{
			{Name: "ephemeralcontainers", Prepare: prepareEphemeral, Validate: check.With(validateEphemeral)},
			{Name: "resize", Prepare: prepareResize, Validate: check.With(validateResize)},
			{
				Name: "status", Prepare: prepareStatus, Validate: check.With(validateStatus), Warn: warnOfStatus,
				Unowned: []string{"metadata.deletionTimestamp", "metadata.ownerReferences"},
			},
		},
		Actions: []*kind.Kind{
			binding("binding"),
			kind.Acting(kind.Names{
				GroupVersion: policyv1.SchemeGroupVersion, Kind: "Eviction", Plural: "eviction", Namespaced: true,
			}, evict),
		},
		Columns:   podColumns(),
		Completed: completion,
		Fields: map[string]func(*corev1.Pod) string{
			"spec.hostNetwork":         func(p *corev1.Pod) string { return strconv.FormatBool(p.Spec.HostNetwork) },
			"spec.nodeName":            func(p *corev1.Pod) string { return p.Spec.NodeName },
			"spec.restartPolicy":       func(p *corev1.Pod) string { return string(p.Spec.RestartPolicy) },
			"spec.schedulerName":       func(p *corev1.Pod) string { return p.Spec.SchedulerName },
			"spec.serviceAccountName":  func(p *corev1.Pod) string { return p.Spec.ServiceAccountName },
			"status.nominatedNodeName": func(p *corev1.Pod) string { return p.Status.NominatedNodeName },
			"status.phase":             func(p *corev1.Pod) string { return string(p.Status.Phase) },
			"status.podIP":             func(p *corev1.Pod) string { return p.Status.PodIP },
		},
		FieldAliases: map[string]string{"spec.host": "spec.nodeName", "status.podIPs": "status.podIP"},
		Grace:        gracePeriod,
		Traits:       quirk.Traits{DeleteReturnsObject: true},
	})
}

func podTemplates() *kind.Kind {
	type template = corev1.PodTemplate
	columns := []kind.Column[*template]{kind.NameColumn[*template]()}
	columns = append(columns, podspec.Columns(false, func(t *template) *corev1.PodTemplateSpec { return &t.Template })...)
	columns = append(columns, kind.Column[*template]{
		Name: "Pod Labels", Description: "The labels that Pods made from the template get.",
		Cell: func(t *template, _ time.Time) any { return labels.FormatLabels(t.Template.Labels) },
	})
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "PodTemplate", Plural: "podtemplates", Namespaced: true,
	}, kind.Rules[*template]{
		Default: func(t *template) { podspec.Default(&t.Template.Spec) },
		Prepare: func(_ *kind.Call, t, _ *template) error {
			podspec.DropUnserved(&t.Template.Spec)
			return nil
		},
		Validate: check.With(func(at check.At, t, _ *template) {
			podspec.CheckTemplate(at.Field("template"), &t.Template)
		}),
		Warn:          func(t, old *template) []string { return podspec.TemplateWarnings(t, old, "template", &t.Template) },
		NewGeneration: func(t, old *template) bool { return !equality.Semantic.DeepEqual(&t.Template, &old.Template) },
		Columns:       columns,
		Traits:        quirk.Traits{DeleteReturnsObject: true},
	})
}
