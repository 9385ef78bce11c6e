package kind_test

import (
	"reflect"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/kind"
)

type inner struct{ Words []string }

type sample struct {
	metav1.ObjectMeta
	inner
	Pointers map[string]*inner
	Lists    [][]int
	Pair     [2]*int
	Bytes    []byte
	Ref      *corev1.ObjectReference
	When     time.Time
	Next     *sample
}

// scribble changes every string and number that can be reached from a value.
func scribble(v reflect.Value) {
	switch v.Kind() {
	case reflect.Pointer:
		scribble(v.Elem())
	case reflect.Struct:
		for f, value := range v.Fields() {
			if f.IsExported() || f.Anonymous {
				scribble(value)
			}
		}
	case reflect.Slice, reflect.Array, reflect.Map:
		for _, item := range v.Seq2() {
			scribble(item)
		}
		if v.Kind() == reflect.Map {
			v.Clear()
		}
	default:
		if v.CanSet() {
			v.SetZero()
		}
	}
}

func TestACopyIsEqualAndSharesNothing(t *testing.T) {
	for seed := range int64(50) {
		var original, twin sample
		for _, s := range []*sample{&original, &twin} {
			random := randfill.NewWithSeed(seed).NumElements(0, 3).MaxDepth(6)
			random.Fill(s)
			random.Fill(&s.inner)
		}
		copied := kind.Copy(&original)
		if !reflect.DeepEqual(copied, &twin) {
			t.Fatalf("seed %d: the copy differs", seed)
		}
		if scribble(reflect.ValueOf(copied)); !reflect.DeepEqual(&original, &twin) {
			t.Fatalf("seed %d: a change of the copy has reached the original", seed)
		}
	}
}

func TestACopyReachesIntoInterfacesAndQuantities(t *testing.T) {
	type priced struct {
		Price resource.Quantity
		Extra any
	}
	const huge = "123456789012345678901234567890"
	original := priced{resource.MustParse(huge), map[string]any{"a": []any{"b"}}}
	copied := kind.Copy(&original)
	copied.Price.Add(resource.MustParse("1"))
	copied.Extra.(map[string]any)["a"].([]any)[0] = "c"
	if original.Price.Cmp(resource.MustParse(huge)) != 0 || !reflect.DeepEqual(original.Extra, map[string]any{"a": []any{"b"}}) {
		t.Errorf("the original has become %v", original)
	}
	if kind.Copy[priced](nil) != nil {
		t.Error("the copy of nil is something")
	}
}
