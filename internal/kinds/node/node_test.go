package node

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

func TestRuntimeClass(t *testing.T) {
	class := kindtest.Create(t, Kinds(), "RuntimeClass", "handler: runc")
	class.Shows("runc")
	class.With("scheduling.nodeSelector: {beta.kubernetes.io/os: linux, zone: a}").Warns("use kubernetes.io/os")
	class.Creates([]kindtest.Case{
		{"needs a handler", "handler: ''", "Invalid handler"},
		{"has no negative overhead", "overhead.podFixed: {cpu: -1}", "Invalid overhead.limits[cpu]"},
		{"selects by labels", "scheduling.nodeSelector: {a b: c}", "Invalid scheduling.nodeSelector"},
		{"has valid tolerations", "scheduling.tolerations: [{}]", "Invalid scheduling.tolerations.tolerations[0].operator"},
		{
			"tolerates a taint once", "scheduling.tolerations: " + kindtest.Repeat("{key: a, effect: NoExecute, tolerationSeconds: #}", 2),
			"Duplicate scheduling.tolerations[1]",
		},
	})
	class.Updates("", []kindtest.Case{{"keeps its handler", "handler: kata", "Invalid handler"}})
}

func TestRulesSurviveAnything(t *testing.T) { kindtest.SurviveAnything(t, Kinds()) }
