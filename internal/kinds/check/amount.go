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
	if amount.Type == intstr.String && strings.HasSuffix(amount.StrVal, "%") && Amount(amount) > 100 {
		a.Invalid(amount, "must not be greater than 100%")
	}
}

// Amount returns the figure in a count or percentage, and 0 if there is none.
func Amount(amount intstr.IntOrString) int {
	if amount.Type == intstr.Int {
		return int(amount.IntVal)
	}
	figure, _ := strconv.Atoi(strings.TrimSuffix(amount.StrVal, "%"))
	return figure
}

// Passes runs validate and reports whether it found nothing wrong.
func (a At) Passes(validate func()) bool {
	before := len(*a.errs)
	validate()
	return len(*a.errs) == before
}

// NotNegativeIfSet requires zero or more of a field below a, if it has a value.
func NotNegativeIfSet[T ~int32 | ~int64](a At, name string, value *T) {
	if value != nil && *value < 0 {
		NotNegative(a.Field(name), *value)
	}
}
