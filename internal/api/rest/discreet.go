package rest

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/codec"
)

// The libraries that parse and merge quote their input, and clients write errors to their logs. So what a library says
// about a Secret or a token is never passed on. It is said anew, from positions, field names and types.

var errUnquotable = errors.New("the cause is left out, as it may quote a confidential value; " +
	"check the syntax, and that each value has its field's type")

// Confidential reports whether the request's objects hold a token or the values of a Secret.
func (r *Request) Confidential() bool {
	return r.Endpoint != nil && (r.Endpoint.Resource == "secrets" || r.Endpoint.Body.Kind == "TokenReview")
}

// discreet returns what may be told of a library's error about the request's objects.
func (r *Request) discreet(err error) error {
	if err == nil || !r.Confidential() {
		return err
	}
	if at, ok := errors.AsType[base64.CorruptInputError](err); ok {
		return fmt.Errorf("illegal base64 data at input byte %d", int64(at))
	}
	if misfit, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		sort, _, _ := strings.Cut(misfit.Value, " ") // A number may follow.
		return &json.UnmarshalTypeError{Value: sort, Type: misfit.Type, Struct: misfit.Struct, Field: misfit.Field}
	}
	for cause := err; cause != nil; cause = errors.Unwrap(cause) {
		if isSyntax, offset := kjson.SyntaxErrorOffset(cause); isSyntax {
			return fmt.Errorf("the JSON is malformed at byte %d", offset)
		}
		var line int
		if _, unread := fmt.Sscanf(cause.Error(), "yaml: line %d:", &line); unread == nil {
			return fmt.Errorf("the YAML is malformed at line %d", line)
		}
	}
	return errUnquotable
}

// unfit says why a confidential configuration cannot be applied, in place of the library that merges.
func (r *Request) unfit(config codec.Input) error {
	obj := r.Endpoint.Body.New()
	flaws, err := config.Decode(obj)
	switch {
	case err != nil:
		return r.discreet(err)
	case len(flaws) > 0:
		return runtime.NewStrictDecodingError(flaws)
	case obj.GetManagedFields() != nil:
		return errors.New("metadata.managedFields must be nil")
	case obj.GetObjectKind().GroupVersionKind() != r.Endpoint.Body.GroupVersionKind():
		return fmt.Errorf("it must have the apiVersion %q and the kind %q", r.Endpoint.Body.APIVersion(), r.Endpoint.Body.Kind)
	}
	return errUnquotable
}
