package kind

import "reflect"

// Copy returns a deep copy, so that a type needs no generated code:
//
//	func (g *Greeting) DeepCopyObject() runtime.Object { return kind.Copy(g) }
//
// It uses the DeepCopyInto methods of the types within. Elsewhere, what unexported fields point to is shared.
func Copy[T any](value *T) *T {
	if value == nil {
		return nil
	}
	copied := *value
	// The value's own DeepCopyInto is passed over, since it may be what called.
	detachParts(reflect.ValueOf(&copied).Elem())
	return &copied
}

// detach turns a shallow copy into a deep one.
func detach(v reflect.Value) {
	if v.Kind() == reflect.Struct && v.CanInterface() {
		// A method that comes from an embedded type takes that type, and would copy only its fields.
		if own := v.Addr().MethodByName("DeepCopyInto"); own.IsValid() && own.Type().NumIn() == 1 && own.Type().In(0) == v.Addr().Type() {
			copied := reflect.New(v.Type())
			own.Call([]reflect.Value{copied})
			v.Set(copied.Elem())
			return
		}
	}
	detachParts(v)
}

func detachParts(v reflect.Value) {
	switch v.Kind() {
	case reflect.Struct:
		for i := range v.NumField() {
			if f := v.Field(i); f.CanSet() || f.Kind() == reflect.Struct {
				detach(f)
			}
		}
	case reflect.Pointer:
		if !v.IsNil() {
			v.Set(detached(v.Elem()).Addr())
		}
	case reflect.Interface:
		if !v.IsNil() {
			v.Set(detached(v.Elem()))
		}
	case reflect.Map:
		if !v.IsNil() {
			copied := reflect.MakeMapWithSize(v.Type(), v.Len())
			for key, value := range v.Seq2() {
				copied.SetMapIndex(key, detached(value))
			}
			v.Set(copied)
		}
	case reflect.Slice:
		if v.IsNil() {
			return
		}
		v.Set(reflect.AppendSlice(reflect.MakeSlice(v.Type(), 0, v.Len()), v))
		fallthrough
	case reflect.Array:
		if v.Type().Elem().Kind() == reflect.Uint8 {
			return
		}
		for i := range v.Len() {
			detach(v.Index(i))
		}
	default:
	}
}

func detached(v reflect.Value) reflect.Value {
	copied := reflect.New(v.Type()).Elem()
	copied.Set(v)
	detach(copied)
	return copied
}
