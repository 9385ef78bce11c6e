package plainjson

import (
	"bytes"
	"encoding/json"
	"math"
	"math/rand"
	"net/netip"
	"reflect"
	"regexp"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/randfill"
)

type Inlined struct {
	Text string `json:"text,omitempty"`
}

// sample has a field of each form.
type sample struct {
	Inlined  `json:",inline"`
	Untagged bool
	Hidden   string                `json:"-"`
	Small    int8                  `json:"small,omitempty"`
	Count    *uint32               `json:"count"`
	Ratio    float64               `json:"ratio,omitempty"`
	Bytes    []byte                `json:"bytes"`
	Items    []sample              `json:"items,omitempty"`
	Zero     Inlined               `json:"zero,omitzero"`
	Any      any                   `json:"any,omitempty"`
	Tree     map[string]any        `json:"tree"`
	Labels   map[string]string     `json:"labels,omitzero"`
	Amounts  corev1.ResourceList   `json:"amounts,omitempty"`
	Time     metav1.Time           `json:"time,omitzero"`
	Micro    *metav1.MicroTime     `json:"micro,omitempty"`
	Port     intstr.IntOrString    `json:"port"`
	Fields   *metav1.FieldsV1      `json:"fields,omitempty"`
	Raw      *runtime.RawExtension `json:"raw,omitempty"`
}

// appendsAlike and decodesAlike report whether there was anything to compare.
func appendsAlike(t *testing.T, value any) (want []byte, compared bool) {
	t.Helper()
	var buffer bytes.Buffer
	encoder := json.NewEncoder(&buffer)
	encoder.SetEscapeHTML(false)
	err := encoder.Encode(value)
	want = bytes.TrimSpace(buffer.Bytes())
	got, ok := Append(nil, value)
	if ok && (err != nil || !bytes.Equal(got, want)) {
		t.Fatalf("%T: %v\n got %s\nwant %s", value, err, got, want)
	}
	return want, ok
}

func decodesAlike(t *testing.T, data []byte, like any) bool {
	t.Helper()
	got, want := reflect.New(reflect.TypeOf(like)).Interface(), reflect.New(reflect.TypeOf(like)).Interface()
	if !Decode(data, got) {
		return false
	}
	if flaws, err := kjson.UnmarshalStrict(data, want); err != nil || len(flaws) > 0 || !reflect.DeepEqual(got, want) {
		t.Fatalf("%s: %v %v\n got %#v\nwant %#v", data, flaws, err, got, want)
	}
	return true
}

func oneOf[T any](values ...T) func(*T, randfill.Continue) {
	return func(v *T, c randfill.Continue) { *v = values[c.Intn(len(values))] }
}

func TestRandomValuesAndTheirDamagedTextsGoAsThroughTheLibraries(t *testing.T) {
	const seeds = 200
	appended, decoded := 0, 0
	for seed := range int64(seeds) {
		moment := time.Unix(1700000000, 123456789)
		filler := randfill.NewWithSeed(seed).NilChance(0.4).NumElements(0, 3).MaxDepth(7).Funcs(
			oneOf("", "a", "b", "http", `q"\`, "<&>", "é😀", "\n\b\f\x01\x7f/"),
			oneOf(0, math.Copysign(0, -1), 1, 1.5, 1e21, 1e-7, -123456789.125),
			oneOf[any](nil, "x", int64(-7), 2.5, true, []any{}, []any{nil, int64(1)}, map[string]any{"b": 1, "a": []string{"c"}}),
			oneOf(resource.Quantity{}, resource.MustParse("0.5"), resource.MustParse("1Gi")),
			oneOf(metav1.Time{}, metav1.NewTime(moment)), oneOf(metav1.MicroTime{}, metav1.NewMicroTime(moment)),
			oneOf(intstr.FromInt32(-1), intstr.FromString("http"), intstr.FromString("<5%")),
			oneOf(metav1.FieldsV1{}, *metav1.NewFieldsV1(`{"k:{\"a\":\"\u003cé\"}":{}}`)),
			oneOf[*runtime.RawExtension](nil),
		)
		value := []any{&sample{}, &corev1.Pod{}}[seed%2]
		filler.Fill(value)
		like := reflect.ValueOf(value).Elem().Interface()
		data, ok := appendsAlike(t, value)
		if ok {
			appended++
		}
		if decodesAlike(t, data, like) {
			decoded++
		}
		random := rand.New(rand.NewSource(seed))
		for range 10 {
			const marks = "{}[]\",:\\ 0-.eEnu\x00\xff"
			damaged := bytes.Clone(data)
			damaged[random.Intn(len(data))] = marks[random.Intn(len(marks))]
			decodesAlike(t, damaged, like)
			decodesAlike(t, damaged, map[string]any{})
		}
	}
	if appended < seeds || decoded < seeds {
		t.Errorf("of %d values only %d were encoded and %d decoded", seeds, appended, decoded)
	}
}

type (
	endless  []endless
	shouting string
)

func (*shouting) MarshalJSON() ([]byte, error) { return []byte(`"!"`), nil }

func TestRareValuesAreDeclinedOrGoAsThroughTheLibraries(t *testing.T) {
	circle := map[string]any{}
	circle["a"], circle["b"] = circle, circle
	for _, value := range []any{
		"\xff", "\u2028", math.NaN(), float32(0.1), json.Number("1"), [1]int{}, map[int]string{1: "a"}, netip.IPv6Loopback(), circle,
		endless{{}}, map[string]shouting{"a": "b"}, &[]shouting{"b"}, time.Unix(1, 0), json.RawMessage(` [ 1 ]`), json.RawMessage(`{`),
		json.RawMessage("\"\u2029\""), json.RawMessage(nil), &intstr.IntOrString{Type: 7}, (*sample)(nil),
		struct {
			N int `json:"n,string"`
		}{1},
		struct{ *Inlined }{&Inlined{"a"}},
		struct {
			Inlined
			Other string `json:"text"`
		}{Inlined{"a"}, "b"},
		struct {
			T *metav1.Time `json:"t,omitzero"`
		}{&metav1.Time{}},
	} {
		data, _ := appendsAlike(t, value)
		decodesAlike(t, data, value)
	}
}

func FuzzTextsGoAsThroughTheLibraries(f *testing.F) {
	for _, seed := range []string{
		`{"text":"a\u00e9\ud83d\ude00\/","Untagged":true,"small":-128,"count":1,"ratio":-0,"bytes":"YQ==","items":[null,{}],"zero":null}`,
		` { "any" : [1e3, -0, 1.0, 9223372036854775808, {"a":null}], "tree":{}, "labels":{"a":"b"}, "amounts":{"cpu":null,"a":1} } `,
		`{"time":"2020-01-02T03:04:05+01:00","micro":"2020-01-02T03:04:05.000006Z","port":null,"fields":{"a":1, "a":"\ud800"},"raw":[ ]}`,
		`{"small":128}`, `{"small":1.0}`, `{"count":-0}`, `{"bytes":[1]}`, `{"bytes":""}`, `{"bytes":"YQ\n=="}`, `{"Hidden":""}`, `{"-":""}`,
		`{"text":"a","text":"a"}`, `{"tree":{"a":1,"\u0061":1}}`, `{"amounts":{"a":1,"a":1}}`, `{"labels":{"a":null}}`, `{"any":1e999}`,
		`{"text":"\ud800"}`, `{"raw":"\u+123"}`, `{"raw":01}`, `{"raw":[1,]}`, `{"any":{,}}`, `{} x`, "{}\x00", `null`, `nul`, ``,
	} {
		f.Add([]byte(seed))
	}
	extreme := regexp.MustCompile(`[eE][-+]?[0-9]{4}`)
	f.Fuzz(func(t *testing.T, data []byte) {
		if extreme.Match(data) {
			return // As a quantity it would take minutes to parse.
		}
		decodesAlike(t, data, sample{})
		decodesAlike(t, data, map[string]any{})
		var tree any
		if Decode(data, &tree) {
			appendsAlike(t, tree)
		}
		appendsAlike(t, string(data))
		appendsAlike(t, json.RawMessage(data))
	})
}
