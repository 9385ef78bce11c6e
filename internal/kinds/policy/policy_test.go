package policy_test

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/policy"
	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func budgets() ruletest.Subject {
	return ruletest.Of(policy.Kinds(), "poddisruptionbudgets", "spec: {minAvailable: 1}")
}

func TestRulesSurviveRandomObjects(t *testing.T) { ruletest.Shake(t, policy.Kinds(), 200, "In") }

func TestBudgetIsOneCountOrShare(t *testing.T) {
	budgets().Creates(t, []ruletest.Case{
		{Change: "spec: {minAvailable: 100%}"},
		{Change: "spec: {minAvailable: 101%}", Causes: "Invalid spec.minAvailable"},
		{Change: "spec: {minAvailable: '1'}", Causes: "Invalid spec.minAvailable"},
		{Change: "spec: {maxUnavailable: -1}", Causes: "Invalid spec, Invalid spec.maxUnavailable"},
		{Change: "spec: {unhealthyPodEvictionPolicy: Never}", Causes: "NotSupported spec.unhealthyPodEvictionPolicy"},
	})
}

func TestStatusIsShownAndCannotBeNegative(t *testing.T) {
	s := budgets()
	old := s.Stored(t, "", "{disruptionsAllowed: 2}")
	if got, want := s.Row(t, old), `["x","1","N/A",2,"<unknown>"]`; got != want {
		t.Errorf("the row is %s, want %s", got, want)
	}
	s.Updates(t, "status", old, []ruletest.Case{{Change: "status: {disruptionsAllowed: -1}",
		Causes: "Invalid status.disruptionsAllowed"}})
}
