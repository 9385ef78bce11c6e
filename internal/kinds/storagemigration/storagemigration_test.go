package storagemigration

import (
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/ruletest"
)

func states(names ...string) string {
	for i, name := range names {
		names[i] = "{type: " + name + ", status: 'True', reason: R, lastTransitionTime: '2020-01-01T00:00:00Z'}"
	}
	return "status: {conditions: [" + strings.Join(names, ", ") + "]}"
}

func TestMigration(t *testing.T) {
	ruletest.Play(t, Kinds()[0], "spec: {resource: {group: apps, resource: deployments}}", []ruletest.Scenario{
		{Name: "shows its resource", Row: `["x","deployments.apps"]`},
		{Name: "may be for the core group", New: "spec: {resource: {group: null}}"},
		{Name: "needs a resource", New: "spec: {resource: {resource: null}}", Refused: "Required spec.resource.resource"},
		{Name: "keeps its resource", Old: states(), New: "spec: {resource: {resource: daemonsets}}", Refused: "Invalid spec"},
		{
			Name: "records a revision", Old: states(), Part: "status", New: "status: {resourceVersion: x}",
			Refused: "Invalid status.resourceVersion",
		},
		{
			Name: "keeps its revision", Old: "status: {resourceVersion: '7'}", Part: "status",
			New:     "status: {resourceVersion: '8'}",
			Refused: "Invalid status.resourceVersion",
		},
		{Name: "ends", Old: states("Running"), Part: "status", New: states("Succeeded")},
		{
			Name: "does not run again", Old: states("Succeeded"), Part: "status", New: states("Running"),
			Refused: "Invalid status.conditions",
		},
		{
			Name: "has one state", Old: states(), Part: "status", New: states("Succeeded", "Failed"),
			Refused: "Invalid status.conditions",
		},
		{
			Name: "gets no labels through its status", Old: states(), Part: "status", New: "metadata: {labels: {a: b}}",
			Want: "metadata: {labels: null}",
		},
	})
}
