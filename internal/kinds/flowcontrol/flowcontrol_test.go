package flowcontrol

import (
	"testing"

	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestFlowSchema(t *testing.T) {
	const seed = "spec: {priorityLevelConfiguration: {name: low}}"
	rule := func(fields string) string {
		return "spec: {rules: [{subjects: [{kind: ServiceAccount, serviceAccount: {namespace: a, name: '*'}}], " + fields + "}]}"
	}
	resources := func(fields string) string {
		return rule("resourceRules: [{apiGroups: [''], resources: ['*'], " + fields + "}]")
	}
	ruletest.Play(t, flowSchemas(), seed, []ruletest.Scenario{
		{Name: "has a middling precedence", Row: `["x","low",1000,"<none>","<unknown>","?"]`},
		{
			Name: "leaves the first place to exempt", New: "spec: {matchingPrecedence: 1}",
			Refused: "Invalid spec.matchingPrecedence",
		},
		{Name: "cannot redefine catch-all", New: "metadata: {name: catch-all}", Refused: "Invalid spec"},
		{
			Name: "has the subject of its kind", New: "spec: {rules: [{subjects: [{kind: User, group: {}}]}]}",
			Refused: "Forbidden spec.rules[0].subjects[0].group, Required spec.rules[0], Required spec.rules[0].subjects[0].user",
		},
		{Name: "may be for the cluster alone", New: resources("verbs: [get], clusterScope: true")},
		{
			Name: "otherwise needs namespaces", New: resources("verbs: [get]"),
			Refused: "Required spec.rules[0].resourceRules[0].namespaces",
		},
		{
			Name: "knows its verbs", New: resources("verbs: [post], namespaces: [a]"),
			Refused: "NotSupported spec.rules[0].resourceRules[0].verbs",
		},
		{
			Name: "has wildcards alone", New: resources("verbs: [get, '*'], namespaces: [a]"),
			Refused: "Invalid spec.rules[0].resourceRules[0].verbs",
		},
		{
			Name:    "has whole wildcard segments",
			New:     rule("nonResourceRules: [{verbs: [get], nonResourceURLs: [/, /a/*, /a*]}]"),
			Refused: "Invalid spec.rules[0].nonResourceRules[0].nonResourceURLs[2]",
		},
		{
			Name: "shows a missing level", Old: seed, Part: "status",
			New: "status: {conditions: [{type: Dangling, status: 'True'}]}",
			Row: `["x","low",1000,"<none>","<unknown>","True"]`,
		},
		{
			Name: "has each condition once", Old: seed, Part: "status",
			New:     "status: {conditions: [{type: A}, {type: A}]}",
			Refused: "Duplicate status.conditions[1].type",
		},
	})
}

func TestPriorityLevel(t *testing.T) {
	response := func(fields string) string { return "spec: {limited: {limitResponse: {" + fields + "}}}" }
	seed := "spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}"
	ruletest.Play(t, priorityLevels(), seed, []ruletest.Scenario{
		{Name: "has default queues", Row: `["x","Limited",30,64,8,50,"<unknown>"]`},
		{Name: "is exempt only by that name", New: "spec: {type: Exempt, limited: null}", Refused: "Invalid spec.type"},
		{Name: "cannot redefine exempt", New: "metadata: {name: exempt}", Refused: "Invalid spec, Invalid spec.type"},
		{
			Name: "may set the shares of exempt",
			New:  "metadata: {name: exempt}, spec: {type: Exempt, limited: null, exempt: {lendablePercent: 5}}",
			Row:  `["exempt","Exempt","<none>","<none>","<none>","<none>","<unknown>"]`,
		},
		{
			Name: "lends at most all", New: "spec: {limited: {lendablePercent: 101}}",
			Refused: "Invalid spec.limited.lendablePercent",
		},
		{
			Name: "has no queues if it rejects", New: response("type: Reject"),
			Refused: "Forbidden spec.limited.limitResponse.queuing",
		},
		{
			Name: "deals from its queues", New: response("queuing: {queues: 4}"),
			Refused: "Invalid spec.limited.limitResponse.queuing.handSize",
		},
		{Name: "may use 60 bits of a hash", New: response("queuing: {queues: 1024, handSize: 6}")},
		{
			Name: "may use no more", New: response("queuing: {queues: 1024, handSize: 7}"),
			Refused: "Invalid spec.limited.limitResponse.queuing.handSize",
		},
	})
}

func TestTheMandatoryObjectsAreValid(t *testing.T) {
	for _, schema := range bootstrap.MandatoryFlowSchemas {
		if errs := flowSchemas().Validate(schema, nil); len(errs) > 0 {
			t.Errorf("schema %s: %v", schema.Name, errs)
		}
	}
	for _, level := range bootstrap.MandatoryPriorityLevelConfigurations {
		if errs := priorityLevels().Validate(level, nil); len(errs) > 0 {
			t.Errorf("level %s: %v", level.Name, errs)
		}
	}
}

func TestRulesSurviveRandomObjects(t *testing.T) {
	ruletest.Shake(t, Kinds(), 100, "Limited", "Exempt", "Queue", "User", "Group", "ServiceAccount", "exempt")
}
