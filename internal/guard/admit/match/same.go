package match

import (
	"reflect"

	"k8s.io/apimachinery/pkg/api/equality"

	"github.com/keelson-io/keelson/kind"
)

// Same reports whether two objects of a kind are equal. It may take two that mean the same for different.
func Same(k *kind.Kind, a, b kind.Object) bool {
	// The library panics at an unexported field, and a program's own type may have some, as in a time.Time.
	if k.JSONOnly && k.Definition == nil {
		return reflect.DeepEqual(a, b)
	}
	return equality.Semantic.DeepEqual(a, b)
}
