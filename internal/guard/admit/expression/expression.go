// Package expression compiles the CEL of webhooks and admission policies. It is the one place that says what
// an expression may refer to, so what validation accepts is what admission can run.
package expression

import (
	"context"
	"sync"

	"github.com/google/cel-go/cel"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	apicel "k8s.io/apiserver/pkg/cel"
	"k8s.io/apiserver/pkg/cel/environment"
)

// Use is what an expression is for. It decides what the expression may refer to, and must return.
type Use int

// The uses.
const (
	Condition Use = iota
	Message
	Annotation
	ApplyConfiguration
	JSONPatch
	variable
)

var (
	// Environment is CEL with the libraries of Kubernetes, and no variable.
	Environment = sync.OnceValue(func() *environment.EnvSet {
		return environment.MustBaseEnvSet(environment.DefaultCompatibilityVersion())
	})
	// plainCompiler serves all expressions that have no variables of their own to refer to.
	plainCompiler = sync.OnceValue(func() plugin.Compiler { return plugin.NewCompiler(Environment()) })
)

// Scope is what the expressions of one object can refer to.
type Scope struct {
	Params bool
	// Stored is set for expressions that have been accepted already, perhaps by a newer release.
	Stored bool

	// withVariables is nil until a variable is declared.
	withVariables *plugin.CompositedCompiler
}

// Compile returns a program, or an error that the result also gives whenever it is evaluated.
func (s *Scope) Compile(text string, use Use) plugin.CompilationResult {
	compiler := plainCompiler()
	if s.withVariables != nil {
		compiler = s.withVariables
	}
	return compiler.CompileCELExpression(source{text: text, use: use}, s.declarations(use), s.mode())
}

// Declare compiles a variable, and lets later expressions refer to it.
func (s *Scope) Declare(name, text string) plugin.CompilationResult {
	if s.withVariables == nil {
		compiler, err := plugin.NewCompositedCompiler(Environment())
		if err != nil {
			return plugin.CompilationResult{Error: &apicel.Error{Type: apicel.ErrorTypeInternal, Detail: err.Error()}}
		}
		s.withVariables = compiler
	}
	return s.withVariables.CompileAndStoreVariable(source{name: name, text: text, use: variable}, s.declarations(variable), s.mode())
}

// Context returns the context for one evaluation, which carries the variables.
func (s *Scope) Context(ctx context.Context) context.Context {
	if s.withVariables == nil {
		return ctx
	}
	return s.withVariables.CreateContext(ctx)
}

func (s *Scope) mode() environment.Type {
	if s.Stored {
		return environment.StoredExpressions
	}
	return environment.NewExpressions
}

func (s *Scope) declarations(use Use) plugin.OptionalVariableDeclarations {
	return plugin.OptionalVariableDeclarations{
		HasParams:     s.Params,
		HasAuthorizer: use != Message,
		HasPatchTypes: use == ApplyConfiguration || use == JSONPatch,
	}
}

// source is the form in which the compiler takes its input.
type source struct {
	name, text string
	use        Use
}

func (s source) GetName() string       { return s.name }
func (s source) GetExpression() string { return s.text }

func (s source) ReturnTypes() []*cel.Type {
	switch s.use {
	case Condition:
		return []*cel.Type{cel.BoolType}
	case Message:
		return []*cel.Type{cel.StringType}
	case Annotation:
		return []*cel.Type{cel.StringType, cel.NullType}
	case ApplyConfiguration:
		return []*cel.Type{cel.ObjectType("Object")}
	case JSONPatch:
		return []*cel.Type{cel.ListType(cel.ObjectType("JSONPatch"))}
	default:
		return []*cel.Type{cel.AnyType, cel.DynType}
	}
}
