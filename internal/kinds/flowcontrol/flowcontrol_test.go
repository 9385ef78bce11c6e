package flowcontrol

import (
	"testing"

	"k8s.io/apiserver/pkg/apis/flowcontrol/bootstrap"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

func TestFlowSchema(t *testing.T) {
	const rule, at = "spec.rules.0.", "spec.rules[0]."
	schema := kindtest.Create(t, Kinds(), "FlowSchema", `spec: {priorityLevelConfiguration: {name: low}, rules: [{
		subjects: [{kind: ServiceAccount, serviceAccount: {namespace: a, name: '*'}}],
		resourceRules: [{verbs: [get], apiGroups: [''], resources: ['*'], namespaces: [a]}],
		nonResourceRules: [{verbs: ['*'], nonResourceURLs: [/, /a/*]}]}]}`)
	schema.Shows("low|1000|<none>|?")
	schema.Update("status", "status.conditions: [{type: Dangling, status: 'True'}]").Shows("low|1000|<none>|True")
	schema.Creates([]kindtest.Case{
		{"leaves the first place to exempt", "spec.matchingPrecedence: 1", "Invalid spec.matchingPrecedence"},
		{"cannot redefine catch-all", "metadata.name: catch-all", "Invalid spec"},
		{
			"has the subject of its kind", rule + "subjects.0.kind: User",
			"Forbidden " + at + "subjects[0].serviceAccount, Required " + at + "subjects[0].user",
		},
		{"knows its verbs", rule + "resourceRules.0.verbs: [post]", "NotSupported " + at + "resourceRules[0].verbs"},
		{"has wildcards alone", rule + "resourceRules.0.resources: [pods, '*']", "Invalid " + at + "resourceRules[0].resources"},
		{"needs namespaces", rule + "resourceRules.0.namespaces: []", "Required " + at + "resourceRules[0].namespaces"},
		{"or the cluster", rule + "resourceRules.0.namespaces: [], " + rule + "resourceRules.0.clusterScope: true", ""},
		{
			"has whole wildcard segments", rule + "nonResourceRules.0.nonResourceURLs: [/a*]",
			"Invalid " + at + "nonResourceRules[0].nonResourceURLs[0]",
		},
	})
	schema.Updates("status", []kindtest.Case{
		{"has each condition once", "status.conditions: [{type: A}, {type: A}]", "Duplicate status.conditions[1].type"},
	})
}

func TestPriorityLevel(t *testing.T) {
	const queuing = "spec.limited.limitResponse.queuing"
	level := kindtest.Create(t, Kinds(), "PriorityLevelConfiguration", "spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}")
	level.Shows("Limited|30|64|8|50")
	level.With("metadata.name: exempt, spec: {type: Exempt, exempt: {lendablePercent: 5}}").Shows("Exempt|<none>|<none>|<none>|<none>")
	level.Creates([]kindtest.Case{
		{"is exempt only by that name", "spec: {type: Exempt}", "Invalid spec.type"},
		{"cannot redefine exempt", "metadata.name: exempt", "Invalid spec, Invalid spec.type"},
		{"lends at most all", "spec.limited.lendablePercent: 101", "Invalid spec.limited.lendablePercent"},
		{"has no queues to reject", "spec.limited.limitResponse.type: Reject", "Forbidden " + queuing},
		{"deals from its queues", queuing + ".queues: 4", "Invalid " + queuing + ".handSize"},
		{"may use 60 bits of a hash", queuing + ": {queues: 1024, handSize: 6}", ""},
		{"may use no more", queuing + ": {queues: 1024, handSize: 7}", "Invalid " + queuing + ".handSize"},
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

func TestRulesSurviveAnything(t *testing.T) {
	kindtest.SurviveAnything(t, Kinds(), "Limited", "Exempt", "Queue", "User", "Group", "ServiceAccount", "exempt")
}
