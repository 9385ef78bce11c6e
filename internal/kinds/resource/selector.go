package resource

import (
	"fmt"

	v1 "k8s.io/api/resource/v1"
	"k8s.io/apiserver/pkg/cel/environment"
	"k8s.io/dynamic-resource-allocation/cel"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func checkSelectors(at check.At, selectors []v1.DeviceSelector) {
	checkList(at.Field("selectors"), selectors, v1.DeviceSelectorsMaxSize, func(at check.At, selector v1.DeviceSelector) {
		if at.Field("cel").Present(selector.CEL != nil) {
			checkExpression(at.Field("cel", "expression"), selector.CEL.Expression)
		}
	})
}

// checkExpression uses the scheduler's own compiler, which the library builds on first use.
func checkExpression(at check.At, text string) {
	if at.MaxBytes(len(text), v1.CELSelectorExpressionMaxLength); len(text) > v1.CELSelectorExpressionMaxLength {
		return
	}
	compiler := cel.GetCompiler(cel.Features{EnableConsumableCapacity: true})
	result := compiler.CompileCELExpression(text, cel.Options{EnvType: new(environment.NewExpressions)})
	if result.Error != nil {
		at.Invalid(text, result.Error.Detail)
	} else if result.MaxCost > v1.CELSelectorExpressionMaxCost {
		at.Forbidden(fmt.Sprintf("may cost %d steps, and the limit is %d; nest fewer loops",
			result.MaxCost, v1.CELSelectorExpressionMaxCost))
	}
}
