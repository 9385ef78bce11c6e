package admit_test

import (
	"testing"

	"github.com/keelson-io/keelson/internal/controller/controllertest"
)

func TestAPolicysStatusSaysWhereItsExpressionsDoNotFitItsKinds(t *testing.T) {
	t.Parallel()
	c := controllertest.Start(t, "validatingadmissionpolicy-status")
	const path = registration + "validatingadmissionpolicies"
	c.Create(path, `{metadata: {name: p}, spec: {paramKind: {apiVersion: v1, kind: ConfigMap},
  matchConstraints: {resourceRules: [
    {operations: [CREATE], apiGroups: [apps], apiVersions: [v1, v7], resources: [deployments, daemonsets, deployments/scale, unknown]},
    {operations: [CREATE], apiGroups: ['*'], apiVersions: ['*'], resources: [secrets]}]},
  variables: [{name: pod, expression: object.spec.template.spec}],
  validations: [
    {expression: "variables.pod.containers.all(c, has(c.resources.limits.cpu) && c.image == params.data.image)"},
    {expression: "object.spec.replicas > 1", messageExpression: "string(params.spec)"},
    {expression: "variables.pod.hostNetwork == 1"}]}}`)
	c.Await(path+"/p", "status.observedGeneration", "1")
	const mismatch = "ERROR: <input>:1:27: found no matching overload for '_==_' applied to '(bool, int)'\n" +
		" | variables.pod.hostNetwork == 1\n | ..........................^\n"
	outcome{c.Get(path + "/p"), t}.passes(
		"status.typeChecking.expressionWarnings.0.fieldRef", "spec.validations[1].expression",
		"status.typeChecking.expressionWarnings.0.warning",
		"apps/v1, Kind=DaemonSet: ERROR: <input>:1:12: undefined field 'replicas'\n | object.spec.replicas > 1\n | ...........^\n",
		"status.typeChecking.expressionWarnings.1.fieldRef", "spec.validations[1].messageExpression",
		"status.typeChecking.expressionWarnings.2.warning",
		"apps/v1, Kind=DaemonSet: "+mismatch+"\napps/v1, Kind=Deployment: "+mismatch,
		"status.typeChecking.expressionWarnings.3", "",
	)

	// A definition's schema contains itself.
	c.Patch(path+"/p", `{"spec": {"variables": null, "validations": [{"expression": "object.spec.group != ''"}],
  "matchConstraints": {"resourceRules": [{"operations": ["*"], "apiGroups": ["apiextensions.k8s.io"], "apiVersions": ["v1"],
    "resources": ["customresourcedefinitions"]}]}}}`)
	c.Await(path+"/p", "status", `{"observedGeneration":2,"typeChecking":{}}`)
}
