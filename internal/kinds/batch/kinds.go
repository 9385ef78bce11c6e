// Package batch defines Job and CronJob, which run Pods to their end.
package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

const none = "<none>"

// Kinds returns the group's kinds.
func Kinds() []*kind.Kind { return []*kind.Kind{cronJobs(), jobs()} }

func same(a, b any) bool { return equality.Semantic.DeepEqual(a, b) }

func jobs() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: batchv1.SchemeGroupVersion, Kind: "Job", Plural: "jobs", Namespaced: true, Categories: []string{"all"},
	}, kind.Rules[*batchv1.Job]{
		Default:  defaultJob,
		Prepare:  prepareJob,
		Validate: check.With(validateJob),
		Warn: func(job, old *batchv1.Job) []string {
			warnings := podspec.WorkloadWarnings(job, old, "spec.template", &job.Spec.Template)
			return append(warnings, sizeWarnings("spec", &job.Spec)...)
		},
		NewGeneration: func(job, old *batchv1.Job) bool { return !same(&job.Spec, &old.Spec) },
		Parts:         []kind.Part[*batchv1.Job]{{Name: "status", Validate: check.With(validateJobStatus)}},
		Columns: append(slices.Concat(
			[]kind.Column[*batchv1.Job]{
				kind.NameColumn[*batchv1.Job](),
				{Name: "Status", Description: "How the Job stands.", Cell: statusCell},
				{Name: "Completions", Description: "How many Pods have succeeded, and how many must.", Cell: completionsCell},
				{Name: "Duration", Description: "How long the Job has run.", Cell: durationCell},
				kind.AgeColumn[*batchv1.Job](),
			},
			podspec.Columns(true, func(job *batchv1.Job) *corev1.PodTemplateSpec { return &job.Spec.Template })),
			podspec.SelectorColumn(func(job *batchv1.Job) *metav1.LabelSelector { return job.Spec.Selector }),
		),
		Fields: map[string]func(*batchv1.Job) string{
			"status.successful": func(job *batchv1.Job) string { return strconv.Itoa(int(job.Status.Succeeded)) },
		},
		Traits: quirk.Traits{
			OrphansByDefault: true,
			OrphanWarning: "the Job's Pods are kept: delete it with propagationPolicy=Background to remove them too, " +
				"or with propagationPolicy=Orphan to keep them without this warning",
		},
	})
}

func statusCell(job *batchv1.Job, _ time.Time) any {
	if job.DeletionTimestamp != nil && !finished(job) {
		return "Terminating"
	}
	for _, condition := range []batchv1.JobConditionType{
		batchv1.JobComplete, batchv1.JobFailed, batchv1.JobSuspended, batchv1.JobFailureTarget, batchv1.JobSuccessCriteriaMet,
	} {
		if holds(job, condition) {
			return string(condition)
		}
	}
	return "Running"
}

func completionsCell(job *batchv1.Job, _ time.Time) any {
	if parallelism := ptr.Deref(job.Spec.Parallelism, 0); job.Spec.Completions == nil && parallelism > 1 {
		return fmt.Sprintf("%d/1 of %d", job.Status.Succeeded, parallelism)
	}
	return fmt.Sprintf("%d/%d", job.Status.Succeeded, ptr.Deref(job.Spec.Completions, 1))
}

func durationCell(job *batchv1.Job, now time.Time) any {
	if job.Status.StartTime == nil {
		return ""
	}
	return kind.Age(job.Status.StartTime.Time, cmp.Or(job.Status.CompletionTime, &metav1.Time{Time: now}).Time)
}
