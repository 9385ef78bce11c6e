package policy

import (
	"encoding/json"
	"errors"
	"fmt"
	"reflect"

	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/common/types/traits"
	"google.golang.org/protobuf/types/known/structpb"
	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	celmutation "k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
	"github.com/keelson-io/keelson/internal/guard/admit/match"
)

// mutation is one entry of a mutating policy.
type mutation struct {
	scope   *expression.Scope
	program plugin.MutatingEvaluator
	// result returns the JSON of the subject's object as the program's value changes it.
	result func(s *match.Subject, value ref.Val) ([]byte, error)
}

func (m mutation) apply(s *match.Subject, params param) error {
	attributes, err := s.Attributes()
	if err != nil {
		return err
	}
	namespace, err := namespaceOf(s.Request)
	if err != nil {
		return err
	}
	evaluated, _, err := m.program.ForInput(
		m.scope.Context(s.Context), attributes, s.Review(), s.Bindings(params.value), namespace, celconfig.RuntimeCELCostBudget)
	if err != nil {
		return err
	}
	if evaluated.Error != nil {
		return evaluated.Error
	}
	data, err := m.result(s, evaluated.EvalResult)
	if err != nil {
		return err
	}
	obj, flaws, err := s.Host.Decode(s.Body, data)
	if len(flaws) > 0 {
		err = runtime.NewStrictDecodingError(flaws)
	}
	if err != nil {
		return apierrors.NewInternalError(err)
	}
	_, err = s.Replace(obj)
	return err
}

// merged takes the value as an apply configuration.
func merged(s *match.Subject, value ref.Val) ([]byte, error) {
	if _, ok := value.(*dynamic.ObjectVal); !ok {
		return nil, fmt.Errorf("an apply configuration must be an Object, not %s", value.Type().TypeName())
	}
	// The merge knows only the values that JSON decodes to.
	configuration := &unstructured.Unstructured{}
	fields, err := native(value)
	if err != nil {
		return nil, err
	}
	data, err := json.Marshal(fields)
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, &configuration.Object)
	}
	if err != nil {
		return nil, err
	}
	configuration.SetGroupVersionKind(s.Body.GroupVersionKind())
	mergeTypes, err := s.Host.MergeTypes()
	if err != nil {
		return nil, err
	}
	result, err := patch.ApplyStructuredMergeDiff(mergeTypes, s.Object, configuration)
	if err != nil {
		return nil, fmt.Errorf("error applying patch: %w", err)
	}
	return json.Marshal(result)
}

// patched takes the value as a JSON patch, which the server's own code applies, within its limits. One with a
// test that fails changes nothing.
func patched(s *match.Subject, value ref.Val) ([]byte, error) {
	operations, err := encodeOperations(value)
	if err != nil {
		return nil, err
	}
	before, _, err := s.JSON()
	if err != nil {
		return nil, err
	}
	after, err := s.Host.Patch(before, operations)
	switch {
	case errors.Is(err, jsonpatch.ErrTestFailed):
		return before, nil
	case err != nil:
		return nil, fmt.Errorf("JSON Patch: %w", err)
	}
	return after, nil
}

func encodeOperations(value ref.Val) ([]byte, error) {
	type operation struct {
		Op    string `json:"op"`
		Path  string `json:"path"`
		From  string `json:"from,omitempty"`
		Value any    `json:"value,omitempty"`
	}
	list, ok := value.(traits.Lister)
	if !ok {
		return nil, fmt.Errorf("a JSON patch must be a list, not %s", value.Type().TypeName())
	}
	size, _ := list.Size().(types.Int)
	operations := make([]operation, size)
	for i := range size {
		given, ok := list.Get(i).(*celmutation.JSONPatchVal)
		if !ok {
			return nil, fmt.Errorf("item %d of the JSON patch is no JSONPatch", i)
		}
		operations[i] = operation{Op: given.Op, Path: given.Path, From: given.From}
		if given.Val == nil {
			continue
		}
		var err error
		if operations[i].Value, err = native(given.Val); err != nil {
			return nil, err
		}
	}
	return json.Marshal(operations)
}

// native returns a value in a form that encodes as JSON, whether it is a literal or a part of some object.
func native(value ref.Val) (_ any, err error) {
	switch value := value.(type) {
	case *dynamic.ObjectVal:
		// This refuses, say, an Object.status{} where an Object.spec{} belongs.
		if err := value.CheckTypeNamesMatchFieldPathNames(); err != nil {
			return nil, fmt.Errorf("type mismatch: %w", err)
		}
		return value.ConvertToNative(reflect.TypeFor[map[string]any]())
	case traits.Mapper:
		members := map[string]any{}
		for keys := value.Iterator(); err == nil && keys.HasNext() == types.True; {
			key := keys.Next()
			members[fmt.Sprint(key.Value())], err = native(value.Get(key))
		}
		return members, err
	case traits.Lister:
		size, _ := value.Size().(types.Int)
		items := make([]any, size)
		for i := types.Int(0); err == nil && i < size; i++ {
			items[i], err = native(value.Get(i))
		}
		return items, err
	case types.Int:
		return int64(value), nil
	}
	return value.ConvertToNative(reflect.TypeFor[*structpb.Value]())
}
