package codec

import (
	"bytes"
	"fmt"
	"sync"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	jsonv1 "github.com/go-json-experiment/json/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/api/plainjson"
	"github.com/keelson-io/keelson/internal/untyped"
)

// AppendJSON encodes a value as encoding/json does, but for two things: it leaves <, > and & as they
// are, and it refuses a time or embedded data that no client could read back.
func AppendJSON(dst []byte, value any) ([]byte, error) {
	if custom, ok := value.(*untyped.Object); ok {
		return appendCustom(dst, custom)
	}
	if out, ok := plainjson.Append(dst, value); ok {
		return out, nil
	}
	buffer := bytes.NewBuffer(dst)
	err := json.MarshalWrite(buffer, value, encodeOptions())
	return buffer.Bytes(), err
}

var encodeOptions = sync.OnceValue(func() json.Options {
	return json.JoinOptions(jsonv1.DefaultOptionsV1(), jsontext.EscapeForHTML(false), json.WithMarshalers(json.JoinMarshalers(
		json.MarshalToFunc(func(e *jsontext.Encoder, t *metav1.Time) error { return encodeTime(e, t.Time, time.RFC3339) }),
		json.MarshalToFunc(func(e *jsontext.Encoder, t *metav1.MicroTime) error {
			return encodeTime(e, t.Time, metav1.RFC3339Micro)
		}),
		json.MarshalToFunc(encodeRaw),
	)))
})

func encodeTime(e *jsontext.Encoder, t time.Time, layout string) error {
	if t.IsZero() {
		return e.WriteToken(jsontext.Null)
	}
	if t = t.UTC(); t.Year() < 0 || t.Year() > 9999 {
		return fmt.Errorf("the time %s is outside the years 0 to 9999", t)
	}
	return e.WriteValue(append(t.AppendFormat(append(e.AvailableBuffer(), '"'), layout), '"'))
}

func encodeRaw(e *jsontext.Encoder, raw *runtime.RawExtension) error {
	data, err := raw.MarshalJSON()
	if err == nil {
		err = kjson.UnmarshalCaseSensitivePreserveInts(data, new(any))
	}
	if err != nil {
		return err
	}
	return e.WriteValue(data)
}
