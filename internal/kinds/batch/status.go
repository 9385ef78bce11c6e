package batch

import (
	"fmt"
	"slices"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func holds(job *batchv1.Job, conditionType batchv1.JobConditionType) bool {
	return slices.ContainsFunc(job.Status.Conditions, func(c batchv1.JobCondition) bool {
		return c.Type == conditionType && c.Status == corev1.ConditionTrue
	})
}

func finished(job *batchv1.Job) bool {
	return holds(job, batchv1.JobComplete) || holds(job, batchv1.JobFailed)
}

// validateJobStatus holds any controller, not only the built-in one, to what clients rely on.
func validateJobStatus(at check.At, job, old *batchv1.Job) {
	at = at.Field("status")
	checkOutcome(at.Field("conditions"), job, old)
	checkCounts(at, job, old)
	checkTimes(at, job, old)
	checkStatusIndexes(at, job, old)
	if uncounted := job.Status.UncountedTerminatedPods; uncounted != nil {
		at, seen := at.Field("uncountedTerminatedPods"), check.Unique[types.UID]{}
		checkUIDs(at.Field("succeeded"), uncounted.Succeeded, seen)
		checkUIDs(at.Field("failed"), uncounted.Failed, seen)
		if finished(job) && len(uncounted.Succeeded)+len(uncounted.Failed) > 0 {
			at.Invalid(uncounted, "must be empty in a finished Job")
		}
	}
}

// checkOutcome requires that a Job first decides on success or failure, then finishes so, and never goes back.
func checkOutcome(at check.At, job, old *batchv1.Job) {
	refuse := func(format string, args ...any) { at.Invalid(job.Status.Conditions, fmt.Sprintf(format, args...)) }
	for _, outcome := range []struct{ decided, finished batchv1.JobConditionType }{
		{batchv1.JobSuccessCriteriaMet, batchv1.JobComplete},
		{batchv1.JobFailureTarget, batchv1.JobFailed},
	} {
		if holds(job, outcome.finished) && !holds(job, outcome.decided) {
			refuse("%s cannot be true unless %s is", outcome.finished, outcome.decided)
		}
		for _, final := range []batchv1.JobConditionType{outcome.decided, outcome.finished} {
			if holds(old, final) && !holds(job, final) {
				refuse("%s must stay true", final)
			}
		}
	}
	if holds(job, batchv1.JobSuccessCriteriaMet) && holds(job, batchv1.JobFailureTarget) {
		refuse("%s and %s cannot both be true", batchv1.JobSuccessCriteriaMet, batchv1.JobFailureTarget)
	}
}

func checkCounts(at check.At, job, old *batchv1.Job) {
	status := &job.Status
	check.NotNegative(at.Field("active"), status.Active)
	check.NotNegativeIfSet(at, "ready", status.Ready)
	check.NotNegativeIfSet(at, "terminating", status.Terminating)
	check.AtLeast(at.Field("failed"), status.Failed, old.Status.Failed)
	// An indexed Job can be scaled down, and then loses the successes of its last indexes.
	if elastic := indexed(&job.Spec) && ptr.Equal(job.Spec.Completions, job.Spec.Parallelism); elastic {
		check.NotNegative(at.Field("succeeded"), status.Succeeded)
	} else {
		check.AtLeast(at.Field("succeeded"), status.Succeeded, old.Status.Succeeded)
	}
	if status.Ready != nil && *status.Ready > status.Active {
		at.Field("ready").Invalid(*status.Ready, "must not be greater than status.active")
	}
	if finished(job) && status.Active > 0 {
		at.Field("active").Invalid(status.Active, "must be 0 in a finished Job")
	}
	if finished(job) && ptr.Deref(status.Terminating, 0) > 0 {
		at.Field("terminating").Invalid(*status.Terminating, "must be 0 in a finished Job")
	}
}

func checkTimes(at check.At, job, old *batchv1.Job) {
	start, end := job.Status.StartTime, job.Status.CompletionTime
	suspended := ptr.Deref(job.Spec.Suspend, false)
	neverRuns := suspended && ptr.Deref(job.Spec.Completions, 1) == 0
	switch was := old.Status.StartTime; {
	case finished(job) && start == nil && !neverRuns:
		at.Field("startTime").Required("a finished Job needs it")
	case was != nil && !was.Equal(start) && !suspended && !resumes(job, old):
		at.Field("startTime").Required("can be changed or removed only while the Job is suspended")
	}

	at = at.Field("completionTime")
	switch complete := holds(job, batchv1.JobComplete); {
	case complete && end == nil:
		at.Required("a complete Job needs it")
	case !complete && end != nil:
		at.Invalid(end, "can be set only in a complete Job")
	case end.Before(start):
		at.Invalid(end, "must not be before status.startTime")
	}
	if old.Status.CompletionTime != nil && end != nil {
		at.Immutable(end, old.Status.CompletionTime)
	}
}

// resumes reports whether a write records the end of a suspension, which starts the clock anew.
func resumes(job, old *batchv1.Job) bool {
	return job.Status.StartTime != nil && holds(old, batchv1.JobSuspended) && !holds(job, batchv1.JobSuspended)
}

// checkStatusIndexes looks only at a list that changes: after scaling down, the old one may be out of range.
func checkStatusIndexes(at check.At, job, old *batchv1.Job) {
	status, completions := &job.Status, ptr.Deref(job.Spec.Completions, 0)
	if text := status.CompletedIndexes; text != old.Status.CompletedIndexes {
		if indexed(&job.Spec) {
			checkIndexes(at.Field("completedIndexes"), text, completions)
		} else {
			at.Field("completedIndexes").Invalid(text, "can be set only in an indexed Job")
		}
	}
	if status.FailedIndexes == nil {
		return
	}
	at, text := at.Field("failedIndexes"), *status.FailedIndexes
	if job.Spec.BackoffLimitPerIndex == nil {
		at.Invalid(text, "can be set only in a Job with backoffLimitPerIndex")
	} else if !ptr.Equal(status.FailedIndexes, old.Status.FailedIndexes) {
		checkIndexes(at, text, completions)
	}
	// A list that does not parse has been reported, and overlaps nothing.
	completed, _ := parseIndexes(status.CompletedIndexes, completions)
	failed, _ := parseIndexes(text, completions)
	if completed.overlaps(failed) {
		at.Invalid(text, "must have no index in common with status.completedIndexes")
	}
}

func checkUIDs(at check.At, uids []types.UID, seen check.Unique[types.UID]) {
	for i, uid := range uids {
		if uid == "" {
			at.Index(i).Invalid(uid, "must not be empty")
		} else {
			seen.Check(at.Index(i), uid)
		}
	}
}
