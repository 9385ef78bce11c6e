package apps_test

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/apps"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func workload(plural string) ruletest.Subject {
	return ruletest.Of(apps.Kinds(), plural,
		"spec: {selector: {matchLabels: {a: b}}, template: {metadata: {labels: {a: b}}, spec: {containers: [{name: c, image: i}]}}}")
}

const newImage = "spec: {template: {spec: {containers: [{name: c, image: j}]}}}"

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, apps.Kinds(), 60, "RollingUpdate", "Recreate", "OnDelete", "In", "{}",
		"deprecated.daemonset.template.generation")
}

func TestEveryWorkloadSelectsItsOwnLongRunningPods(t *testing.T) {
	for _, plural := range []string{"daemonsets", "deployments", "replicasets", "statefulsets"} {
		t.Run(plural, func(t *testing.T) {
			workload(plural).Creates(t, []ruletest.Case{
				{Change: "spec: {selector: {matchLabels: null}}", Causes: "Invalid spec.selector"},
				{Change: "spec: {selector: {matchLabels: {a: c}}}", Causes: "Invalid spec.template.metadata.labels"},
				{
					Change: "spec: {template: {spec: {restartPolicy: Never}}}",
					Causes: "NotSupported spec.template.spec.restartPolicy",
				},
				{
					Change: "spec: {template: {spec: {activeDeadlineSeconds: 1}}}",
					Causes: "Forbidden spec.template.spec.activeDeadlineSeconds",
				},
				{Change: "spec: {template: {spec: {containers: []}}}", Causes: "Required spec.template.spec.containers"},
				{Change: "spec: {minReadySeconds: -1}", Causes: "Invalid spec.minReadySeconds"},
			})
		})
	}
}

func TestDefaultsAndRows(t *testing.T) {
	for _, c := range []struct{ plural, status, defaults, row string }{
		{
			"deployments", "{replicas: 3, updatedReplicas: 3, readyReplicas: 2, availableReplicas: 1}",
			"{replicas: 1, progressDeadlineSeconds: 600, " +
				"strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 25%, maxUnavailable: 25%}}}",
			`["x","2/1",3,1,"<unknown>","c","i","a=b"]`,
		},
		{"replicasets", "{replicas: 3, readyReplicas: 2}", "{replicas: 1}", `["x",1,3,2,"<unknown>","c","i","a=b"]`},
		{
			"daemonsets",
			"{desiredNumberScheduled: 5, currentNumberScheduled: 4, numberReady: 3, " +
				"updatedNumberScheduled: 2, numberAvailable: 1}",
			"{revisionHistoryLimit: 10, updateStrategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 0, maxUnavailable: 1}}}",
			`["x",5,4,3,2,1,"<none>","<unknown>","c","i","a=b"]`,
		},
		{
			"statefulsets", "{replicas: 1}",
			"{podManagementPolicy: OrderedReady, updateStrategy: {rollingUpdate: {partition: 0, maxUnavailable: 1}}}",
			`["x","0/1","<unknown>","c","i"]`,
		},
	} {
		s := workload(c.plural)
		obj := s.Stored(t, "", c.status)
		s.Has(t, obj, "spec: "+c.defaults)
		if got := s.Row(t, obj); got != c.row {
			t.Errorf("%s: the row is %s, want %s", c.plural, got, c.row)
		}
	}
}

func TestRolloutMustBeAbleToMove(t *testing.T) {
	const at = "spec.strategy.rollingUpdate"
	workload("deployments").Creates(t, []ruletest.Case{
		{Change: "spec: {strategy: {rollingUpdate: {maxSurge: 200%, maxUnavailable: 0}}}"},
		{
			Change: "spec: {strategy: {rollingUpdate: {maxSurge: 0, maxUnavailable: 0%}}}",
			Causes: "Invalid " + at + ".maxUnavailable",
		},
		{Change: "spec: {strategy: {rollingUpdate: {maxUnavailable: 101%}}}", Causes: "Invalid " + at + ".maxUnavailable"},
		{Change: "spec: {strategy: {type: Recreate, rollingUpdate: {}}}", Causes: "Forbidden " + at},
		{Change: "spec: {minReadySeconds: 600}", Causes: "Invalid spec.progressDeadlineSeconds"},
	})
	const updateAt = "spec.updateStrategy.rollingUpdate"
	workload("daemonsets").Creates(t, []ruletest.Case{
		{Change: "spec: {updateStrategy: {rollingUpdate: {maxSurge: 1}}}", Causes: "Invalid " + updateAt + ".maxSurge"},
		{
			Change: "spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 0}}}",
			Causes: "Required " + updateAt + ".maxUnavailable",
		},
	})
	workload("statefulsets").Creates(t, []ruletest.Case{
		{
			Change: "spec: {updateStrategy: {rollingUpdate: {maxUnavailable: 0}}}",
			Causes: "Invalid " + updateAt + ".maxUnavailable",
		},
		{Change: "spec: {updateStrategy: {type: OnDelete, rollingUpdate: {}}}", Causes: "Invalid " + updateAt},
	})
}

func TestDeploymentGenerationCountsSpecAndAnnotations(t *testing.T) {
	s := workload("deployments")
	old := s.Stored(t, "", "")
	for change, want := range map[string]int64{"metadata: {labels: {a: b}}": 1, "metadata: {annotations: {a: b}}": 2,
		newImage: 2} {
		if got := s.Update(t, "", old, change).Object.GetGeneration(); got != want {
			t.Errorf("%s: generation %d, want %d", change, got, want)
		}
	}
}

func TestDeploymentKeepsItsSelectorAndAConsistentStatus(t *testing.T) {
	s := workload("deployments")
	old := s.Stored(t, "", "{replicas: 2, collisionCount: 1}")
	s.Updates(t, "", old, []ruletest.Case{
		{
			Change: "spec: {selector: {matchLabels: {c: d}}, template: {metadata: {labels: {c: d}}}}",
			Causes: "Invalid spec.selector",
		},
	})
	s.Updates(t, "status", old, []ruletest.Case{
		{Change: "status: {updatedReplicas: 3}", Causes: "Invalid status.updatedReplicas"},
		{Change: "status: {availableReplicas: 1}", Causes: "Invalid status.availableReplicas"},
		{Change: "status: {collisionCount: null}", Causes: "Invalid status.collisionCount"},
	})
}

func TestDaemonSetCountsOnlyChangesToItsTemplate(t *testing.T) {
	annotation := func(value string) string {
		return "metadata: {annotations: {deprecated.daemonset.template.generation: '" + value + "'}}"
	}
	s := workload("daemonsets")
	old := s.Stored(t, "", "")
	for change, want := range map[string]string{"spec: {minReadySeconds: 1}": "1", annotation("9"): "1", newImage: "2"} {
		s.Has(t, s.Update(t, "", old, change).Object, annotation(want))
	}
	s.Creates(t, []ruletest.Case{{Change: annotation("x"), Causes: "BadRequest request"}})
}

func TestStatefulSetMountsItsClaimsAndKeepsThem(t *testing.T) {
	s := workload("statefulsets")
	old := s.Stored(t, `spec: {
		volumeClaimTemplates: [{metadata: {name: data},
			spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}],
		template: {spec: {containers: [{name: c, image: i, volumeMounts: [{name: data, mountPath: /data}]}]}}}`, "")
	s.Updates(t, "", old, []ruletest.Case{
		{Change: "spec: {replicas: 3, ordinals: {start: 1}}"},
		{Change: "spec: {serviceName: other}", Causes: "Forbidden spec"},
		{
			Change: "spec: {volumeClaimTemplates: null}",
			Causes: "Forbidden spec, NotFound spec.template.spec.containers[0].volumeMounts[0].name",
		},
	})
}

func TestRevisionHoldsOneObjectForGood(t *testing.T) {
	s := ruletest.Of(apps.Kinds(), "controllerrevisions", "{revision: 1, data: {a: 1}}")
	s.Creates(t, []ruletest.Case{{Change: "data: null", Causes: "Required data"}, {Change: "data: [1]", Causes: "Invalid data"}})
	old := s.Stored(t, "metadata: {ownerReferences: [{apiVersion: apps/v1, kind: DaemonSet, name: d, controller: true}]}", "")
	s.Updates(t, "", old, []ruletest.Case{{Change: "revision: 2"}, {Change: "data: {a: 2}", Causes: "Invalid data"}})
	if got, want := s.Row(t, old), `["x","daemonset.apps/d",1,"<unknown>"]`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
}
