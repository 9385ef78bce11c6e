package worker

import (
	"bytes"
	"math"
	"reflect"
	"testing"

	"github.com/dop251/goja"
	"github.com/go-json-experiment/json/jsontext"
	kjson "sigs.k8s.io/json"
)

// wholeFloats makes 1.0 and 1 alike, as they are to JavaScript.
func wholeFloats(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for name, member := range v {
			v[name] = wholeFloats(member)
		}
	case []any:
		for i, item := range v {
			v[i] = wholeFloats(item)
		}
	case float64:
		if v == math.Trunc(v) && math.Abs(v) < 1<<63 {
			return int64(v)
		}
	}
	return value
}

func FuzzJSONComesBackFromJavaScriptAsItWas(f *testing.F) {
	f.Add([]byte(`{"a":[1,-0,1.0,1e21,1e-7,0.1,-9223372036854775808,123456789012345678901234567890],"2":{},"1":[[]]}`))
	f.Add([]byte(`{"__proto__":null,"toJSON":"\ud83d\ude00\u0000<","length":{"[":"{"}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		var want, got any
		if !jsontext.Value(data).IsValid() || kjson.UnmarshalCaseSensitivePreserveInts(data, &want) != nil {
			return
		}
		vm := goja.New()
		_ = vm.Set("given", (&decoder{vm: vm}).value(bytes.TrimSpace(data)))
		value, err := vm.RunString(`(function copy(v) {
			if (Array.isArray(v)) return v.map(copy)
			if (v === null || typeof v !== "object") return v
			const members = Object.entries(v).map(([name, member]) => [name, v[name] = copy(member)])
			return members.length % 2 ? v : Object.fromEntries(members)
		})(given)`)
		if err != nil {
			t.Fatal(err)
		}
		back, err := encode(value, 0)
		if err == nil {
			err = kjson.UnmarshalCaseSensitivePreserveInts(back, &got)
		}
		if err != nil || !reflect.DeepEqual(wholeFloats(got), wholeFloats(want)) {
			t.Errorf("got %s, %v", back, err)
		}
	})
}
