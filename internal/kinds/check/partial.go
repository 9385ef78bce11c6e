package check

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

// NeedsEnum requires a value, and that it is one of the allowed ones.
func NeedsEnum[T ~string](at At, value T, allowed ...T) {
	if at.Present(value != "") {
		Enum(at, value, allowed...)
	}
}
