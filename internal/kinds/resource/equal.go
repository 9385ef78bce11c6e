package resource

import (
	"bytes"
	"maps"
	"reflect"
	"sync"

	"k8s.io/apimachinery/pkg/api/equality"
	"k8s.io/apimachinery/pkg/api/validation"
	"k8s.io/apimachinery/pkg/conversion"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/json"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

// sameness compares opaque parameters by their meaning. Their bytes do not last: storing drops the
// spaces, and a patch may put the keys in another order.
var sameness = sync.OnceValue(func() conversion.Equalities {
	equalities := conversion.EqualitiesOrDie(func(a, b runtime.RawExtension) bool {
		var x, y any
		return bytes.Equal(a.Raw, b.Raw) ||
			json.Unmarshal(a.Raw, &x) == nil && json.Unmarshal(b.Raw, &y) == nil && reflect.DeepEqual(x, y)
	})
	maps.Copy(equalities.Equalities, equality.Semantic.Equalities)
	return equalities
})

// checkUnchanged is check.At.Immutable for values with opaque parameters in them. It reports whether that holds.
func checkUnchanged(at check.At, value, old any) bool {
	same := sameness().DeepEqual(value, old)
	if !same {
		at.Invalid(field.OmitValueType{}, validation.FieldImmutableErrorMsg)
	}
	return same
}
