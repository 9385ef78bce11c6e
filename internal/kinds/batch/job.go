package batch

import (
	"fmt"
	"maps"
	"math"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

func defaultJob(job *batchv1.Job) {
	spec := &job.Spec
	defaultSpec(spec)
	if spec.Parallelism == nil {
		podspec.Fill(&spec.Completions, 1)
	}
	podspec.Fill(&spec.Parallelism, 1)
	if spec.BackoffLimitPerIndex != nil {
		podspec.Fill(&spec.BackoffLimit, math.MaxInt32)
	}
	podspec.Fill(&spec.BackoffLimit, 6)
	if spec.PodFailurePolicy != nil {
		podspec.Fill(&spec.PodReplacementPolicy, batchv1.Failed)
	}
	podspec.Fill(&spec.PodReplacementPolicy, batchv1.TerminatingOrFailed)
	podspec.Fill(&spec.CompletionMode, batchv1.NonIndexedCompletion)
	podspec.Fill(&spec.Suspend, false)
	podspec.Fill(&spec.ManualSelector, false)
	adoptTemplateLabels(job)
}

// adoptTemplateLabels gives a Job without labels those of its Pods. They share the map, so that the Job also
// gets the labels that are generated later.
func adoptTemplateLabels(job *batchv1.Job) {
	if len(job.Labels) == 0 {
		job.Labels = job.Spec.Template.Labels
	}
}

func prepareJob(_ *kind.Call, job, old *batchv1.Job) error {
	dropUnserved(&job.Spec)
	if old != nil || ptr.Deref(job.Spec.ManualSelector, false) {
		return nil
	}
	// What the client has set stays, for validation to refuse if it is wrong.
	template := &job.Spec.Template
	fillLabels(&template.Labels, generatedLabels(job))
	podspec.Fill(&job.Spec.Selector, metav1.LabelSelector{})
	fillLabels(&job.Spec.Selector.MatchLabels, labels.Set{batchv1.ControllerUidLabel: string(job.UID)})
	adoptTemplateLabels(job)
	return nil
}

func fillLabels(set *map[string]string, values labels.Set) {
	if *set == nil {
		*set = map[string]string{}
	}
	maps.Copy(*set, labels.Merge(values, *set))
}

// generatedLabels tell a Job's Pods from all others, under their present keys and their former ones.
func generatedLabels(job *batchv1.Job) labels.Set {
	return labels.Set{
		batchv1.JobNameLabel: job.Name, "job-name": job.Name,
		batchv1.ControllerUidLabel: string(job.UID), "controller-uid": string(job.UID),
	}
}

func validateJob(at check.At, job, old *batchv1.Job) {
	spec := at.Field("spec")
	checkSpec(spec, &job.Spec)
	spec.Field("selector").Present(job.Spec.Selector != nil)
	spec.Field("selector").Selector(job.Spec.Selector)
	selector, err := metav1.LabelSelectorAsSelector(job.Spec.Selector)
	if err == nil {
		podspec.CheckSelected(spec.Field("template"), &job.Spec.Template, selector)
	}
	if job.Spec.Selector != nil && !ptr.Deref(job.Spec.ManualSelector, false) {
		checkGeneratedLabels(spec, job)
		if err == nil && !selector.Matches(generatedLabels(job)) {
			spec.Field("selector").Invalid(job.Spec.Selector, "is generated: leave it out, or set manualSelector")
		}
	}
	if completions := ptr.Deref(job.Spec.Completions, 0); indexed(&job.Spec) && completions > 0 {
		if last := fmt.Sprintf("%s-%d", job.Name, completions-1); len(content.IsDNS1123Label(last)) > 0 {
			at.Field("metadata", "name").Invalid(job.Name,
				fmt.Sprintf("gives a Pod the host name %q, which is no DNS label", last))
		}
	}
	if old != nil {
		checkJobUpdate(spec, job, old)
	}
}

func checkGeneratedLabels(spec check.At, job *batchv1.Job) {
	for key, wanted := range generatedLabels(job) {
		at := spec.Field("template", "metadata", "labels").Key(key)
		if value, set := job.Spec.Template.Labels[key]; at.Present(set) && value != wanted {
			at.Invalid(value, fmt.Sprintf("must be %q, unless manualSelector is set", wanted))
		}
	}
}

func checkJobUpdate(at check.At, job, old *batchv1.Job) {
	spec, was := &job.Spec, &old.Spec
	at.Field("selector").Immutable(spec.Selector, was.Selector)
	at.Field("completionMode").Immutable(spec.CompletionMode, was.CompletionMode)
	at.Field("podFailurePolicy").Immutable(spec.PodFailurePolicy, was.PodFailurePolicy)
	at.Field("successPolicy").Immutable(spec.SuccessPolicy, was.SuccessPolicy)
	at.Field("backoffLimitPerIndex").Immutable(spec.BackoffLimitPerIndex, was.BackoffLimitPerIndex)
	at.Field("managedBy").Immutable(spec.ManagedBy, was.ManagedBy)
	switch {
	case !indexed(spec):
		at.Field("completions").Immutable(spec.Completions, was.Completions)
	case spec.Completions != nil && !ptr.Equal(spec.Completions, was.Completions) &&
		!ptr.Equal(spec.Completions, spec.Parallelism):
		at.Field("completions").Invalid(*spec.Completions, "can change only to equal parallelism")
	}
	allowed := was.Template
	if ptr.Deref(was.Suspend, false) && old.Status.StartTime == nil {
		copyPlacement(&allowed, &spec.Template)
	}
	at.Field("template").Immutable(spec.Template, allowed)
}

// copyPlacement copies what a queue may set to steer the Pods of a Job that has never run.
func copyPlacement(to, from *corev1.PodTemplateSpec) {
	to.Labels, to.Annotations = from.Labels, from.Annotations
	to.Spec.NodeSelector, to.Spec.Tolerations = from.Spec.NodeSelector, from.Spec.Tolerations
	to.Spec.SchedulingGates = from.Spec.SchedulingGates
	affinity, wanted := ptr.Deref(to.Spec.Affinity, corev1.Affinity{}), ptr.Deref(from.Spec.Affinity, corev1.Affinity{})
	if affinity.NodeAffinity = wanted.NodeAffinity; same(&affinity, &wanted) {
		to.Spec.Affinity = from.Spec.Affinity
	}
}
