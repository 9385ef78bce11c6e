package codec

import (
	"encoding/json"
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/kinds"
)

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	for name, c := range map[string]struct {
		text     string
		encoding Encoding
		warnings int
	}{
		"JSON with a byte order mark":  {"\ufeff{\"a\":1}", JSON, 0},
		"JSON in UTF-16":               {"\xff\xfe{\x00\"\x00a\x00\"\x00:\x001\x00}\x00", JSON, 0},
		"YAML in big-endian UTF-16":    {"\xfe\xff\x00a\x00:\x00 \x001", YAML, 0},
		"YAML with a mark and CRLF":    {"\ufeff---\r\na: 1\r\n---\r\n", YAML, 0},
		"empty documents first":        {"---\n# nothing\n---\n\n---\na: 1\n", YAML, 0},
		"an ended empty document":      {"# licence\n...\na: 1\n", YAML, 0},
		"empty documents last":         {"a: 1\n---\n# nothing\n--- # here\n...\n", YAML, 0},
		"a directive":                  {"---\n...\n%YAML 1.1\n---\na: 1\n", YAML, 0},
		"content after the marker":     {"--- {a: 1}\n", YAML, 0},
		"a second document":            {"a: 1\n---\nb: 2\n", YAML, 1},
		"a second one after an empty":  {"a: 1\n---\n---\nb: 2\n", YAML, 1},
		"a malformed second document":  {"a: 1\n--- {{{\n", YAML, 1},
		"a second document, both JSON": {"{\"a\":1}\n---\n{\"b\":2}", YAML, 1},
	} {
		in, err := Read([]byte(c.text), c.encoding)
		if err != nil || string(in.Data) != `{"a":1}` || len(in.Warnings) != c.warnings {
			t.Errorf("%s: got %s, %q, %v", name, in.Data, in.Warnings, err)
		}
	}
}

func TestDashesWithinAScalarAreNoDocumentMarker(t *testing.T) {
	in, err := Read([]byte("a: |\n  ---\n  x\n----: b\n"), YAML)
	if want := `{"----":"b","a":"---\nx\n"}`; err != nil || string(in.Data) != want || len(in.Warnings) > 0 {
		t.Errorf("got %s, %q, %v", in.Data, in.Warnings, err)
	}
}

func TestBadInputIsRefusedWithItsCause(t *testing.T) {
	for want, c := range map[string]struct {
		text     string
		encoding Encoding
	}{
		"line 4":               {"---\n---\na: 1\n\tb: 2\n", YAML},
		"aliases expand":       {"a: &a " + strings.Repeat("x", 1<<20) + "\nb: [" + strings.Repeat("*a,", 20) + "]", YAML},
		"1000 levels":          {strings.Repeat("[", 1001) + strings.Repeat("]", 1001), JSON},
		"200000 maps":          {"[" + strings.Repeat("{},", 200_000) + "{}]", JSON},
		"malformed at byte 10": {`{"kind":1x}`, JSON},
		`"k8s\x00"`:            {`{}`, Protobuf},
		"protobuf is malform":  {"k8s\x00\xff", Protobuf},
	} {
		in, err := Read([]byte(c.text), c.encoding)
		if err == nil {
			_, err = in.Decode(&corev1.Pod{})
		}
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want an error with %q, got %v", want, err)
		}
	}
}

func TestBracketsInStringsDoNotCountAsNesting(t *testing.T) {
	if err := checkShape([]byte(`{"a":"\"` + strings.Repeat("[{", 2000) + `"}`)); err != nil {
		t.Error(err)
	}
}

func TestATimeThatCannotBeReadBackIsNotEncoded(t *testing.T) {
	late := time.Date(10000, 1, 1, 0, 0, 0, 0, time.UTC)
	for _, value := range []any{&metav1.ObjectMeta{DeletionTimestamp: &metav1.Time{Time: late}}, &corev1.Event{EventTime: metav1.NewMicroTime(late)}} {
		if data, err := AppendJSON(nil, value); err == nil {
			t.Errorf("got %s", data)
		}
	}
}

func TestYAMLOutputKeepsLargeIntegersAndOddCharacters(t *testing.T) {
	const data = `{"n":9223372036854775807,"s":"\u0000` + "\u007f\u0085\uffff" + `","t":"yes"}`
	text, err := ToYAML([]byte(data))
	if err != nil {
		t.Fatal(err)
	}
	if in, err := Read(text, YAML); err != nil || string(in.Data) != data {
		t.Errorf("%s came back as %s, %v", text, in.Data, err)
	}
}

func filler(seed int64) *randfill.Filler {
	return randfill.NewWithSeed(seed).NilChance(0.3).NumElements(0, 2).MaxDepth(12).Funcs(
		func(q *resource.Quantity, c randfill.Continue) {
			*q = *resource.NewMilliQuantity(c.Int63n(1e6), resource.DecimalSI)
		},
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.Parse([]string{"80", "http"}[c.Intn(2)]) },
		func(f *metav1.FieldsV1, _ randfill.Continue) { f.SetRawString(`{"f:a":{}}`) },
		func(r *runtime.RawExtension, _ randfill.Continue) { r.Raw = []byte(`{"n":9007199254740993}`) },
	)
}

func TestEveryKindEncodesAndDecodesAsTheStandardLibrariesDo(t *testing.T) {
	for _, k := range kinds.All(kinds.Options{}) {
		for seed := range int64(5) {
			obj := k.New()
			filler(seed).Fill(obj)
			obj.SetName("a")
			got, err := AppendJSON(nil, obj)
			var want strings.Builder
			encoder := json.NewEncoder(&want)
			encoder.SetEscapeHTML(false)
			if err != nil || encoder.Encode(obj) != nil || string(got)+"\n" != want.String() {
				t.Fatalf("%s, seed %d: %v\n got %s\nwant %s", k.Kind, seed, err, got, &want)
			}
			if problem := decodesAlike(got, func() any { return k.New() }); problem != "" {
				t.Fatalf("%s, seed %d: %s", k.Kind, seed, problem)
			}
			if bare, _ := appendBare(nil, obj); !strings.HasPrefix(string(bare), opening+`"name":`) {
				t.Fatalf("%s is stored as %.40s", k.Kind, bare)
			}
		}
	}
}

// decodesAlike holds the fast decoder to the general one.
func decodesAlike(data []byte, empty func() any) string {
	got, want := empty(), empty()
	gotFlaws, gotErr := decodeJSON(data, got)
	wantFlaws, wantErr := kjson.UnmarshalStrict(data, want)
	if (gotErr == nil) != (wantErr == nil) || len(gotFlaws) != len(wantFlaws) || wantErr == nil && !reflect.DeepEqual(got, want) {
		return fmt.Sprintf("%s\n got %+v %v %v\nwant %+v %v %v", data, got, gotFlaws, gotErr, want, wantFlaws, wantErr)
	}
	return ""
}

func FuzzJSONDecodesAsTheGeneralDecoderDoes(f *testing.F) {
	for _, seed := range []string{
		`{"kind":"Pod","metadata":{"name":"a","creationTimestamp":null,"labels":{"a":null},"finalizers":[null]}}`,
		`{"spec":{"containers":[null,{"ports":[{"containerPort":-0}],"resources":{"limits":{"cpu":null,"memory":1e3}}}],"volumes":[]}}`,
		`{"spec":{"priority":1.0}}`, `{"Spec":{}}`, `{"spec":{},"spec":{}}`, `{"kind":"\ud800"}`, "{\"kind\":\"\xff\"}", `null`,
		`{"metadata":{"managedFields":[{"fieldsV1": { "a" : 1 ,"a":2}}]}}`, `{"spec":{"containers":[{"livenessProbe":{"httpGet":{"port":null}}}]}}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if problem := decodesAlike(data, func() any { return &corev1.Pod{} }); problem != "" {
			t.Error(problem)
		}
	})
}

func FuzzYAMLBecomesValidJSONOrAnError(f *testing.F) {
	for _, seed := range []string{"a: 1\n---\nb: 2", "%YAML 1.1\n---\n...\n--- &x [*x]", "\xff\xfea", "a: &a [1]\nb: *a\na: .inf", "..."} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		if in, err := Read(text, YAML); err == nil && !json.Valid(in.Data) {
			t.Errorf("%q became %q", text, in.Data)
		}
	})
}

func TestAnExtremeQuantityIsRefusedUnparsedAndTheSameTextIsFineElsewhere(t *testing.T) {
	for _, number := range []string{"1e-2000000000", "12345678901234567890123E+2000000000", strings.Repeat("9", 1<<20)} {
		for _, value := range []string{number, `"` + number + `"`, `" ` + number + ` "`} {
			_, err := Input{Data: []byte(`{"a":1,"spec":{"overhead":{"cpu":` + value + `}}}`)}.Decode(&corev1.Pod{})
			if err == nil || !strings.Contains(err.Error(), "exponent") {
				t.Errorf("%.30s: got %v", value, err)
			}
		}
		overhead := AppendField(AppendField(nil, 1, []byte("cpu")), 2, AppendField(nil, 1, []byte(number)))
		message := AppendField(nil, 2, AppendField(nil, 32, overhead))
		body := append(NewEnvelope(corev1.SchemeGroupVersion.WithKind("Pod")).Append(nil, len(message)), message...)
		if _, err := (Input{Data: body, Binary: true}).Decode(&corev1.Pod{}); err == nil || !strings.Contains(err.Error(), "exponent") {
			t.Errorf("%.30s in protobuf: got %v", number, err)
		}

		var pod corev1.Pod
		_, err := Input{Data: []byte(`{"spec":{"hostname":"` + number + `","overhead":{"cpu":"1e3"}}}`)}.Decode(&pod)
		if err != nil || pod.Spec.Hostname != number || pod.Spec.Overhead.Cpu().Value() != 1000 {
			t.Errorf("%.30s as a name: got %v", number, err)
		}
	}
}

func FuzzNoBodyMakesDecodingPanic(f *testing.F) {
	f.Add([]byte(`{"spec":{"overhead":{"cpu":-1e9999,"a":"e-00001111`), false)
	f.Add([]byte("k8s\x00\x12\x08\x0a\x061e9999"), true)
	f.Fuzz(func(t *testing.T, data []byte, binary bool) {
		var pod corev1.Pod
		if _, err := (Input{Data: data, Binary: binary}).Decode(&pod); err == nil && !binary && !json.Valid(data) {
			t.Errorf("%q was accepted", data)
		}
	})
}
