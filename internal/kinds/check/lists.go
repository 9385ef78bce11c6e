package check

// Each runs validate on every item of the list that is at a.
func Each[T any](a At, items []T, validate func(at At, item T)) {
	for i, item := range items {
		validate(a.Index(i), item)
	}
}

// Count returns how many of the alternatives of a union are chosen.
func Count(chosen ...bool) int {
	n := 0
	for _, c := range chosen {
		if c {
			n++
		}
	}
	return n
}
