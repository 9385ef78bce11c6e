package match

import (
	"sync"

	"github.com/google/cel-go/common/types"
	v1 "k8s.io/api/admissionregistration/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilerrors "k8s.io/apimachinery/pkg/util/errors"
	plugin "k8s.io/apiserver/pkg/admission/plugin/cel"
	celconfig "k8s.io/apiserver/pkg/apis/cel"

	"github.com/keelson-io/keelson/internal/guard/admit/expression"
)

// Conditions are matchConditions, compiled on first use. The zero value always holds.
type Conditions struct {
	compiled func() plugin.ConditionEvaluator
}

// NewConditions returns conditions, which may refer to params if hasParams is set.
func NewConditions(conditions []v1.MatchCondition, hasParams bool) Conditions {
	if len(conditions) == 0 {
		return Conditions{}
	}
	return Conditions{sync.OnceValue(func() plugin.ConditionEvaluator {
		scope := expression.Scope{Params: hasParams, Stored: true}
		compiled := make([]plugin.CompilationResult, len(conditions))
		for i, condition := range conditions {
			compiled[i] = scope.Compile(condition.Expression, expression.Condition)
		}
		return plugin.NewCondition(compiled)
	})}
}

// Hold reports whether all conditions are true. One that is false outweighs the errors of the others.
func (c Conditions) Hold(s *Subject, params runtime.Object) (bool, error) {
	if c.compiled == nil {
		return true, nil
	}
	attributes, err := s.Attributes()
	if err != nil {
		return false, err
	}
	results, _, err := c.compiled().ForInput(
		s.Context, attributes, s.Review(), s.Bindings(params), nil, celconfig.RuntimeCELCostBudgetMatchConditions)
	if err != nil {
		return false, err
	}
	var errs []error
	for _, result := range results {
		if result.EvalResult == types.False {
			return false, nil
		}
		if result.Error != nil {
			errs = append(errs, result.Error)
		}
	}
	return len(errs) == 0, utilerrors.NewAggregate(errs)
}
