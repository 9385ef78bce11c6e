package ownership

import (
	"bytes"
	"fmt"
	"reflect"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// maxWidth is the most members of one map, list or managedFields entry that the library is given. Its time
// grows with the square of that number, so all those in one value share its square.
const maxWidth = 50_000

// checkWidth refuses objects and configurations that would keep the library busy for minutes.
func checkWidth(values ...any) error {
	for _, value := range values {
		if squaredWidths(reflect.ValueOf(value)) > maxWidth*maxWidth {
			return apierrors.NewRequestEntityTooLargeError(fmt.Sprintf(
				"server-side apply handles maps and lists of up to %d members; use an update or a merge patch", maxWidth))
		}
	}
	return nil
}

func squaredWidths(v reflect.Value) (sum int64) {
	var width int
	switch v.Kind() {
	case reflect.Pointer, reflect.Interface:
		if v.Type() != reflect.TypeFor[*metav1.FieldsV1]() || v.IsNil() {
			return squaredWidths(v.Elem())
		}
		width = bytes.Count(v.Interface().(*metav1.FieldsV1).GetRawBytes(), []byte("{"))
	case reflect.Struct:
		for i := range v.NumField() {
			if field := v.Field(i); field.CanInterface() {
				sum += squaredWidths(field)
			}
		}
	case reflect.Map:
		if members, ok := v.Interface().(map[string]any); ok {
			return squaredWidthsOfJSON(members)
		}
		width = v.Len()
		for members := v.MapRange(); members.Next(); {
			sum += squaredWidths(members.Value())
		}
	case reflect.Slice:
		if v.Type().Elem().Kind() != reflect.Uint8 {
			width = v.Len()
		}
		for i := range width {
			sum += squaredWidths(v.Index(i))
		}
	}
	return sum + int64(width)*int64(width)
}

// squaredWidthsOfJSON saves the copies that reflection makes of a map's members.
func squaredWidthsOfJSON(value any) (sum int64) {
	var width int64
	switch value := value.(type) {
	case map[string]any:
		width = int64(len(value))
		for _, member := range value {
			sum += squaredWidthsOfJSON(member)
		}
	case []any:
		width = int64(len(value))
		for _, item := range value {
			sum += squaredWidthsOfJSON(item)
		}
	}
	return sum + width*width
}
