package admissionregistration

import (
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/cel/environment"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// use is what an expression is for. It decides what the expression may refer to, and must return.
type use int

const (
	asCondition use = iota
	asMessage
	asAnnotation
	asApplyConfiguration
	asJSONPatch
	asVariable
)

var (
	baseEnvironment = sync.OnceValue(func() *environment.EnvSet {
		return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	})
	// plainCompiler serves all expressions that have no variables of their own to refer to.
	plainCompiler = sync.OnceValue(func() plugin.Compiler { return plugin.NewCompiler(baseEnvironment()) })
)

// scope is what the expressions of one object can refer to.
type scope struct {
	params bool
	// withVariables is nil until a variable is declared.
	withVariables *plugin.CompositedCompiler
}

// check requires an expression that compiles.
func (s *scope) check(at check.At, text string, use use) {
	if !at.Present(strings.TrimSpace(text) != "") {
		return
	}
	compiler := plainCompiler()
	if s.withVariables != nil {
		compiler = s.withVariables
	}
	e := expression{text: text, use: use}
	report(at, text, compiler.CompileCELExpression(e, s.declarations(use), environment.NewExpressions))
}

// declare checks the expression of a variable, and lets later expressions refer to it.
func (s *scope) declare(at check.At, name, text string) {
	if !at.Present(strings.TrimSpace(text) != "") {
		return
	}
	if s.withVariables == nil {
		compiler, err := plugin.NewCompositedCompiler(baseEnvironment())
		if err != nil {
			at.Invalid(text, err.Error())
			return
		}
		s.withVariables = compiler
	}
	e := expression{name: name, text: text, use: asVariable}
	report(at, text, s.withVariables.CompileAndStoreVariable(e, s.declarations(asVariable), environment.NewExpressions))
}

func (s *scope) declarations(use use) plugin.OptionalVariableDeclarations {
	return plugin.OptionalVariableDeclarations{
		HasParams:     s.params,
		HasAuthorizer: use != asMessage,
		HasPatchTypes: use == asApplyConfiguration || use == asJSONPatch,
	}
}

func report(at check.At, text string, result plugin.CompilationResult) {
	if result.Error != nil {
		at.Invalid(text, result.Error.Detail)
	}
}

// expression is the form in which the compiler takes its input.
type expression struct {
	name, text string
	use        use
}

func (e expression) GetName() string       { return e.name }
func (e expression) GetExpression() string { return e.text }

func (e expression) ReturnTypes() []*cel.Type {
	switch e.use {
	case asCondition:
		return []*cel.Type{cel.BoolType}
	case asMessage:
		return []*cel.Type{cel.StringType}
	case asAnnotation:
		return []*cel.Type{cel.StringType, cel.NullType}
	case asApplyConfiguration:
		return []*cel.Type{cel.ObjectType("Object")}
	case asJSONPatch:
		return []*cel.Type{cel.ListType(cel.ObjectType("JSONPatch"))}
	default:
		return []*cel.Type{cel.AnyType, cel.DynType}
	}
}
