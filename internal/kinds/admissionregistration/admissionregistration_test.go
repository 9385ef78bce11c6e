package admissionregistration

import (
	"slices"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
	"github.com/keelson-io/keelson/kind"
)

func rule(operations, resources string) string {
	return "{apiGroups: [''], apiVersions: [v1], operations: [" + operations + "], resources: [" + resources + "]}"
}

func matching(operation string) string {
	return "matchConstraints: {resourceRules: [" + rule(operation, "pods") + "]}"
}

// hook returns a configuration with one valid webhook, in which fields take the place of those of the same name.
func hook(fields ...string) string {
	for _, needed := range []string{
		"name: a.b.example", "sideEffects: None", "admissionReviewVersions: [v1]",
		"clientConfig: {service: {namespace: a, name: b}}",
	} {
		key, _, _ := strings.Cut(needed, " ")
		if !slices.ContainsFunc(fields, func(field string) bool { return strings.HasPrefix(field, key) }) {
			fields = append(fields, needed)
		}
	}
	return "webhooks: [{" + strings.Join(slices.DeleteFunc(fields, func(field string) bool { return field == "" }), ", ") + "}]"
}

func TestValidatingWebhook(t *testing.T) { playWebhook(t, validatingWebhooks(), "") }

func TestMutatingWebhook(t *testing.T) {
	playWebhook(t, mutatingWebhooks(), "reinvocationPolicy: Never")
}

func playWebhook(t *testing.T, k *kind.Kind, reinvocation string) {
	url := func(url string) string { return hook("clientConfig: {url: '" + url + "'}") }
	path := func(path string) string {
		return hook("clientConfig: {service: {namespace: a, name: b, path: " + path + "}}")
	}
	rules := func(operations, resources string) string { return hook("rules: [" + rule(operations, resources) + "]") }
	ruletest.Play(t, k, "", []ruletest.Scenario{
		{
			Name: "has defaults", New: hook(),
			Want: hook(
				"failurePolicy: Fail", "matchPolicy: Equivalent", "timeoutSeconds: 10",
				"namespaceSelector: {}", "objectSelector: {}",
				"clientConfig: {service: {namespace: a, name: b, port: 443}}", reinvocation),
			Row: `["x",1,"<unknown>"]`,
		},
		{Name: "has a qualified name", New: hook("name: a.b"), Refused: "Invalid webhooks[0].name"},
		{
			Name: "has one address", New: hook("clientConfig: {url: 'https://a.example', service: {}}"),
			Refused: "Required webhooks[0].clientConfig",
		},
		{Name: "may have a URL", New: url("https://a.example:8/b")},
		{Name: "uses TLS", New: url("http://a.example"), Refused: "Invalid webhooks[0].clientConfig.url"},
		{
			Name: "has no password in its URL", New: url("https://u:p@a.example"),
			Refused: "Invalid webhooks[0].clientConfig.url",
		},
		{Name: "may end its path with a slash", New: path("/a/")},
		{Name: "has no empty segment", New: path("/a//b"), Refused: "Invalid webhooks[0].clientConfig.service.path"},
		{Name: "is safe in a dry run", New: hook("sideEffects: Some"), Refused: "NotSupported webhooks[0].sideEffects"},
		{Name: "answers in half a minute", New: hook("timeoutSeconds: 31"), Refused: "Invalid webhooks[0].timeoutSeconds"},
		{
			Name: "speaks a known version", New: hook("admissionReviewVersions: [v2]"),
			Refused: "Invalid webhooks[0].admissionReviewVersions",
		},
		{Name: "has wildcards alone", New: rules("CREATE, '*'", "pods"), Refused: "Invalid webhooks[0].rules[0].operations"},
		{
			Name: "has no covered resource", New: rules("CREATE", "'*', pods"),
			Refused: "Invalid webhooks[0].rules[0].resources",
		},
		{
			Name: "has no covered subresource", New: rules("CREATE", "pods/*, pods/log"),
			Refused: "Invalid webhooks[0].rules[0].resources[1]",
		},
		{Name: "may add subresources to all", New: rules("CREATE", "'*', pods/log")},
		{Name: "may have conditions", New: hook("matchConditions: [{name: a, expression: request.dryRun}]")},
		{
			Name: "has no parameters", New: hook("matchConditions: [{name: a, expression: params.a == 1}]"),
			Refused: "Invalid webhooks[0].matchConditions[0].expression",
		},
	})
}

func TestValidatingPolicy(t *testing.T) {
	validation := func(fields string) string { return "spec: {validations: [{expression: " + fields + "}]}" }
	ruletest.Play(t, validatingPolicies(), "spec: {validations: [{expression: 'true'}], "+matching("CREATE")+"}", []ruletest.Scenario{
		{
			Name: "has defaults",
			Want: "spec: {failurePolicy: Fail, matchConstraints: {matchPolicy: Equivalent}}",
			Row:  `["x",1,"<unset>","<unknown>"]`,
		},
		{
			Name: "may have parameters",
			New:  "spec: {paramKind: {apiVersion: v1, kind: ConfigMap}, validations: [{expression: params.a == 1}]}",
			Row:  `["x",1,"v1/ConfigMap","<unknown>"]`,
		},
		{Name: "but only of a kind", New: validation("params.a == 1"), Refused: "Invalid spec.validations[0].expression"},
		{
			Name: "does something", New: "spec: {validations: []}",
			Refused: "Required spec.auditAnnotations, Required spec.validations",
		},
		{
			Name: "matches something", New: "spec: {matchConstraints: {resourceRules: []}}",
			Refused: "Required spec.matchConstraints.resourceRules",
		},
		{Name: "compiles", New: validation("a b"), Refused: "Invalid spec.validations[0].expression"},
		{Name: "is a condition", New: validation("'1'"), Refused: "Invalid spec.validations[0].expression"},
		{
			Name: "has a message of one line", New: validation(`'true', message: "a\nb"`),
			Refused: "Invalid spec.validations[0].message",
		},
		{
			Name:    "asks no permissions for a message",
			New:     validation(`'true', messageExpression: "authorizer.path('/').check('get').reason()"`),
			Refused: "Invalid spec.validations[0].messageExpression",
		},
		{Name: "may annotate with nothing", New: "spec: {auditAnnotations: [{key: a, valueExpression: 'null'}]}"},
		{
			Name: "annotates with text", New: "spec: {auditAnnotations: [{key: a, valueExpression: '1'}]}",
			Refused: "Invalid spec.auditAnnotations[0].valueExpression",
		},
		{
			Name: "warns of a path", Old: "status: {}", Part: "status",
			New:     "status: {typeChecking: {expressionWarnings: [{fieldRef: 'a[', warning: w}]}}",
			Refused: "Invalid status.typeChecking.expressionWarnings[0].fieldRef",
		},
	})
}

func TestWhereVariablesAreKnown(t *testing.T) {
	const a, b = "{name: a, expression: '1'}", "{name: b, expression: variables.a + 1}"
	variables := func(list ...string) string { return "spec: {variables: [" + strings.Join(list, ", ") + "]}" }
	seed := "spec: {validations: [{expression: variables.b == 2}], " + matching("CREATE") + "}"
	ruletest.Play(t, validatingPolicies(), seed, []ruletest.Scenario{
		{Name: "after their declaration", New: variables(a, b)},
		{Name: "not before", New: variables(b, a), Refused: "Invalid spec.variables[0].expression"},
		{Name: "not in another policy", New: variables(a), Refused: "Invalid spec.validations[0].expression"},
		{
			Name: "not in conditions", Old: variables(a, b),
			New:     "spec: {matchConditions: [{name: c, expression: variables.a == 1}]}",
			Refused: "Invalid spec.matchConditions[0].expression",
		},
		{
			Name: "not by a reserved word", New: variables(a, b, "{name: in, expression: '1'}"),
			Refused: "Invalid spec.variables[2].name",
		},
	})
}

func TestMutatingPolicy(t *testing.T) {
	mutation := func(patchType, field, expression string) string {
		return "spec: {mutations: [{patchType: " + patchType + ", " + field + ": {expression: '" + expression + "'}}]}"
	}
	patch := mutation("JSONPatch", "jsonPatch", `[JSONPatch{op: "remove", path: "/a"}]`)
	ruletest.Play(t, mutatingPolicies(), "spec: {reinvocationPolicy: Never, "+matching("CREATE")+"}", []ruletest.Scenario{
		{Name: "may patch", New: patch, Row: `["x",1,"<unset>","<unknown>"]`},
		{Name: "may apply", New: mutation("ApplyConfiguration", "applyConfiguration", "Object{}")},
		{
			Name: "returns a patch", New: mutation("JSONPatch", "jsonPatch", "Object{}"),
			Refused: "Invalid spec.mutations[0].jsonPatch.expression",
		},
		{
			Name: "has the patch of its type", New: mutation("ApplyConfiguration", "jsonPatch", "[]"),
			Refused: "Invalid spec.mutations[0].jsonPatch, Required spec.mutations[0].applyConfiguration",
		},
		{
			Name: "leaves deletions alone", Old: patch, New: "spec: {" + matching("DELETE") + "}",
			Refused: "NotSupported spec.matchConstraints.resourceRules.operations",
		},
	})
}

func TestBindings(t *testing.T) {
	const spec = "policyName: p, paramRef: {name: a, parameterNotFoundAction: Deny}, matchResources: {}"
	shared := []ruletest.Scenario{
		{Name: "has defaults", Want: "spec: {matchResources: {objectSelector: {}}}", Row: `["x","p","*/a","<unknown>"]`},
		{Name: "names a policy", New: "spec: {policyName: null}", Refused: "Required spec.policyName"},
		{Name: "finds its parameters", New: "spec: {paramRef: {name: null}}", Refused: "Required spec.paramRef"},
		{
			Name: "in one way", New: "spec: {paramRef: {selector: {}}}",
			Refused: "Forbidden spec.paramRef.name, Forbidden spec.paramRef.selector",
		},
	}
	ruletest.Play(t, mutatingBindings(), "spec: {"+spec+"}", shared)
	ruletest.Play(t, validatingBindings(), "spec: {validationActions: [Deny, Audit], "+spec+"}", append(shared, ruletest.Scenario{
		Name: "denies or warns", New: "spec: {validationActions: [Deny, Warn]}", Refused: "Invalid spec.validationActions",
	}))
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, Kinds(), 15, "JSONPatch", "ApplyConfiguration", "/", "*/*")
}
