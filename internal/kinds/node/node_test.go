package node

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func TestRuntimeClass(t *testing.T) {
	ruletest.Play(t, Kinds()[0], "handler: runc", []ruletest.Scenario{
		{Name: "shows its handler", Row: `["x","runc","<unknown>"]`},
		{Name: "needs a handler", New: "handler: null", Refused: "Invalid handler"},
		{Name: "keeps its handler", Old: "handler: runc", New: "handler: kata", Refused: "Invalid handler"},
		{Name: "has no negative overhead", New: "overhead: {podFixed: {cpu: -1}}", Refused: "Invalid overhead.limits[cpu]"},
		{Name: "selects by labels", New: "scheduling: {nodeSelector: {a b: c}}", Refused: "Invalid scheduling.nodeSelector"},
		{Name: "warns of old labels", New: "scheduling: {nodeSelector: {beta.kubernetes.io/os: linux, zone: a}}", Warnings: 1},
		{
			Name: "has valid tolerations", New: "scheduling: {tolerations: [{}]}",
			Refused: "Invalid scheduling.tolerations.tolerations[0].operator",
		},
		{
			Name: "tolerates a taint once",
			New: `scheduling: {tolerations: [
				{key: a, effect: NoExecute}, {key: a, effect: NoExecute, tolerationSeconds: 1}]}`,
			Refused: "Duplicate scheduling.tolerations[1]",
		},
	})
}
