package batch

import (
	"cmp"
	"fmt"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
)

// An indexed Job lists its finished indexes in its status. These limits keep the lists small enough to store.
const (
	maxParallelism = 100_000
	// A Job with more than manyCompletions has tighter limits, if it tracks failures for each index.
	manyCompletions = 100_000
	maxOfMany       = 10_000
)

const (
	maxManagerName = 63
	onlyIndexed    = "needs completionMode Indexed"
)

// defaultSpec fills in what a Job and a template of one have in common.
func defaultSpec(spec *batchv1.JobSpec) {
	podspec.Default(&spec.Template.Spec)
	if spec.PodFailurePolicy == nil {
		return
	}
	if len(spec.PodFailurePolicy.Rules) == 0 {
		spec.PodFailurePolicy.Rules = nil // An empty list would be shown, and differ from one that came as protobuf.
	}
	for _, rule := range spec.PodFailurePolicy.Rules {
		for i := range rule.OnPodConditions {
			rule.OnPodConditions[i].Status = cmp.Or(rule.OnPodConditions[i].Status, corev1.ConditionTrue)
		}
	}
}

func dropUnserved(spec *batchv1.JobSpec) {
	podspec.DropUnserved(&spec.Template.Spec)
	spec.Scheduling = nil
}

func indexed(spec *batchv1.JobSpec) bool {
	return ptr.Deref(spec.CompletionMode, "") == batchv1.IndexedCompletion
}

// checkSpec validates what a Job and a template of one have in common.
func checkSpec(at check.At, spec *batchv1.JobSpec) {
	check.NotNegativeIfSet(at, "parallelism", spec.Parallelism)
	check.NotNegativeIfSet(at, "completions", spec.Completions)
	check.NotNegativeIfSet(at, "activeDeadlineSeconds", spec.ActiveDeadlineSeconds)
	check.NotNegativeIfSet(at, "backoffLimit", spec.BackoffLimit)
	check.NotNegativeIfSet(at, "backoffLimitPerIndex", spec.BackoffLimitPerIndex)
	check.NotNegativeIfSet(at, "maxFailedIndexes", spec.MaxFailedIndexes)
	check.NotNegativeIfSet(at, "ttlSecondsAfterFinished", spec.TTLSecondsAfterFinished)
	if spec.MaxFailedIndexes != nil && spec.BackoffLimitPerIndex == nil {
		at.Field("backoffLimitPerIndex").Required("maxFailedIndexes needs it")
	}
	if manager := spec.ManagedBy; manager != nil {
		at.Add(validation.IsDomainPrefixedPath(at.Field("managedBy").Path(), *manager)...)
		at.Field("managedBy").MaxBytes(len(*manager), maxManagerName)
	}
	switch mode := ptr.Deref(spec.CompletionMode, batchv1.NonIndexedCompletion); mode {
	case batchv1.IndexedCompletion:
		checkIndexed(at, spec)
	case batchv1.NonIndexedCompletion:
		checkNotIndexed(at, spec)
	default:
		check.Enum(at.Field("completionMode"), mode, batchv1.NonIndexedCompletion, batchv1.IndexedCompletion)
	}
	if spec.SuccessPolicy != nil && !indexed(spec) {
		at.Field("successPolicy").Invalid(spec.SuccessPolicy, onlyIndexed)
	}
	if spec.PodFailurePolicy != nil {
		checkFailurePolicy(at.Field("podFailurePolicy", "rules"), spec)
	}
	switch policy := spec.PodReplacementPolicy; {
	case policy != nil && spec.PodFailurePolicy != nil:
		check.Enum(at.Field("podReplacementPolicy"), *policy, batchv1.Failed)
	case policy != nil:
		check.Enum(at.Field("podReplacementPolicy"), *policy, batchv1.Failed, batchv1.TerminatingOrFailed)
	}
	podspec.CheckTemplate(at.Field("template"), &spec.Template)
	checkRestartPolicy(at.Field("template", "spec", "restartPolicy"), spec)
}

func checkRestartPolicy(at check.At, spec *batchv1.JobSpec) {
	switch policy := spec.Template.Spec.RestartPolicy; {
	case policy == corev1.RestartPolicyAlways: // which is the default, so most likely none was given
		at.Required("a Job's Pods need OnFailure or Never")
	case policy == corev1.RestartPolicyOnFailure && spec.PodFailurePolicy != nil:
		at.Invalid(policy, "must be Never in a Job with a podFailurePolicy")
	default:
		check.Enum(at, policy, corev1.RestartPolicyOnFailure, corev1.RestartPolicyNever)
	}
}

func checkIndexed(at check.At, spec *batchv1.JobSpec) {
	atMost := func(name string, value *int32, most int32, why string) {
		if value != nil && *value > most {
			at.Field(name).Invalid(*value, fmt.Sprintf("must be at most %d %s", most, why))
		}
	}
	atMost("parallelism", spec.Parallelism, maxParallelism, "in an indexed Job")
	if spec.SuccessPolicy != nil {
		checkSuccessPolicy(at.Field("successPolicy", "rules"), spec.SuccessPolicy.Rules, ptr.Deref(spec.Completions, 0))
	}
	if spec.Completions == nil {
		at.Field("completions").Required("an indexed Job needs it")
		return
	}
	atMost("maxFailedIndexes", spec.MaxFailedIndexes, *spec.Completions, "with this many completions")
	if *spec.Completions > manyCompletions && spec.BackoffLimitPerIndex != nil {
		why := fmt.Sprintf("with backoffLimitPerIndex and more than %d completions", manyCompletions)
		if spec.MaxFailedIndexes == nil {
			at.Field("maxFailedIndexes").Required(why)
		}
		atMost("maxFailedIndexes", spec.MaxFailedIndexes, maxOfMany, why)
		atMost("parallelism", spec.Parallelism, maxOfMany, why)
	}
}

func checkNotIndexed(at check.At, spec *batchv1.JobSpec) {
	if spec.BackoffLimitPerIndex != nil {
		at.Field("backoffLimitPerIndex").Invalid(*spec.BackoffLimitPerIndex, onlyIndexed)
	}
	if spec.MaxFailedIndexes != nil {
		at.Field("maxFailedIndexes").Invalid(*spec.MaxFailedIndexes, onlyIndexed)
	}
}

func sizeWarnings(path string, spec *batchv1.JobSpec) []string {
	if indexed(spec) && ptr.Deref(spec.Completions, 0) > manyCompletions && ptr.Deref(spec.Parallelism, 0) > maxOfMany {
		return []string{path + ": with this many completions and this much parallelism, the status may grow too large to store"}
	}
	return nil
}
