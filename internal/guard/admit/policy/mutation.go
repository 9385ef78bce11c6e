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
	"k8s.io/apiserver/pkg/admission"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	"k8s.io/apiserver/pkg/admission/plugin/policy/mutating/patch"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	celmutation "k8s.io/apiserver/pkg/cel/mutation"
	"k8s.io/apiserver/pkg/cel/mutation/dynamic"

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
	// A value that is copied from the object into a patch has to be plain JSON, not a view of a Go struct.
	plain := *attributes
	plain.VersionedObject = admission.NewLazyObject(plain.VersionedObject.Object())
	plain.VersionedOldObject = admission.NewLazyObject(plain.VersionedOldObject.Object())
	evaluated, _, err := m.program.ForInput(
		m.scope.Context(s.Context), &plain, s.Review(), s.Bindings(params.value), namespace, celconfig.RuntimeCELCostBudget)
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
	if err := checkTypeNames(value); err != nil {
		return nil, err
	}
	fields, ok := value.Value().(map[string]any)
	if !ok {
		return nil, fmt.Errorf("an apply configuration must be an Object, not %s", value.Type().TypeName())
	}
	configuration := &unstructured.Unstructured{Object: fields}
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
		err := checkTypeNames(given.Val)
		if err == nil {
			operations[i].Value, err = given.Val.ConvertToNative(reflect.TypeFor[*structpb.Value]())
		}
		if err != nil {
			return nil, err
		}
	}
	return json.Marshal(operations)
}

// checkTypeNames refuses, say, an Object.status{} where an Object.spec{} belongs.
func checkTypeNames(value ref.Val) error {
	if object, ok := value.(*dynamic.ObjectVal); ok {
		if err := object.CheckTypeNamesMatchFieldPathNames(); err != nil {
			return fmt.Errorf("type mismatch: %w", err)
		}
	}
	return nil
}
