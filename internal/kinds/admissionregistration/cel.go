package admissionregistration

import (
	"strings"

	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/kinds/check"
)

// scope checks the expressions of one object.
type scope struct{ expression.Scope }

func newScope(hasParams bool) *scope { return &scope{expression.Scope{Params: hasParams}} }

// check requires an expression that compiles.
func (s *scope) check(at check.At, text string, use expression.Use) {
	if at.Present(strings.TrimSpace(text) != "") {
		report(at, text, s.Compile(text, use))
	}
}

// declare checks the expression of a variable, and lets later expressions refer to it.
func (s *scope) declare(at check.At, name, text string) {
	if at.Present(strings.TrimSpace(text) != "") {
		report(at, text, s.Declare(name, text))
	}
}

func report(at check.At, text string, result plugin.CompilationResult) {
	if result.Error != nil {
		at.Invalid(text, result.Error.Detail)
	}
}
