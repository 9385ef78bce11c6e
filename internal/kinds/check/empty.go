package check

// NilIfEmpty makes an empty list absent. It is for the lists that are written even then, which
// kube-apiserver shows as null however they were given.
func NilIfEmpty[T any](list *[]T) {
	if len(*list) == 0 {
		*list = nil
	}
}
