// Package flowcontrol defines the kinds of flowcontrol.apiserver.k8s.io. It keeps their objects
// well-formed; package flow limits requests by them.
package flowcontrol

import (
	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// none is the table cell for a setting that does not apply.
const none = "<none>"

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	return []*kind.Kind{flowSchemas(), priorityLevels()}
}

// checkConditions requires that each condition has a type of its own.
func checkConditions[C any](status check.At, conditions []C, typeOf func(C) string) {
	seen := check.Unique[string]{}
	check.Each(status.Field("conditions"), conditions, func(at check.At, c C) {
		seen.Check(at.Field("type"), typeOf(c))
		at.Field("type").Present(typeOf(c) != "")
	})
}

// checkMember requires the member of a union that its type selects, and forbids any other. It reports
// whether the member is both selected and there.
func checkMember(at check.At, selected, present bool) bool {
	if selected {
		return at.Present(present)
	}
	if present {
		at.Forbidden("belongs to another type or kind than the one that is set")
	}
	return false
}
