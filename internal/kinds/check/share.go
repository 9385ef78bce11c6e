package check

import (
	"strconv"
	"strings"

	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/apimachinery/pkg/util/validation"
)

// CountOrPercent requires a number of Pods that is not negative, or a percentage.
func (a At) CountOrPercent(amount intstr.IntOrString) {
	if amount.Type == intstr.Int {
		NotNegative(a, amount.IntVal)
		return
	}
	a.Is(amount.StrVal, validation.IsValidPercent)
}

// CountOrShare is CountOrPercent for a part of a whole, which cannot be above 100%.
func (a At) CountOrShare(amount intstr.IntOrString) {
	a.CountOrPercent(amount)
	if amount.Type == intstr.String && strings.HasSuffix(amount.StrVal, "%") && Figure(amount) > 100 {
		a.Invalid(amount, "must not be greater than 100%")
	}
}

// Figure returns the figure in a count or percentage, and 0 if there is none.
func Figure(amount intstr.IntOrString) int {
	if amount.Type == intstr.Int {
		return int(amount.IntVal)
	}
	figure, _ := strconv.Atoi(strings.TrimSuffix(amount.StrVal, "%"))
	return figure
}
