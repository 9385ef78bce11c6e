package storagemigration

import (
	"testing"

	"github.com/keelson-io/keelson/internal/kinds/kindtest"
)

func TestMigration(t *testing.T) {
	m := kindtest.Create(t, Kinds(), "StorageVersionMigration", "spec.resource: {group: apps, resource: deployments}")
	m.Shows("deployments.apps")
	m.Creates([]kindtest.Case{
		{"may be for the core group", "spec.resource.group: ''", ""},
		{"needs a resource", "spec.resource.resource: ''", "Required spec.resource.resource"},
	})
	m.Updates("", []kindtest.Case{{"keeps its resource", "spec.resource.resource: daemonsets", "Invalid spec"}})
	m.Updates("status", []kindtest.Case{{"records a revision", "status.resourceVersion: x", "Invalid status.resourceVersion"}})
}

func TestAMigrationEndsOnce(t *testing.T) {
	state := func(name string) string {
		return "{type: " + name + ", status: 'True', reason: R, lastTransitionTime: '2020-01-01T00:00:00Z'}"
	}
	m := kindtest.Create(t, Kinds(), "StorageVersionMigration", "spec.resource.resource: pods")
	m = m.Update("status", "status: {resourceVersion: '7', conditions: ["+state("Succeeded")+"]}, metadata.labels: {a: b}")
	m.Has("metadata.labels: null").Updates("status", []kindtest.Case{
		{"keeps its revision", "status.resourceVersion: '8'", "Invalid status.resourceVersion"},
		{"does not run again", "status.conditions: [" + state("Running") + "]", "Invalid status.conditions"},
		{
			"has one state", "status.conditions: [" + state("Succeeded") + ", " + state("Failed") + "]",
			"Invalid status.conditions",
		},
	})
}

func TestRulesSurviveAnything(t *testing.T) { kindtest.SurviveAnything(t, Kinds(), "True", "Failed") }
