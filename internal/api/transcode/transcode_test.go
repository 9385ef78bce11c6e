package transcode_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	extensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"
	kjson "sigs.k8s.io/json"
	"sigs.k8s.io/randfill"

	"github.com/keelson-io/keelson/internal/api/codec"
	"github.com/keelson-io/keelson/internal/api/transcode"
	"github.com/keelson-io/keelson/internal/kinds"
	"github.com/keelson-io/keelson/kind"
)

const revision = 1234567

// library is what the transcoder is held to.
func library(data []byte, empty kind.Object) ([]byte, error) {
	if err := kjson.UnmarshalCaseSensitivePreserveInts(data, empty); err != nil {
		return nil, err
	}
	empty.SetResourceVersion(fmt.Sprint(revision))
	return codec.AppendMessage(nil, empty.(codec.Message))
}

func planFor(t testing.TB, obj kind.Object) *transcode.Plan {
	plan, err := transcode.Compile(reflect.TypeOf(obj).Elem())
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// compare reports whether the plan took the data, and fails the test if it made of it anything but the library's bytes.
func compare(t *testing.T, plan *transcode.Plan, data []byte, empty kind.Object) bool {
	t.Helper()
	const before = "before"
	got, ok := plan.Append([]byte(before), data, revision)
	var want []byte
	var err error
	if ok {
		want, err = library(data, empty)
	}
	if want = append([]byte(before), want...); err != nil || !bytes.Equal(got, want) {
		at := 0
		for at < min(len(got), len(want)) && got[at] == want[at] {
			at++
		}
		t.Fatalf("%T differs at %d: %v\n%.2000s\n got %.200q\nwant %.200q", empty, at, err, data, got[max(at-40, 0):], want[max(at-40, 0):])
	}
	return ok
}

func filler(seed int64) *randfill.Filler {
	pick := func(c randfill.Continue, words ...string) string { return words[c.Intn(len(words))] }
	text := func(c randfill.Continue) (s string) {
		for range c.Intn(4) {
			s += pick(c, "a", "word", `"`, `\`, "\n", "\t/", "\x01", "é", "\u2028", "😀", "}", "{", "]", strings.Repeat("long", 33))
		}
		return s
	}
	raw := func(c randfill.Continue) []byte {
		data, _ := json.Marshal(map[string]any{text(c): map[string]any{text(c): []any{text(c), 1}, text(c): struct{}{}}})
		return data
	}
	instant := func(c randfill.Continue) time.Time {
		return []time.Time{{}, time.Unix(0, 0), time.Unix(-c.Int63n(1e10), 0), time.Unix(c.Int63n(1e10), c.Int63n(1e9))}[c.Intn(4)]
	}
	return randfill.NewWithSeed(seed).NilChance([]float64{0.2, 0.5, 0.8}[seed%3]).NumElements(0, 2).MaxDepth(14).Funcs(
		func(s *string, c randfill.Continue) { *s = text(c) },
		func(n *int32, c randfill.Continue) { *n = []int32{0, 1, -1 << 31, int32(c.Uint32())}[c.Intn(4)] },
		func(n *int64, c randfill.Continue) { *n = []int64{0, 200, -1 << 63, int64(c.Uint64())}[c.Intn(4)] },
		func(t *metav1.Time, c randfill.Continue) { t.Time = instant(c) },
		func(t *metav1.MicroTime, c randfill.Continue) { t.Time = instant(c) },
		func(q *resource.Quantity, c randfill.Continue) {
			*q = resource.MustParse(pick(c, "", "-", "0.") + fmt.Sprint(c.Intn(1100)) + pick(c, "", "m", "k", "Mi", "Ti", "Ei", "e3", "n"))
		},
		func(v *intstr.IntOrString, c randfill.Continue) { *v = intstr.Parse(pick(c, "80", "-1", "0", text(c))) },
		func(f *metav1.FieldsV1, c randfill.Continue) { f.SetRawBytes(raw(c)) },
		func(r *runtime.RawExtension, c randfill.Continue) { r.Raw = raw(c) },
		func(j *extensionsv1.JSON, c randfill.Continue) { j.Raw = raw(c) },
	)
}

// Package codec reads each body through room that the next one uses again.
func TestNoKindSharesBytesWithTheMessageThatItWasReadFrom(t *testing.T) {
	for _, k := range kinds.All(kinds.Options{}) {
		for seed := int64(0); seed < 3 && !k.JSONOnly; seed++ {
			sent, got := k.New(), k.New().(codec.Message)
			filler(seed).Fill(sent)
			message, err := codec.AppendMessage(nil, sent.(codec.Message))
			if err != nil || got.Unmarshal(message) != nil {
				t.Fatalf("%s cannot be sent: %v", k.Kind, err)
			}
			before, _ := codec.AppendMessage(nil, got)
			clear(message)
			if after, _ := codec.AppendMessage(nil, got); !bytes.Equal(before, after) {
				t.Errorf("a %s changes with its message", k.Kind)
			}
		}
	}
}

func TestEveryKindTranscodesAsItsGeneratedCodeMarshals(t *testing.T) {
	metadata := planFor(t, &metav1.PartialObjectMetadata{})
	for _, k := range kinds.All(kinds.Options{}) {
		if k.JSONOnly {
			continue
		}
		plan := planFor(t, k.New())
		for seed := range int64(15) {
			obj := k.New()
			filler(seed).Fill(obj)
			obj.GetObjectKind().SetGroupVersionKind(schema.GroupVersionKind{})
			obj.SetName("a")
			obj.SetResourceVersion("")
			data, err := codec.AppendJSON(nil, obj)
			if err != nil {
				t.Fatal(err)
			}
			if !compare(t, plan, data, k.New()) || !compare(t, metadata, data, &metav1.PartialObjectMetadata{}) {
				t.Errorf("%s, seed %d, is declined: %.1000s", k.Kind, seed, data)
				break
			}
		}
	}
}

func TestEveryShortQuantityComesOutAsTheLibraryPrintsIt(t *testing.T) {
	plan := planFor(t, &corev1.Pod{})
	for n := range 1100 {
		for _, suffix := range []string{"", "m", "k", "M", "G", "T", "Ki", "Mi", "Gi", "Ti", "Pi"} {
			compare(t, plan, fmt.Appendf(nil, `{"metadata":{"name":"a"},"spec":{"overhead":{"a":"%d%s"}}}`, n, suffix), &corev1.Pod{})
		}
	}
}

var irregular = []string{
	`{"metadata":{"name":"a","name":"b"}}`, `{"metadata":{"namespace":"n","name":"a"}}`, `{"metadata":{"name": "a"}}`,
	`{"metadata":{"name":"a","unknown":1}}`, `{"metadata":{"name":"a","resourceVersion":"1"}}`, `{"metadata":{"n\u0061me":"a"}}`,
	`{"metadata":{"labels":{"b":"","a":""}}}`, `{"metadata":{"labels":{"":"","":""}}}`, `{"metadata":{"finalizers":[null]}}`,
	`{"metadata":{"name":"\ud800"}}`, "{\"metadata\":{\"name\":\"\xff\"}}", `{"metadata":{"generation":1.0}}`,
	`{"metadata":{"generation":9223372036854775808}}`, `{"metadata":{"name":"a"},"spec":{"priority":2147483648}}`, `{"spec":{}}`,
}

func TestWhatTheEncoderWouldNotWriteIsDeclined(t *testing.T) {
	plan := planFor(t, &corev1.Pod{})
	for _, data := range irregular {
		if compare(t, plan, []byte(data), &corev1.Pod{}) {
			t.Errorf("%s was taken", data)
		}
	}
	deep := `{"metadata":{"name":"a"},"spec":{"versions":[{"schema":{"openAPIV3Schema":` + strings.Repeat(`{"not":`, 100) + "{}" +
		strings.Repeat("}", 100) + "}}]}}"
	if crd := new(extensionsv1.CustomResourceDefinition); compare(t, planFor(t, crd), []byte(deep), crd) {
		t.Error("a schema of 100 levels was taken")
	}
}

func storedPod(t testing.TB) []byte {
	data, err := os.ReadFile("testdata/pod.json")
	if err != nil {
		t.Fatal(err)
	}
	return bytes.TrimSpace(data)
}

func TestAnOrdinaryPodIsTranscodedWithoutAllocating(t *testing.T) {
	plan, data, buffer := planFor(t, &corev1.Pod{}), storedPod(t), make([]byte, 0, 16<<10)
	if !compare(t, plan, data, &corev1.Pod{}) {
		t.Fatal("it is declined")
	}
	if n := testing.AllocsPerRun(10, func() { plan.Append(buffer, data, revision) }); n > 0 {
		t.Errorf("%v allocations", n)
	}
}

func FuzzAnyTextIsDeclinedOrTranscodedRightly(f *testing.F) {
	for _, seed := range irregular {
		f.Add([]byte(seed))
	}
	f.Add(storedPod(f))
	f.Add([]byte(`{"metadata":{"labels":{"a":null}},"spec":{"volumes":[{"name":"a","emptyDir":{}}],"priority":-1,"overhead":{"a":null}}}`))
	f.Add([]byte(`{"metadata":{"name":"\"\\\/\u00e9","managedFields":[{"time":"0001-01-01T00:00:00Z","fieldsV1":{"k:{\"}\\":{"}}":{}}}}]}}`))
	plan := planFor(f, &corev1.Pod{})
	extreme := regexp.MustCompile(`[0-9.][eE][-+]?[0-9]{4,}\s*[",}]`) // No stored object has a quantity that takes minutes to parse.
	f.Fuzz(func(t *testing.T, data []byte) {
		switch {
		case extreme.Match(data):
		case json.Valid(data):
			compare(t, plan, data, &corev1.Pod{})
		default:
			plan.Append(nil, data, revision)
		}
	})
}

func BenchmarkPod(b *testing.B) {
	plan, data, buffer := planFor(b, &corev1.Pod{}), storedPod(b), make([]byte, 0, 16<<10)
	var pod corev1.Pod
	if _, err := library(data, &pod); err != nil {
		b.Fatal(err)
	}
	for name, work := range map[string]func(){
		"transcode":          func() { plan.Append(buffer, data, revision) },
		"marshal":            func() { _, _ = codec.AppendMessage(buffer, &pod) },
		"decode and marshal": func() { _, _ = library(data, &corev1.Pod{}) },
		"compile":            func() { planFor(b, &pod) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				work()
			}
		})
	}
}
