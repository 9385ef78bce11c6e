package coordination

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestLease(t *testing.T) {
	ruletest.Play(t, Kinds()[0], "spec: {holderIdentity: a}", []ruletest.Scenario{
		{Name: "shows its holder", Row: `["x","a","<unknown>"]`},
		{Name: "may have no spec", New: "spec: null"},
		{
			Name: "takes no part in coordinated elections",
			New:  "spec: {strategy: OldestEmulationVersion, preferredHolder: b}",
			Want: "spec: {strategy: null, preferredHolder: null}",
		},
		{
			Name: "lasts a second at least", New: "spec: {leaseDurationSeconds: 0}",
			Refused: "Invalid spec.leaseDurationSeconds",
		},
		{Name: "counts transitions from zero", New: "spec: {leaseTransitions: -1}", Refused: "Invalid spec.leaseTransitions"},
	})
}
