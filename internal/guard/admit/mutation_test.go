package admit_test

import "testing"

// These are mutations on which kube-apiserver 1.34 fails, so that the scripts cannot hold them.

func (c cluster) mutation(rules, mutation string) {
	c.t.Helper()
	c.create(registration+"mutatingadmissionpolicies", named("p", "spec: {reinvocationPolicy: Never, mutations: ["+mutation+
		"], matchConstraints: {resourceRules: "+string(toJSON(shortRules(rules)))+"}}")).passes()
	c.create(registration+"mutatingadmissionpolicybindings", named("b", "spec: {policyName: p}")).passes()
}

func TestAPatchMayAddAListOfObjects(t *testing.T) {
	c := start(t)
	c.mutation("CREATE pods", `{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'add', path: '/spec/hostAliases',
    value: [Object.spec.hostAliases{ip: '10.0.0.1', hostnames: ['a']}]}]"}}`)
	c.pod("p", "").passes("spec.hostAliases", `[{"hostnames":["a"],"ip":"10.0.0.1"}]`)
}

func TestAnApplyConfigurationMayChangeAScale(t *testing.T) {
	c := start(t)
	const controllers = core + "replicationcontrollers"
	c.create(controllers, named("r", "spec: {template: {metadata: {labels: {a: b}}, spec: {"+oneContainer+"}}}")).passes()
	c.mutation("UPDATE */scale",
		`{patchType: ApplyConfiguration, applyConfiguration: {expression: "Object{spec: Object.spec{replicas: 7}}"}}`)
	c.patch(controllers+"/r/scale", "{spec: {replicas: 3}}").passes()
	c.get(controllers+"/r").passes("spec.replicas", "7")
}
