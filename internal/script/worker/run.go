package worker

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/dop251/goja"
	"github.com/dop251/goja/parser"
)

const (
	// MaxCallDepth is how deep a script's functions may call each other.
	MaxCallDepth = 1000
	// A run's denials, and its warnings, are dropped past maxRemarks, and each text is cut to maxTextBytes.
	maxRemarks   = 100
	maxTextBytes = 1024
)

// run is one call in its own runtime.
type run struct {
	vm     *goja.Runtime
	call   *Call
	answer Answer
}

func (p *programs) answer(call *Call) (answer *Answer) {
	defer func() {
		if cause := recover(); cause != nil {
			answer = &Answer{Failure: cut(fmt.Sprint("the JavaScript engine gave up: ", cause))}
		}
	}()
	program, err := p.compile(call.Source)
	if err != nil {
		return &Answer{Failure: cut(err.Error())}
	}
	r := &run{vm: goja.New(), call: call}
	if err := r.execute(program); err != nil {
		return &Answer{Failure: cut(r.explain(err))}
	}
	return &r.answer
}

func (r *run) execute(program *goja.Program) error {
	r.vm.SetMaxCallStackSize(MaxCallDepth)
	r.vm.SetParserOptions(parser.WithDisableSourceMaps) // For eval.
	if err := errors.Join(r.vm.Set("deny", r.deny), r.vm.Set("warn", r.warn)); err != nil {
		return err
	}
	if _, err := r.vm.RunProgram(program); err != nil {
		return err
	}
	var wanted goja.Callable
	for _, name := range [...]string{Mutate, Validate, Convert} {
		if function, defined := goja.AssertFunction(r.vm.Get(name)); defined {
			if r.answer.Defined = append(r.answer.Defined, name); name == r.call.Function {
				wanted = function
			}
		}
	}
	if wanted == nil {
		return nil
	}
	request := r.request()
	returned, err := wanted(goja.Undefined(), request)
	if err != nil {
		return err
	}
	// What follows can run the script's getters.
	if thrown := r.vm.Try(func() { err = r.conclude(request, returned) }); thrown != nil {
		return thrown
	}
	return err
}

// request makes the function's argument.
func (r *run) request() *goja.Object {
	d := &decoder{vm: r.vm}
	request := &record{decoder: d, unread: r.call.Request}
	request.Set("object", d.value(r.call.Object))
	request.Set("oldObject", d.value(r.call.Old))
	return r.vm.NewDynamicObject(request)
}

// conclude takes the object that the function has left. Any doubt is a failure: "return false", or a promise that
// is yet to deny, must not pass for consent.
func (r *run) conclude(request *goja.Object, returned goja.Value) error {
	name := r.call.Function
	object, isObject := returned.(*goja.Object)
	switch {
	case isObject && isPromise(object):
		return fmt.Errorf("%s returned a promise; it must not be async", name)
	case name == Validate && !goja.IsUndefined(returned):
		return errors.New("validate returned a value; it must return none, and call deny(field, message) to refuse a write")
	case name == Validate || len(r.answer.Denials) > 0:
		return nil
	case goja.IsUndefined(returned):
		returned = request.Get("object")
	}
	if len(r.call.Object) == 0 {
		if returned != nil && !goja.IsNull(returned) {
			return fmt.Errorf("%s left an object, but this operation has none", name)
		}
		return nil
	}
	if object, isObject = returned.(*goja.Object); !isObject || object.ClassName() != "Object" {
		return fmt.Errorf("%s must change the object in place and return nothing, or return the new object", name)
	}
	data, err := encode(object, len(r.call.Object))
	if err == nil && !bytes.Equal(data, r.call.Object) {
		r.answer.Object = data
	}
	return err
}

// deny is deny(message) and deny(field, message).
func (r *run) deny(call goja.FunctionCall) goja.Value {
	denial := Denial{Message: "is not allowed"}
	switch given := call.Arguments; {
	case len(given) > 1:
		denial = Denial{Field: cut(given[0].String()), Message: cut(given[1].String())}
	case len(given) == 1:
		denial.Message = cut(given[0].String())
	}
	if len(r.answer.Denials) < maxRemarks {
		r.answer.Denials = append(r.answer.Denials, denial)
	}
	return goja.Undefined()
}

func (r *run) warn(call goja.FunctionCall) goja.Value {
	if text := cut(call.Argument(0).String()); len(r.answer.Warnings) < maxRemarks {
		r.answer.Warnings = append(r.answer.Warnings, text)
	}
	return goja.Undefined()
}

// explain words an error, with the line of the script at which it arose.
func (r *run) explain(err error) string {
	var text string
	var stack []goja.StackFrame
	if overflow, ok := errors.AsType[*goja.StackOverflowError](err); ok {
		text, stack = fmt.Sprintf("its calls nest more than %d deep", MaxCallDepth), overflow.Stack()
	} else if thrown, ok := errors.AsType[*goja.Exception](err); ok {
		text, stack = "it threw a value that has no text", thrown.Stack()
		_ = r.vm.Try(func() { text = thrown.Value().String() })
	} else {
		return err.Error()
	}
	if i := slices.IndexFunc(stack, func(f goja.StackFrame) bool { return f.SrcName() == fileName }); i >= 0 {
		return fmt.Sprintf("line %d: %s", stack[i].Position().Line, text)
	}
	return text
}

// cut makes a script's text fit for one line of a terminal, a log or a header.
func cut(text string) string {
	return strings.Map(func(r rune) rune {
		if r < ' ' || r >= 0x7f && r < 0xa0 {
			return ' '
		}
		return r
	}, strings.ToValidUTF8(text[:min(len(text), maxTextBytes)], ""))
}
