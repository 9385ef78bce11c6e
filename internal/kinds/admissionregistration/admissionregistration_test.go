package admissionregistration

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

const (
	podRule = "{apiGroups: [''], apiVersions: [v1], resources: [pods], operations: [CREATE]}"
	oneHook = `webhooks: [{name: a.b.example, sideEffects: None, admissionReviewVersions: [v1],
		clientConfig: {service: {namespace: a, name: b}}, rules: [` + podRule + `]}]`
	matchPods = "spec.matchConstraints.resourceRules: [" + podRule + "]"
)

func TestBothKindsOfWebhookHaveTheSameRules(t *testing.T) {
	const hook, at = "webhooks.0.", "webhooks[0]."
	for _, name := range []string{"MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"} {
		hooks := kindtest.Create(t, Kinds(), name, oneHook)
		hooks.Has(`webhooks.0.failurePolicy: Fail, webhooks.0.matchPolicy: Equivalent, webhooks.0.timeoutSeconds: 10,
			webhooks.0.namespaceSelector: {}, webhooks.0.objectSelector: {}, webhooks.0.rules.0.scope: '*',
			webhooks.0.clientConfig.service.port: 443`).Shows("1")
		hooks.Creates([]kindtest.Case{
			{"has a qualified name", hook + "name: a.b", "Invalid " + at + "name"},
			{"has one address", hook + "clientConfig.url: 'https://a.example'", "Required " + at + "clientConfig"},
			{"may have a URL", hook + "clientConfig: {url: 'https://a.example:8/b'}", ""},
			{"uses TLS", hook + "clientConfig: {url: 'http://a.example'}", "Invalid " + at + "clientConfig.url"},
			{
				"has no password in its URL", hook + "clientConfig: {url: 'https://u:p@a.example'}",
				"Invalid " + at + "clientConfig.url",
			},
			{"may end its path with a slash", hook + "clientConfig.service.path: /a/", ""},
			{"has no empty segment", hook + "clientConfig.service.path: /a//b", "Invalid " + at + "clientConfig.service.path"},
			{"is safe in a dry run", hook + "sideEffects: Some", "NotSupported " + at + "sideEffects"},
			{"answers in half a minute", hook + "timeoutSeconds: 31", "Invalid " + at + "timeoutSeconds"},
			{"speaks a known version", hook + "admissionReviewVersions: [v2]", "Invalid " + at + "admissionReviewVersions"},
			{"has wildcards alone", hook + "rules.0.operations: [CREATE, '*']", "Invalid " + at + "rules[0].operations"},
			{"has no covered resource", hook + "rules.0.resources: ['*', pods]", "Invalid " + at + "rules[0].resources"},
			{
				"has no covered subresource", hook + "rules.0.resources: [pods/*, pods/log]",
				"Invalid " + at + "rules[0].resources[1]",
			},
			{"may add subresources to all", hook + "rules.0.resources: ['*', pods/log]", ""},
			{"may have conditions", hook + "matchConditions: [{name: a, expression: request.dryRun}]", ""},
			{
				"has no parameters", hook + "matchConditions: [{name: a, expression: params.a == 1}]",
				"Invalid " + at + "matchConditions[0].expression",
			},
		})
	}
	kindtest.Create(t, Kinds(), "MutatingWebhookConfiguration", oneHook).Has(hook + "reinvocationPolicy: Never")
}

func TestValidatingPolicy(t *testing.T) {
	const rule, at = "spec.validations.0.", "Invalid spec.validations[0]."
	policy := kindtest.Create(t, Kinds(), "ValidatingAdmissionPolicy", matchPods+", spec.validations: [{expression: 'true'}]")
	policy.Has("spec.failurePolicy: Fail, spec.matchConstraints.matchPolicy: Equivalent").Shows("1|<unset>")
	policy.With("spec.paramKind: {apiVersion: v1, kind: ConfigMap}, " + rule + "expression: params.a == 1").Shows("1|v1/ConfigMap")
	policy.Creates([]kindtest.Case{
		{"does something", "spec.validations: []", "Required spec.auditAnnotations, Required spec.validations"},
		{"matches something", "spec.matchConstraints: {}", "Required spec.matchConstraints.resourceRules"},
		{"compiles", rule + "expression: a b", at + "expression"},
		{"is a condition", rule + "expression: '1'", at + "expression"},
		{"has parameters only of a kind", rule + "expression: params.a == 1", at + "expression"},
		{"has a message of one line", rule + `message: "a\nb"`, at + "message"},
		{
			"asks no permissions for a message", rule + `messageExpression: "authorizer.path('/').check('get').reason()"`,
			at + "messageExpression",
		},
		{"may annotate with nothing", "spec.auditAnnotations: [{key: a, valueExpression: 'null'}]", ""},
		{
			"annotates with text", "spec.auditAnnotations: [{key: a, valueExpression: '1'}]",
			"Invalid spec.auditAnnotations[0].valueExpression",
		},
	})
	policy.Updates("status", []kindtest.Case{
		{
			"warns of a path", "status.typeChecking.expressionWarnings: [{fieldRef: 'a[', warning: w}]",
			"Invalid status.typeChecking.expressionWarnings[0].fieldRef",
		},
	})
}

func TestVariablesAreKnownAfterTheirDeclarationAndInTheirPolicyAlone(t *testing.T) {
	const a, b = "{name: a, expression: '1'}", "{name: b, expression: variables.a + 1}"
	policy := kindtest.Create(t, Kinds(), "ValidatingAdmissionPolicy",
		matchPods+", spec.variables: ["+a+", "+b+"], spec.validations: [{expression: variables.b == 2}]")
	policy.Creates([]kindtest.Case{
		{"not before", "spec.variables: [" + b + ", " + a + "]", "Invalid spec.variables[0].expression"},
		{"not in another policy", "spec.variables: [" + a + "]", "Invalid spec.validations[0].expression"},
		{
			"not in conditions", "spec.matchConditions: [{name: c, expression: variables.a == 1}]",
			"Invalid spec.matchConditions[0].expression",
		},
		{
			"not by a reserved word", "spec.variables: [" + a + ", " + b + ", {name: in, expression: '1'}]",
			"Invalid spec.variables[2].name",
		},
	})
}

func TestMutatingPolicy(t *testing.T) {
	const mutation, at = "spec.mutations.0", "spec.mutations[0]."
	policy := kindtest.Create(t, Kinds(), "MutatingAdmissionPolicy", matchPods+`, spec.reinvocationPolicy: Never,
		spec.mutations: [{patchType: JSONPatch, jsonPatch: {expression: '[JSONPatch{op: "remove", path: "/a"}]'}}]`)
	policy.Creates([]kindtest.Case{
		{"may apply", mutation + ": {patchType: ApplyConfiguration, applyConfiguration: {expression: 'Object{}'}}", ""},
		{"returns a patch", mutation + ".jsonPatch.expression: 'Object{}'", "Invalid " + at + "jsonPatch.expression"},
		{
			"has the patch of its type", mutation + ".patchType: ApplyConfiguration",
			"Invalid " + at + "jsonPatch, Required " + at + "applyConfiguration",
		},
		{
			"leaves deletions alone", "spec.matchConstraints.resourceRules.0.operations: [DELETE]",
			"NotSupported spec.matchConstraints.resourceRules.operations",
		},
	})
}

func TestBindings(t *testing.T) {
	const spec = "spec.policyName: p, spec.paramRef: {name: a, parameterNotFoundAction: Deny}, spec.matchResources: {}"
	validating := kindtest.Create(t, Kinds(), "ValidatingAdmissionPolicyBinding", spec+", spec.validationActions: [Deny, Audit]")
	validating.Creates([]kindtest.Case{{"denies or warns", "spec.validationActions: [Deny, Warn]", "Invalid spec.validationActions"}})
	for _, binding := range []*kindtest.Subject{validating, kindtest.Create(t, Kinds(), "MutatingAdmissionPolicyBinding", spec)} {
		binding.Has("spec.matchResources.objectSelector: {}").Shows("p|*/a")
		binding.Creates([]kindtest.Case{
			{"names a policy", "spec.policyName: ''", "Required spec.policyName"},
			{"finds its parameters", "spec.paramRef.name: ''", "Required spec.paramRef"},
			{"in one way", "spec.paramRef.selector: {}", "Forbidden spec.paramRef.name, Forbidden spec.paramRef.selector"},
		})
	}
}

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "JSONPatch", "ApplyConfiguration", "/", "*/*")
}
