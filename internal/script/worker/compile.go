package worker

import (
	"errors"
	"fmt"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
)

const (
	// fileName marks the script's own frames in a stack.
	fileName = "script"
	// keptSourceBytes bounds the sources whose programs a worker keeps.
	keptSourceBytes = 1 << 20
)

// programs keeps compiled scripts. A program is immutable, and so carries nothing from one runtime to the next.
type programs struct {
	bySource map[string]*goja.Program
	bytes    int
}

func (p *programs) compile(source string) (*goja.Program, error) {
	if program := p.bySource[source]; program != nil {
		return program, nil
	}
	// With source maps, a comment could make the parser read a file.
	tree, err := goja.Parse(fileName, source, parser.WithDisableSourceMaps)
	if err != nil {
		return nil, syntaxError(err)
	}
	program, err := goja.CompileAST(tree, true)
	if err != nil {
		return nil, syntaxError(err)
	}
	if p.bySource == nil || p.bytes+len(source) > keptSourceBytes {
		*p = programs{bySource: map[string]*goja.Program{}}
	}
	p.bySource[source], p.bytes = program, p.bytes+len(source)
	return program, nil
}

func syntaxError(err error) error {
	found, ok := errors.AsType[*goja.CompilerSyntaxError](err)
	if !ok || found.File == nil {
		return err
	}
	at := found.File.Position(found.Offset)
	return fmt.Errorf("line %d, column %d: SyntaxError: %s", at.Line, at.Column, found.Message)
}
