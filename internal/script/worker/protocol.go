// Package worker is the process in which scripts run. goja can interrupt neither a regular expression nor a
// built-in function, and counts no memory, so the only bound that always holds is that of a process. A worker is the
// server's own program, started under another name. It takes one call at a time, and imports nothing of the server.
package worker

import (
	"slices"
	"time"
)

const (
	// Name is the argument 0 under which a program that links this package is a worker.
	Name = "keelson-script-worker"
	// Greeting is the line by which a worker says that it is ready. Calls and answers then alternate, in gob. Both
	// ends are one program, so the format has no version.
	Greeting = "\n" + Name + " is ready\n"
)

// The functions that a script may define.
const (
	Mutate   = "mutate"
	Validate = "validate"
	Convert  = "convert"
)

// Call asks for one run of a script, in a JavaScript runtime that nothing has used before.
type Call struct {
	Source string
	// Function is the one to call. With none, only the script's top level runs.
	Function string
	// Request is a JSON object with the members of the function's argument, besides object and oldObject.
	Request []byte
	// Object and Old are JSON, or empty for null.
	Object, Old []byte
	// Timeout is when the server ends the worker. A worker whose server has died ends itself soon after.
	Timeout time.Duration
}

// Answer is the outcome of a Call.
type Answer struct {
	// Failure, if set, says how the script went wrong. Nothing else then counts.
	Failure string
	// Defined lists the functions that the script has. If the call's is not among them, it was not called.
	Defined []string
	// Object is the JSON of the object that mutate or convert has left, or empty if that is the call's.
	Object   []byte
	Denials  []Denial
	Warnings []string
}

// Defines reports whether the script has a function.
func (a *Answer) Defines(function string) bool { return slices.Contains(a.Defined, function) }

// Denial is one reason to refuse a write. Field may be empty.
type Denial struct{ Field, Message string }

func (d Denial) String() string {
	if d.Field == "" {
		return d.Message
	}
	return d.Field + ": " + d.Message
}
