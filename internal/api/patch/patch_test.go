package patch

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
)

type patcher func(current, patch []byte) ([]byte, error)

func strategicPod(current, patch []byte) ([]byte, error) {
	return Strategic(current, patch, &corev1.Pod{})
}

// canonical sorts names and keeps numbers as they are written.
func canonical(t *testing.T, text []byte) string {
	t.Helper()
	var tree any
	d := json.NewDecoder(bytes.NewReader(text))
	d.UseNumber()
	if err := d.Decode(&tree); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return string(must(json.Marshal(tree)))
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func code(err error) int {
	var status *apierrors.StatusError
	if errors.As(err, &status) {
		return int(status.ErrStatus.Code)
	}
	return 0
}

func repeat(n int, item func(i int) string) string {
	items := make([]string, n)
	for i := range items {
		items[i] = item(i)
	}
	return "[" + strings.Join(items, ",") + "]"
}

func same(item string) func(int) string { return func(int) string { return item } }

func TestPatchesGiveTheirResult(t *testing.T) {
	revision := func(current, patch []byte) ([]byte, error) {
		return Strategic(current, patch, &appsv1.ControllerRevision{})
	}
	for _, test := range []struct {
		name                 string
		apply                patcher
		current, patch, want string
	}{
		{"pointers are unescaped", JSON, `{"a/b":{"~1":1}}`, `[{"op":"replace","path":"/a~1b/~01","value":2}]`,
			`{"a/b":{"~1":2}}`},
		{"the root can be replaced", JSON, `{"a":1}`, `[{"op":"replace","path":"","value":{"b":2}}]`, `{"b":2}`},
		{"a copy is independent", JSON, `{"a":{}}`,
			`[{"op":"copy","from":"/a","path":"/b"},{"op":"add","path":"/b/c","value":1}]`, `{"a":{},"b":{"c":1}}`},
		{"a test ignores escapes", JSON, `{"a":"\u003c"}`, `[{"op":"test","path":"/a","value":"<"}]`, `{"a":"<"}`},
		{"a large integer is copied", JSON, `{"a":9007199254740993}`,
			`[{"op":"copy","from":"/a","path":"/b"}]`, `{"a":9007199254740993,"b":9007199254740993}`},
		{"a large integer is merged", Merge, `{"a":[9007199254740993]}`, `{"b":9223372036854775807}`,
			`{"a":[9007199254740993],"b":9223372036854775807}`},
		{"a large integer is merged strategically", revision, `{}`, `{"revision":9007199254740993}`,
			`{"revision":9007199254740993}`},
		{"the last duplicate wins", Merge, `{}`, `{"a":1,"a":2}`, `{"a":2}`},
		{"bad UTF-8 is replaced", Merge, `{}`, "{\"a\":\"\xff\"}", "{\"a\":\"\ufffd\"}"},
		{"unknown fields pass", strategicPod, `{"spec":{}}`, `{"spec":{"colour":{"a":[1]}},"size":2}`,
			`{"size":2,"spec":{"colour":{"a":[1]}}}`},
		{"a long atomic list is not limited", strategicPod, `{"spec":{"tolerations":[]}}`,
			`{"spec":{"tolerations":` + repeat(2*maxMergedItems, same("{}")) + `}}`,
			`{"spec":{"tolerations":` + repeat(2*maxMergedItems, same("{}")) + `}}`},
	} {
		got, err := test.apply([]byte(test.current), []byte(test.patch))
		if err != nil || canonical(t, got) != canonical(t, []byte(test.want)) {
			t.Errorf("%s: got %.200s, %v", test.name, got, err)
		}
	}
}

func TestUnnamedMembersPassAsBytes(t *testing.T) {
	const untouched = `{"z": 1.50, "a":"\u003c"}`
	current := []byte(`{"spec":` + untouched + `,"status":{"phase":"a"}}`)
	for _, result := range [][]byte{
		must(JSON(current, []byte(`[{"op":"replace","path":"/status/phase","value":"b"}]`))),
		must(Merge(current, []byte(`{"status":{"phase":"b"}}`))),
		must(strategicPod(current, []byte(`{"status":{"phase":"b"}}`))),
	} {
		if string(result) != `{"spec":`+untouched+`,"status":{"phase":"b"}}` {
			t.Errorf("got %s", result)
		}
	}
}

func TestBadPatchesAreRefused(t *testing.T) {
	const (
		malformed, failed, tooLarge = http.StatusBadRequest, http.StatusUnprocessableEntity, http.StatusRequestEntityTooLarge
		deep                        = maxDepth * 2 / 3
	)
	current := []byte(`{"metadata":{"finalizers":["a"]},"spec":{"containers":[{"name":"a","env":[{"name":"e"}]}]}}`)
	containers := func(list string) string { return `{"spec":{"containers":` + list + `}}` }
	named := func(i int) string { return fmt.Sprintf(`{"name":"n%d"}`, i) }
	nested := func(depth int) string { return strings.Repeat("[", depth) + strings.Repeat("]", depth) }
	for _, test := range []struct {
		name  string
		apply patcher
		patch string
		want  int
	}{
		{"empty", Merge, ``, malformed},
		{"cut short", Merge, `{"a":[`, malformed},
		{"two values", Merge, `{}{}`, malformed},
		{"not an object", Merge, `[]`, malformed},
		{"too deep", Merge, `{"a":` + nested(2*maxDepth) + `}`, malformed},
		{"not a list", JSON, `{}`, malformed},
		{"not an operation", JSON, `[1]`, malformed},
		{"null operation", JSON, `[null]`, failed},
		{"unknown operation", JSON, `[{"op":"swap","path":"/spec"}]`, failed},
		{"no path", JSON, `[{"op":"add","value":1}]`, failed},
		{"move into itself", JSON, `[{"op":"move","from":"/spec","path":"/spec/a"}]`, failed},
		{"remove the root", JSON, `[{"op":"remove","path":""}]`, failed},
		{"too many operations", JSON, repeat(maxOperations+1, same(`{}`)), tooLarge},
		{"growth by copy", JSON, repeat(60, same(`{"op":"copy","from":"/spec","path":"/spec/containers/-"}`)), failed},
		{"growth in depth", JSON, `[{"op":"add","path":"/a","value":` + nested(deep) + `},` +
			`{"op":"copy","from":"/a","path":"/a` + strings.Repeat("/0", deep) + `"}]`, malformed},
		{"endless shifting", JSON, `[{"op":"add","path":"/a","value":` + repeat(100_000, same("null")) + `},` +
			repeat(maxOperations-1, same(`{"op":"remove","path":"/a/0"}`))[1:], failed},
		{"no merge key", strategicPod, containers(`[{}]`), malformed},
		{"unknown directive", strategicPod, `{"spec":{"$patch":"explode"}}`, malformed},
		{"objects as merge keys", strategicPod, containers(`[{"name":{}},{"name":{}}]`), malformed},
		{"number out of range", strategicPod, `{"a":1e999}`, malformed},
		{"long list", strategicPod, containers(repeat(maxMergedItems, named)), tooLarge},
		{"long inner list", strategicPod, containers(`[{"name":"a","env":` + repeat(maxMergedItems, named) + `}]`), tooLarge},
		{"inner list merged again and again", strategicPod,
			containers(repeat(1000, func(i int) string { return `{"name":"a","env":[` + named(i) + `]}` })), tooLarge},
		{"long order", strategicPod,
			`{"spec":{"$setElementOrder/containers":` + repeat(maxMergedItems+1, named) + `}}`, tooLarge},
	} {
		if _, err := test.apply(current, []byte(test.patch)); code(err) != test.want {
			t.Errorf("%s: got %d, %v", test.name, code(err), err)
		}
	}
}

func FuzzPatchesGiveJSONOrAClientError(f *testing.F) {
	f.Add(`[{"op":"move","from":"/spec/containers/0","path":"/metadata/a"},{"op":"test","path":"/a"}]`)
	f.Add(`{"spec":{"$setElementOrder/containers":[{"name":"a"}],"containers":[{"name":"a","$patch":"delete"}]}}`)
	f.Add(`{"metadata":{"$retainKeys":["finalizers"],"$deleteFromPrimitiveList/finalizers":["a"]},"a":1.5e3}`)
	current := []byte(`{"metadata":{"finalizers":["a"]},"spec":{"containers":[{"name":"a","ports":[{"containerPort":1}]}]}}`)
	f.Fuzz(func(t *testing.T, patch string) {
		for _, apply := range []patcher{JSON, Merge, strategicPod} {
			result, err := apply(current, []byte(patch))
			if err == nil && !json.Valid(result) || err != nil && code(err)/100 != 4 {
				t.Errorf("got %s, %v", result, err)
			}
		}
	})
}

func BenchmarkPodStatus(b *testing.B) {
	variable := func(i int) string { return fmt.Sprintf(`{"name":"VARIABLE_%d","value":"of some length"}`, i) }
	current := []byte(`{"spec":{"containers":[{"name":"a","env":` + repeat(70, variable) + `}]},` +
		`"status":{"phase":"Pending","conditions":[{"type":"PodScheduled","status":"True"},{"type":"Ready","status":"False"}]}}`)
	patch := []byte(`{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`)
	for name, apply := range map[string]patcher{"merge": Merge, "strategic": strategicPod} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(apply(current, patch))
			}
		})
	}
}
