package batch

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"
	_ "time/tzdata" // Time zones must be known on a machine that has no database of them.

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/kind"
)

type cronJob = batchv1.CronJob

// maxCronJobName leaves room, in a label's 63 characters, for the suffix that each of its Jobs gets.
const maxCronJobName = 52

func cronJobs() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: batchv1.SchemeGroupVersion, Kind: "CronJob", Plural: "cronjobs", Namespaced: true,
		ShortNames: []string{"cj"}, Categories: []string{"all"},
	}, kind.Rules[*cronJob]{
		Default: defaultCronJob,
		Prepare: func(_ *kind.Call, c, _ *cronJob) error {
			dropUnserved(&c.Spec.JobTemplate.Spec)
			return nil
		},
		Validate: check.With(validateCronJob),
		Warn: func(c, old *cronJob) []string {
			const path = "spec.jobTemplate.spec"
			spec := &c.Spec.JobTemplate.Spec
			return append(podspec.WorkloadWarnings(c, old, path+".template", &spec.Template), sizeWarnings(path, spec)...)
		},
		NewGeneration: func(c, old *cronJob) bool { return !same(&c.Spec, &old.Spec) },
		Parts:         []kind.Part[*cronJob]{{Name: "status"}},
		Columns:       cronJobColumns(),
	})
}

func defaultCronJob(c *cronJob) {
	defaultSpec(&c.Spec.JobTemplate.Spec)
	c.Spec.ConcurrencyPolicy = cmp.Or(c.Spec.ConcurrencyPolicy, batchv1.AllowConcurrent)
	podspec.Fill(&c.Spec.Suspend, false)
	podspec.Fill(&c.Spec.SuccessfulJobsHistoryLimit, 3)
	podspec.Fill(&c.Spec.FailedJobsHistoryLimit, 1)
}

func validateCronJob(at check.At, c, old *cronJob) {
	if len(c.Name) > maxCronJobName {
		at.Field("metadata", "name").Invalid(c.Name, fmt.Sprintf("must be no more than %d characters", maxCronJobName))
	}
	at, spec := at.Field("spec"), &c.Spec
	at.Field("schedule").Needs(spec.Schedule, isSchedule)
	// A zone that this machine does not know may have been accepted by a replica that does.
	if spec.TimeZone != nil && (old == nil || !ptr.Equal(spec.TimeZone, old.Spec.TimeZone)) {
		at.Field("timeZone").Is(*spec.TimeZone, isTimeZone)
	}
	check.Enum(at.Field("concurrencyPolicy"), spec.ConcurrencyPolicy,
		batchv1.AllowConcurrent, batchv1.ForbidConcurrent, batchv1.ReplaceConcurrent)
	check.NotNegativeIfSet(at, "startingDeadlineSeconds", spec.StartingDeadlineSeconds)
	check.NotNegativeIfSet(at, "successfulJobsHistoryLimit", spec.SuccessfulJobsHistoryLimit)
	check.NotNegativeIfSet(at, "failedJobsHistoryLimit", spec.FailedJobsHistoryLimit)

	at, job := at.Field("jobTemplate", "spec"), &spec.JobTemplate.Spec
	checkSpec(at, job)
	if job.Selector != nil {
		at.Field("selector").Invalid(job.Selector, "is generated for each Job: leave it out")
	}
	if ptr.Deref(job.ManualSelector, false) {
		check.Enum(at.Field("manualSelector"), "true", "false")
	}
}

func isSchedule(schedule string) []string {
	// This also keeps from the parser the one input on which it panics: a zone with nothing after it.
	if strings.Contains(schedule, "TZ") {
		return []string{"must not name a time zone with TZ or CRON_TZ; use spec.timeZone"}
	}
	if _, err := cron.ParseStandard(schedule); err != nil {
		return []string{err.Error()}
	}
	return nil
}

func isTimeZone(zone string) []string {
	const hint = "must name a zone of the IANA database, such as Europe/Paris"
	odd := func(part string) bool { return part == "" || part == "." || part[0] == '-' }
	if strings.EqualFold(zone, "Local") || slices.ContainsFunc(strings.Split(zone, "/"), odd) {
		return []string{hint}
	}
	if _, err := time.LoadLocation(zone); err != nil {
		return []string{hint}
	}
	return nil
}

func cronJobColumns() []kind.Column[*cronJob] {
	return append(slices.Concat(
		[]kind.Column[*cronJob]{
			kind.NameColumn[*cronJob](),
			{
				Name: "Schedule", Description: "When Jobs are started.",
				Cell: func(c *cronJob, _ time.Time) any { return c.Spec.Schedule },
			},
			{
				Name: "Timezone", Description: "The time zone of the schedule.",
				Cell: func(c *cronJob, _ time.Time) any { return ptr.Deref(c.Spec.TimeZone, none) },
			},
			{Name: "Suspend", Type: "boolean", Description: "Whether the schedule is paused.", Cell: suspendCell},
			podspec.CountColumn("Active", "How many Jobs are running.",
				func(c *cronJob) int32 { return int32(len(c.Status.Active)) }),
			{Name: "Last Schedule", Description: "How long ago a Job was last started.", Cell: lastScheduleCell},
			kind.AgeColumn[*cronJob](),
		},
		podspec.Columns(true, func(c *cronJob) *corev1.PodTemplateSpec { return &c.Spec.JobTemplate.Spec.Template })),
		podspec.SelectorColumn(func(c *cronJob) *metav1.LabelSelector { return c.Spec.JobTemplate.Spec.Selector }),
	)
}

// suspendCell is text although its column is boolean: that is what clients are used to.
func suspendCell(c *cronJob, _ time.Time) any {
	if ptr.Deref(c.Spec.Suspend, false) {
		return "True"
	}
	return "False"
}

func lastScheduleCell(c *cronJob, now time.Time) any {
	if c.Status.LastScheduleTime == nil {
		return none
	}
	return kind.Age(c.Status.LastScheduleTime.Time, now)
}
