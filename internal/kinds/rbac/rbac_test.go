package rbac_test

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/rbac"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func play(t *testing.T, plural, seed string, scenarios []ruletest.Scenario) {
	t.Helper()
	ruletest.Play(t, ruletest.Of(rbac.Kinds(), plural, seed).Kind, seed, scenarios)
}

func TestARuleGrantsEitherResourcesOrPaths(t *testing.T) {
	const paths = "rules: [{verbs: [get], nonResourceURLs: [/x]}]"
	play(t, "roles", "", []ruletest.Scenario{
		{Name: "resources", New: `rules: [{verbs: [get], apiGroups: [""], resources: [pods]}]`},
		{
			Name: "nothing", New: "rules: [{}]",
			Refused: "Required rules[0].verbs, Required rules[0].apiGroups, Required rules[0].resources",
		},
		{Name: "paths in a namespace", New: paths, Refused: "Invalid rules[0].nonResourceURLs"},
	})
	play(t, "clusterroles", "", []ruletest.Scenario{
		{Name: "paths", New: paths},
		{
			Name: "both", New: "rules: [{verbs: [get], nonResourceURLs: [/x], resourceNames: [a]}]",
			Refused: "Invalid rules[0].nonResourceURLs",
		},
	})
}

func TestAnAggregatedRoleNeedsValidSelectors(t *testing.T) {
	const selectors = "aggregationRule.clusterRoleSelectors"
	play(t, "clusterroles", "", []ruletest.Scenario{
		{Name: "none", New: "aggregationRule: {}", Refused: "Required " + selectors},
		{
			Name: "bad label", New: "aggregationRule: {clusterRoleSelectors: [{matchLabels: {a b: c}}]}",
			Refused: "Invalid " + selectors + "[0].matchLabels, Invalid " + selectors + "[0]",
		},
	})
}

func TestABindingNamesOneRoleForGoodAndValidSubjects(t *testing.T) {
	const (
		seed    = "roleRef: {kind: ClusterRole, name: view}"
		account = "subjects: [{kind: ServiceAccount, name: s}]"
	)
	play(t, "rolebindings", seed, []ruletest.Scenario{
		{
			Name: "defaults", New: "subjects: [{kind: Group, name: g}]",
			Want: "roleRef: {apiGroup: rbac.authorization.k8s.io}, " +
				"subjects: [{apiGroup: rbac.authorization.k8s.io, kind: Group, name: g}]",
		},
		{
			Name: "row", Row: `["x","ClusterRole/view","<unknown>","u, v","","x/s"]`,
			New: "subjects: [{kind: User, name: u}, {kind: ServiceAccount, namespace: x, name: s}, {kind: User, name: v}]",
		},
		{Name: "other subjects", Old: account, New: "subjects: null"},
		{Name: "other role", Old: account, New: "roleRef: {name: edit}", Refused: "Invalid roleRef"},
		{
			Name: "bad role", New: "roleRef: {apiGroup: x, kind: K, name: a/b}",
			Refused: "NotSupported roleRef.apiGroup, NotSupported roleRef.kind, Invalid roleRef.name",
		},
		{
			Name: "bad subjects", New: "subjects: [{}, {kind: User, name: u, apiGroup: x}]",
			Refused: "Required subjects[0].name, NotSupported subjects[0].kind, NotSupported subjects[1].apiGroup",
		},
		{
			Name: "bad account", New: "subjects: [{kind: ServiceAccount, name: S, apiGroup: x}]",
			Refused: "NotSupported subjects[0].apiGroup, Invalid subjects[0].name",
		},
	})
	play(t, "clusterrolebindings", seed, []ruletest.Scenario{
		{Name: "a namespace's role", New: "roleRef: {kind: Role}", Refused: "NotSupported roleRef.kind"},
		{Name: "account with no namespace", New: account, Refused: "Required subjects[0].namespace"},
	})
}

func TestNoRulePanicsOnRandomObjects(t *testing.T) {
	ruletest.Shake(t, rbac.Kinds(), 50, "User", "Group", "ServiceAccount", "Role", "In")
}
