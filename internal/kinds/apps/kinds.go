// Package apps defines the kinds of the apps group, which keep sets of Pods running.
package apps

import (
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	autoscalingv1 "k8s.io/api/autoscaling/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

const (
	templatePath         = "spec.template"
	defaultHistoryLength = 10
)

// Kinds returns the group's kinds.
func Kinds() []*kind.Kind {
	return []*kind.Kind{controllerRevisions(), daemonSets(), deployments(), replicaSets(), statefulSets()}
}

func workloadNames(name, plural, short string) kind.Names {
	return kind.Names{
		GroupVersion: appsv1.SchemeGroupVersion, Kind: name, Plural: plural, Namespaced: true,
		ShortNames: []string{short}, Categories: []string{"all"},
	}
}

func same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

// checkSelector requires a selector that picks some Pods but not all. It returns nil for a malformed one.
func checkSelector(at check.At, selector *metav1.LabelSelector) labels.Selector {
	at.Present(selector != nil)
	checkNotEverything(at, selector)
	at.Selector(selector)
	parsed, err := metav1.LabelSelectorAsSelector(selector)
	if err != nil {
		at.Invalid(selector, err.Error())
	}
	return parsed
}

func checkNotEverything(at check.At, selector *metav1.LabelSelector) {
	if selector != nil && len(selector.MatchLabels)+len(selector.MatchExpressions) == 0 {
		at.Invalid(selector, "must not be empty, which would select every Pod")
	}
}

// checkReplicated validates the selector and template below spec. The template waits for a well-formed selector.
func checkReplicated(spec check.At, selector *metav1.LabelSelector, template *corev1.PodTemplateSpec) {
	if parsed := checkSelector(spec.Field("selector"), selector); parsed != nil {
		podspec.CheckSelected(spec.Field("template"), template, parsed)
		podspec.CheckTemplate(spec.Field("template"), template)
		podspec.CheckLongRunning(spec.Field("template"), template)
	}
}

// checkCollisions requires that a count of hash collisions never falls, which would bring an old name back.
func checkCollisions(status check.At, count, old *int32) {
	check.NotNegativeIfSet(status, "collisionCount", count)
	if old != nil && (count == nil || *count < *old) {
		status.Field("collisionCount").Invalid(ptr.Deref(count, 0), "cannot be lowered")
	}
}

func scaleOf(wanted *int32, actual int32, selector *metav1.LabelSelector) (autoscalingv1.ScaleSpec, autoscalingv1.ScaleStatus) {
	return autoscalingv1.ScaleSpec{Replicas: ptr.Deref(wanted, 1)},
		autoscalingv1.ScaleStatus{Replicas: actual, Selector: metav1.FormatLabelSelector(selector)}
}

func readyColumn[T kind.Object](counts func(T) (ready int32, wanted *int32)) kind.Column[T] {
	return kind.Column[T]{
		Name: "Ready", Description: "How many Pods are ready, and how many there should be.",
		Cell: func(obj T, _ time.Time) any {
			ready, wanted := counts(obj)
			return fmt.Sprintf("%d/%d", ready, ptr.Deref(wanted, 1))
		},
	}
}

// declaredAsText changes the type that a column declares, but not its cells. Clients know some counts that way.
func declaredAsText[T kind.Object](column kind.Column[T]) kind.Column[T] {
	column.Type = "string"
	return column
}
