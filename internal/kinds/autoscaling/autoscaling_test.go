package autoscaling

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

const (
	minimal = "spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, maxReplicas: 5}"
	queue   = "{type: External, external: {metric: {name: queue}, target: {type: AverageValue, averageValue: 9}}}"
)

func metrics(list string) string { return "spec: {metrics: [" + list + "]}" }

func annotations(pairs string) string { return "metadata: {annotations: {" + pairs + "}}" }

func TestAutoscaler(t *testing.T) {
	usage := func(target string) string {
		return metrics("{type: Resource, resource: {name: memory, target: {type: AverageValue, " + target + "}}}")
	}
	ruletest.Play(t, Kinds()[0], minimal, []ruletest.Scenario{
		{
			Name: "aims at 80% of CPU",
			Want: "spec: {behavior: null}",
			Row:  `["x","Deployment/web","cpu: <unknown>/80%","1",5,0,"<unknown>"]`,
		},
		{
			Name: "completes a behavior", New: "spec: {behavior: {}}",
			Want: `spec: {behavior: {
				scaleUp: {stabilizationWindowSeconds: 0, selectPolicy: Max,
					policies: [{type: Pods, value: 4, periodSeconds: 15}, {type: Percent, value: 100, periodSeconds: 15}]},
				scaleDown: {selectPolicy: Max, policies: [{type: Percent, value: 100, periodSeconds: 15}]}}}`,
		},
		{
			Name: "stores no annotation of version 1", New: annotations(metricsAnnotation + ": x"),
			Want: "metadata: {annotations: null}",
		},
		{Name: "has its bounds in order", New: "spec: {minReplicas: 6}", Refused: "Invalid spec.maxReplicas"},
		{
			Name: "does not scale to zero", New: "spec: {minReplicas: 0}",
			Refused: "Forbidden spec.metrics, Invalid spec.minReplicas",
		},
		{
			Name: "names the target's group", New: "spec: {scaleTargetRef: {apiVersion: v1}}",
			Refused: "Invalid spec.scaleTargetRef.apiVersion",
		},
		{
			Name: "may scale a replication controller",
			New:  "spec: {scaleTargetRef: {apiVersion: v1, kind: ReplicationController}}",
		},
		{Name: "has the source of its type", New: metrics("{type: Pods}"), Refused: "Required spec.metrics[0].pods"},
		{Name: "has no other source", New: metrics("{pods: {}, " + queue[1:]), Refused: "Forbidden spec.metrics[0].pods"},
		{
			Name: "has one target", New: usage("averageValue: 1, averageUtilization: 1"),
			Refused: "Forbidden spec.metrics[0].resource.target.averageValue",
		},
		{
			Name: "has a positive target", New: usage("averageValue: 0"),
			Refused: "Invalid spec.metrics[0].resource.target.averageValue",
		},
		{
			Name: "needs a value", New: metrics("{type: External, external: {metric: {name: m}, target: {type: Value}}}"),
			Refused: "Required spec.metrics[0].external.target.averageValue",
		},
		{
			Name: "has some policy", New: "spec: {behavior: {scaleUp: {policies: []}}}",
			Refused: "Required spec.behavior.scaleUp.policies",
		},
		{
			Name: "looks back an hour at most", New: "spec: {behavior: {scaleDown: {stabilizationWindowSeconds: 3601}}}",
			Refused: "Invalid spec.behavior.scaleDown.stabilizationWindowSeconds",
		},
		{
			Name: "counts from zero", Old: minimal, Part: "status", New: "status: {desiredReplicas: -1}",
			Refused: "Invalid status.desiredReplicas",
		},
		{
			Name: "shows readings beside targets", Old: metrics(queue + ", " + queue + ", " + queue), Part: "status",
			New: "status: {currentReplicas: 2, currentMetrics: [{external: {current: {averageValue: 4}}}]}",
			Row: `["x","Deployment/web","4/9 (avg), <unknown>/9 (avg) + 1 more...","1",5,2,"<unknown>"]`,
		},
	})
}

func TestVersion1(t *testing.T) {
	const (
		pods = metricsAnnotation + `: '[{"type":"Pods","pods":{"metricName":"m","targetAverageValue":"1"}}]'`
		able = conditionsAnnotation + `: '[{"type":"AbleToScale","status":"True","lastTransitionTime":null}]'`
	)
	ruletest.Play(t, Kinds()[1], minimal, []ruletest.Scenario{
		{Name: "has the defaults of version 2", Want: "spec: {minReplicas: 1, targetCPUUtilizationPercentage: 80}"},
		{
			Name: "has its field checked as version 2", New: "spec: {targetCPUUtilizationPercentage: 0}",
			Refused: "Invalid spec.metrics[0].resource.target.averageUtilization",
		},
		{
			Name: "and its annotations", New: annotations(metricsAnnotation + `: '[{"type": "Pods"}]'`),
			Refused: "Required spec.metrics[0].pods",
		},
		{
			Name: "drops one that is malformed", New: annotations(metricsAnnotation + ": x"),
			Want: "metadata: {annotations: null}",
		},
		{
			Name: "creates no status through them", New: annotations(pods + ", " + able),
			Want: annotations(pods + ", " + conditionsAnnotation + ": null"),
		},
		{
			Name: "changes no spec through the status", Old: annotations(pods), Part: "status",
			New:  annotations(metricsAnnotation + ": null, " + able),
			Want: annotations(pods + ", " + able),
		},
	})
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, Kinds(), 100, "Resource", "Object", "cpu")
}
