package batch_test

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/batch"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

const (
	runOnce = "{template: {spec: {restartPolicy: Never, containers: [{name: c, image: i}]}}}"
	indexed = "completionMode: Indexed, completions: 5"
)

func jobs() ruletest.Subject { return ruletest.Of(batch.Kinds(), "jobs", "spec: "+runOnce) }

func cronJobs() ruletest.Subject {
	return ruletest.Of(batch.Kinds(), "cronjobs", "spec: {schedule: '@daily', jobTemplate: {spec: "+runOnce+"}}")
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, batch.Kinds(), 100, "Indexed", "Complete", "Failed", "True", "FailIndex", "In", "1-2", "TZ=a", "@every ",
		"* * * * *")
}

func TestJobGetsItsSelectorAndLabelsFromTheServer(t *testing.T) {
	const labels = "{job-name: x, controller-uid: u, batch.kubernetes.io/job-name: x, batch.kubernetes.io/controller-uid: u}"
	s := jobs()
	s.Has(t, s.Stored(t, "", ""), "{metadata: {labels: "+labels+"}, spec: {template: {metadata: {labels: "+labels+"}}, "+
		"selector: {matchLabels: {batch.kubernetes.io/controller-uid: u}}, completions: 1, parallelism: 1, backoffLimit: 6}}")
	s.Has(t, s.Stored(t, "metadata: {labels: {a: b}}", ""), "metadata: {labels: {a: b, job-name: null}}")
	s.Creates(t, []ruletest.Case{
		{Change: "spec: {manualSelector: true, selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}"},
		{
			Change: "spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}}}",
			Causes: "Invalid spec.selector",
		},
		{
			Change: "spec: {template: {metadata: {labels: {job-name: z}}}}",
			Causes: "Invalid spec.template.metadata.labels[job-name]",
		},
	})
}

func TestJobSpecIsValidated(t *testing.T) {
	const rule = "spec.podFailurePolicy.rules[0]"
	jobs().Creates(t, []ruletest.Case{
		{Change: "spec: {template: {spec: {restartPolicy: null}}}", Causes: "Required spec.template.spec.restartPolicy"},
		{Change: "spec: {completionMode: Indexed, parallelism: 2}", Causes: "Required spec.completions"},
		{Change: "spec: {maxFailedIndexes: 1}", Causes: "Invalid spec.maxFailedIndexes, Required spec.backoffLimitPerIndex"},
		{
			Change: "spec: {completionMode: Indexed, completions: 100001, backoffLimitPerIndex: 1}",
			Causes: "Required spec.maxFailedIndexes",
		},
		{Change: "{metadata: {name: a.b}, spec: {" + indexed + "}}", Causes: "Invalid metadata.name"},
		{Change: "spec: {managedBy: plain}", Causes: "Invalid spec.managedBy"},
		{Change: "spec: {podFailurePolicy: {rules: [{action: Ignore, onPodConditions: [{type: DisruptionTarget}]}]}}"},
		{
			Change: "spec: {podFailurePolicy: {rules: [{action: FailIndex}]}}",
			Causes: "Invalid " + rule + ", Invalid " + rule + ".action",
		},
		{
			Change: "spec: {podFailurePolicy: {rules: [{action: Count, onExitCodes: {operator: In, values: [1, 0]}}]}}",
			Causes: "Invalid " + rule + ".onExitCodes.values, Invalid " + rule + ".onExitCodes.values[1]",
		},
		{Change: "spec: {" + indexed + ", successPolicy: {rules: [{succeededIndexes: 0-2, succeededCount: 3}]}}"},
		{
			Change: "spec: {" + indexed + ", successPolicy: {rules: [{succeededIndexes: 0-2, succeededCount: 4}]}}",
			Causes: "Invalid spec.successPolicy.rules[0].succeededCount",
		},
	})
}

func TestJobChangesOnlyInSizeAndBeforeItsStartInPlace(t *testing.T) {
	const place = "spec: {template: {spec: {nodeSelector: {a: b}}}}"
	s := jobs()
	s.Updates(t, "", s.Stored(t, "", ""), []ruletest.Case{
		{Change: "spec: {parallelism: 3, suspend: true}"},
		{Change: "spec: {completions: 3, parallelism: 3}", Causes: "Invalid spec.completions"},
		{Change: place, Causes: "Invalid spec.template"},
	})
	s.Updates(t, "", s.Stored(t, "spec: {suspend: true, "+indexed+"}", ""), []ruletest.Case{
		{Change: "spec: {completions: 3, parallelism: 3}"},
		{Change: "spec: {completions: 3}", Causes: "Invalid spec.completions"},
		{Change: place},
		{Change: "spec: {template: {spec: {hostname: h}}}", Causes: "Invalid spec.template"},
	})
}

func TestJobStatusOnlyMovesForward(t *testing.T) {
	const (
		met      = "{type: SuccessCriteriaMet, status: 'True'}"
		complete = "{type: Complete, status: 'True'}"
		end      = "completionTime: '2030-01-01T11:30:00Z'"
	)
	s := jobs()
	running := s.Stored(t, "spec: {backoffLimitPerIndex: 1, "+indexed+"}",
		"{startTime: '2030-01-01T11:00:00Z', failed: 1, succeeded: 2, completedIndexes: '0,1'}")
	s.Updates(t, "status", running, []ruletest.Case{
		{Change: "status: {failed: 0}", Causes: "Invalid status.failed"},
		{Change: "status: {ready: 1}", Causes: "Invalid status.ready"},
		{Change: "status: {startTime: null}", Causes: "Required status.startTime"},
		{Change: "status: {completedIndexes: 0-5}", Causes: "Invalid status.completedIndexes"},
		{Change: "status: {failedIndexes: 1-2}", Causes: "Invalid status.failedIndexes"},
		{
			Change: "status: {uncountedTerminatedPods: {failed: [a], succeeded: [a]}}",
			Causes: "Duplicate status.uncountedTerminatedPods.failed[0]",
		},
		{
			Change: "status: {conditions: [" + complete + "]}",
			Causes: "Invalid status.conditions, Required status.completionTime",
		},
		{
			Change: "status: {active: 1, conditions: [" + met + "," + complete + "], " + end + "}",
			Causes: "Invalid status.active",
		},
	})
	done := s.Update(t, "status", running, "status: {conditions: ["+met+","+complete+"], "+end+"}").Object
	s.Updates(t, "status", done, []ruletest.Case{
		{Change: "status: {succeeded: 3}"},
		{Change: "status: {conditions: null, completionTime: null}", Causes: "Invalid status.conditions"},
	})
	for want, row := range map[string]string{`["x","Running","2/5","60m"`: s.Row(t, running),
		`["x","Complete","2/5","30m"`: s.Row(t, done)} {
		if !strings.HasPrefix(row, want) {
			t.Errorf("the row is %s, want %s", row, want)
		}
	}
}

func TestResumedJobMayRestartItsClock(t *testing.T) {
	s := jobs()
	old := s.Stored(t, "", "{startTime: '2030-01-01T10:00:00Z', conditions: [{type: Suspended, status: 'True'}]}")
	s.Updates(t, "status", old, []ruletest.Case{
		{Change: "status: {startTime: '2030-01-01T11:00:00Z', conditions: [{type: Suspended, status: 'False'}]}"},
		{Change: "status: {startTime: '2030-01-01T11:00:00Z'}", Causes: "Required status.startTime"},
	})
}

func TestCronJobIsValidated(t *testing.T) {
	cronJobs().Creates(t, []ruletest.Case{
		{Change: "spec: {schedule: '*/5 0 * * MON', timeZone: Europe/Paris}"},
		{Change: "spec: {schedule: '61 * * * *'}", Causes: "Invalid spec.schedule"},
		{Change: "spec: {schedule: TZ=UTC}", Causes: "Invalid spec.schedule"},
		{Change: "spec: {timeZone: Mars/Base}", Causes: "Invalid spec.timeZone"},
		{Change: "spec: {timeZone: Local}", Causes: "Invalid spec.timeZone"},
		{Change: "spec: {timeZone: ''}", Causes: "Invalid spec.timeZone"},
		{Change: "spec: {jobTemplate: {spec: {selector: {}}}}", Causes: "Invalid spec.jobTemplate.spec.selector"},
		{Change: "metadata: {name: " + strings.Repeat("a", 53) + "}", Causes: "Invalid metadata.name"},
	})
}

func TestCronJobLeavesTheJobsDefaultsToTheJob(t *testing.T) {
	s := cronJobs()
	obj := s.Stored(t, "", "{active: [{name: j}], lastScheduleTime: '2030-01-01T11:59:00Z'}")
	s.Has(t, obj, "spec: {concurrencyPolicy: Allow, successfulJobsHistoryLimit: 3, jobTemplate: {spec: {backoffLimit: null}}}")
	if got, want := s.Row(t, obj), `["x","@daily","<none>","False",1,"60s","<unknown>","c","i","<none>"]`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
}
