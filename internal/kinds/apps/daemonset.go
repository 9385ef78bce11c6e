package apps

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

type daemonSet = appsv1.DaemonSet

func daemonSets() *kind.Kind {
	return kind.Stored(workloadNames("DaemonSet", "daemonsets", "ds"), kind.Rules[*daemonSet]{
		Default:  defaultDaemonSet,
		Prepare:  prepareDaemonSet,
		Validate: check.With(validateDaemonSet),
		Warn: func(ds, old *daemonSet) []string {
			if old != nil && same(&ds.Spec.Template, &old.Spec.Template) {
				return nil
			}
			return podspec.TemplateWarnings(ds, old, templatePath, &ds.Spec.Template)
		},
		NewGeneration: func(ds, old *daemonSet) bool { return !same(&ds.Spec, &old.Spec) },
		Parts: []kind.Part[*daemonSet]{{
			Name: "status",
			Prepare: func(_ *kind.Call, ds, old *daemonSet) error {
				setTemplateGeneration(ds, templateGeneration(old))
				return nil
			},
			Validate: check.With(validateDaemonSetStatus),
		}},
		Columns: daemonSetColumns(),
	})
}

func defaultDaemonSet(ds *daemonSet) {
	podspec.Default(&ds.Spec.Template.Spec)
	podspec.Fill(&ds.Spec.RevisionHistoryLimit, defaultHistoryLength)
	// The annotation is there from the start, so the first writer owns it.
	if !metav1.HasAnnotation(ds.ObjectMeta, appsv1.DeprecatedTemplateGeneration) {
		setTemplateGeneration(ds, 0)
	}
	strategy := &ds.Spec.UpdateStrategy
	strategy.Type = cmp.Or(strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType)
	if strategy.Type == appsv1.RollingUpdateDaemonSetStrategyType {
		podspec.Fill(&strategy.RollingUpdate, appsv1.RollingUpdateDaemonSet{})
		podspec.Fill(&strategy.RollingUpdate.MaxUnavailable, intstr.FromInt32(1))
		podspec.Fill(&strategy.RollingUpdate.MaxSurge, intstr.FromInt32(0))
	}
}

// prepareDaemonSet counts the changes to the template, by which the controller labels its Pods.
func prepareDaemonSet(_ *kind.Call, ds, old *daemonSet) error {
	podspec.DropUnserved(&ds.Spec.Template.Spec)
	if _, err := strconv.ParseInt(ds.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64); err != nil {
		return apierrors.NewBadRequest("the annotation " + appsv1.DeprecatedTemplateGeneration + " must be a number; leave it out")
	}
	switch {
	case old == nil:
		setTemplateGeneration(ds, max(templateGeneration(ds), 1))
	case same(&ds.Spec.Template, &old.Spec.Template):
		setTemplateGeneration(ds, templateGeneration(old))
	default:
		setTemplateGeneration(ds, templateGeneration(old)+1)
	}
	return nil
}

// templateGeneration is 0 for an annotation that is absent or no number.
func templateGeneration(ds *daemonSet) int64 {
	generation, _ := strconv.ParseInt(ds.Annotations[appsv1.DeprecatedTemplateGeneration], 10, 64)
	return generation
}

func setTemplateGeneration(ds *daemonSet, generation int64) {
	metav1.SetMetaDataAnnotation(&ds.ObjectMeta, appsv1.DeprecatedTemplateGeneration, strconv.FormatInt(generation, 10))
}

func validateDaemonSet(at check.At, ds, old *daemonSet) {
	at, spec := at.Field("spec"), &ds.Spec
	at.Field("selector").Selector(spec.Selector)
	if selector, err := metav1.LabelSelectorAsSelector(spec.Selector); err == nil {
		podspec.CheckSelected(at.Field("template"), &spec.Template, selector)
		checkNotEverything(at.Field("selector"), spec.Selector)
	}
	podspec.CheckTemplate(at.Field("template"), &spec.Template)
	podspec.CheckLongRunning(at.Field("template"), &spec.Template)
	check.NotNegative(at.Field("minReadySeconds"), spec.MinReadySeconds)
	check.NotNegativeIfSet(at, "revisionHistoryLimit", spec.RevisionHistoryLimit)
	checkDaemonSetStrategy(at.Field("updateStrategy"), &spec.UpdateStrategy)
	if old != nil {
		at.Field("selector").Immutable(spec.Selector, old.Spec.Selector)
	}
}

func checkDaemonSetStrategy(at check.At, strategy *appsv1.DaemonSetUpdateStrategy) {
	check.Enum(at, strategy.Type, appsv1.RollingUpdateDaemonSetStrategyType, appsv1.OnDeleteDaemonSetStrategyType)
	if strategy.Type != appsv1.RollingUpdateDaemonSetStrategyType || strategy.RollingUpdate == nil {
		return
	}
	at = at.Field("rollingUpdate")
	unavailable, surge := orZero(strategy.RollingUpdate.MaxUnavailable), orZero(strategy.RollingUpdate.MaxSurge)
	at.Field("maxUnavailable").CountOrShare(unavailable)
	at.Field("maxSurge").CountOrShare(surge)
	switch stopsFirst, startsFirst := check.Figure(unavailable) != 0, check.Figure(surge) != 0; {
	case stopsFirst && startsFirst:
		at.Field("maxSurge").Invalid(surge, "must be 0 unless maxUnavailable is")
	case !stopsFirst && !startsFirst:
		at.Field("maxUnavailable").Required(noHeadroom)
	}
}

func validateDaemonSetStatus(at check.At, ds, old *daemonSet) {
	at, status := at.Field("status"), &ds.Status
	check.NotNegative(at.Field("observedGeneration"), status.ObservedGeneration)
	check.NotNegative(at.Field("currentNumberScheduled"), status.CurrentNumberScheduled)
	check.NotNegative(at.Field("desiredNumberScheduled"), status.DesiredNumberScheduled)
	check.NotNegative(at.Field("updatedNumberScheduled"), status.UpdatedNumberScheduled)
	check.NotNegative(at.Field("numberMisscheduled"), status.NumberMisscheduled)
	check.NotNegative(at.Field("numberReady"), status.NumberReady)
	check.NotNegative(at.Field("numberAvailable"), status.NumberAvailable)
	check.NotNegative(at.Field("numberUnavailable"), status.NumberUnavailable)
	checkCollisions(at, status.CollisionCount, old.Status.CollisionCount)
}

func daemonSetColumns() []kind.Column[*daemonSet] {
	return append(slices.Concat(
		[]kind.Column[*daemonSet]{
			kind.NameColumn[*daemonSet](),
			podspec.CountColumn("Desired", "How many nodes should run the Pod.",
				func(ds *daemonSet) int32 { return ds.Status.DesiredNumberScheduled }),
			podspec.CountColumn("Current", "How many of those nodes run it.",
				func(ds *daemonSet) int32 { return ds.Status.CurrentNumberScheduled }),
			podspec.CountColumn("Ready", "On how many it is ready.",
				func(ds *daemonSet) int32 { return ds.Status.NumberReady }),
			podspec.CountColumn("Up-to-date", "On how many it has the current template.",
				func(ds *daemonSet) int32 { return ds.Status.UpdatedNumberScheduled }),
			podspec.CountColumn("Available", "On how many it has been ready for long enough.",
				func(ds *daemonSet) int32 { return ds.Status.NumberAvailable }),
			{
				Name: "Node Selector", Description: "The labels of the nodes that should run the Pod.",
				Cell: func(ds *daemonSet, _ time.Time) any { return labels.FormatLabels(ds.Spec.Template.Spec.NodeSelector) },
			},
			kind.AgeColumn[*daemonSet](),
		},
		podspec.Columns(true, func(ds *daemonSet) *corev1.PodTemplateSpec { return &ds.Spec.Template })),
		podspec.SelectorColumn(func(ds *daemonSet) *metav1.LabelSelector { return ds.Spec.Selector }),
	)
}
