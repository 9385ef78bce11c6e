package autoscaling

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

const (
	kindName = "HorizontalPodAutoscaler"
	minimal  = "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}"
	queue    = "{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 9}}}"
)

func TestDefaults(t *testing.T) {
	a := kindtest.Create(t, Kinds(), kindName, minimal)
	a.Has("spec.minReplicas: 1, spec.behavior: null").Shows("Deployment/web|cpu: <unknown>/80%|1|5|0")
	a.With("spec.behavior: {}").Has(`spec.behavior: {
		scaleUp: {stabilizationWindowSeconds: 0, selectPolicy: Max,
			policies: [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]},
		scaleDown: {selectPolicy: Max, policies: [{type: Percent, value: 100, periodSeconds: 15}]}}`)
	a.With("metadata.annotations: {a: b, " + metricsAnnotation + ": x}").Has("metadata.annotations: {a: b}")
}

func TestValidation(t *testing.T) {
	const target, at = "spec.metrics.0.resource.target", "spec.metrics[0].resource.target"
	a := kindtest.Create(t, Kinds(), kindName, minimal)
	a.Creates([]kindtest.Case{
		{"has its bounds in order", "spec.minReplicas: 6", "Invalid spec.maxReplicas"},
		{"does not scale to zero", "spec.minReplicas: 0", "Forbidden spec.metrics, Invalid spec.minReplicas"},
		{"names the target's group", "spec.scaleTargetRef.apiVersion: v1", "Invalid spec.scaleTargetRef.apiVersion"},
		{"may scale a replication controller", "spec.scaleTargetRef: {kind: ReplicationController, name: a}", ""},
		{"has the source of its type", "spec.metrics.0.type: Pods", "Required spec.metrics[0].pods"},
		{"has no other source", "spec.metrics.0.containerResource: {}", "Forbidden spec.metrics[0].containerResource"},
		{"has one target", target + ".averageValue: 1", "Forbidden " + at + ".averageValue"},
		{"has a positive target", target + ": {type: AverageValue, averageValue: 0}", "Invalid " + at + ".averageValue"},
		{
			"needs a value", "spec.metrics: [{type: External, external: {metric: {name: m}, target: {type: Value}}}]",
			"Required spec.metrics[0].external.target.averageValue",
		},
		{"has some policy", "spec.behavior.scaleUp.policies: []", "Required spec.behavior.scaleUp.policies"},
		{
			"looks back an hour at most", "spec.behavior.scaleDown.stabilizationWindowSeconds: 3601",
			"Invalid spec.behavior.scaleDown.stabilizationWindowSeconds",
		},
	})
	a.Updates("status", []kindtest.Case{{"counts from zero", "status.desiredReplicas: -1", "Invalid status.desiredReplicas"}})
}

func TestTheTableSetsReadingsBesideTargets(t *testing.T) {
	a := kindtest.Create(t, Kinds(), kindName, minimal).With("spec.metrics: " + kindtest.Repeat(queue, 3))
	a.Update("status", "status: {currentReplicas: 2, currentMetrics: [{external: {current: {averageValue: 4}}}]}").
		Shows("Deployment/web|4/9 (avg), <unknown>/9 (avg) + 1 more...|1|5|2")
}

func TestVersion1IsValidatedAsVersion2(t *testing.T) {
	kindtest.Create(t, Kinds()[1:], kindName, minimal).Creates([]kindtest.Case{
		{"its field", "spec.targetCPUUtilizationPercentage: 0", "Invalid spec.metrics[0].resource.target.averageUtilization"},
		{
			"its annotations", "metadata.annotations: {" + metricsAnnotation + `: '[{"type": "Pods"}]'}`,
			"Required spec.metrics[0].pods",
		},
		{"unless they are malformed", "metadata.annotations: {" + metricsAnnotation + ": x}", ""},
	})
}

func TestVersion1KeepsSpecAndStatusApartInItsAnnotations(t *testing.T) {
	const (
		metrics    = metricsAnnotation + `: '[{"type":"Pods","pods":{"metricName":"m","targetAverageValue":"1"}}]'`
		conditions = conditionsAnnotation + `: '[{"type":"AbleToScale","status":"True","lastTransitionTime":null}]'`
		both       = "metadata.annotations: {" + metrics + ", " + conditions + "}"
	)
	a := kindtest.Create(t, Kinds()[1:], kindName, minimal).With(both).Has("metadata.annotations: {" + metrics + "}")
	a = a.Update("status", "metadata.annotations: {"+conditions+"}").Has(both)
	a.Update("", "metadata.annotations: null").Has("metadata.annotations: {" + conditions + "}")
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "Resource", "Object", "cpu")
}
