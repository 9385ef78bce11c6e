package coordination

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

func TestLease(t *testing.T) {
	lease := kindtest.Create(t, Kinds(), "Lease", "spec: {holderIdentity: a, strategy: OldestEmulationVersion, preferredHolder: b}")
	lease.Has("spec: {holderIdentity: a}").Shows("a")
	lease.Creates([]kindtest.Case{
		{"may have no spec", "spec: null", ""},
		{"lasts a second at least", "spec.leaseDurationSeconds: 0", "Invalid spec.leaseDurationSeconds"},
		{"counts transitions from zero", "spec.leaseTransitions: -1", "Invalid spec.leaseTransitions"},
	})
}

func TestRulesSurviveAnything(t *testing.T) { kindtest.SurviveAnything(t, Kinds()) }
