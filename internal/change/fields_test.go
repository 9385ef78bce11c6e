package change

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"testing"
)

var comparisons = [][3]string{
	{`{"a":1,"b":{"c":2}}`, `{"b":{"c":2},"a":1}`, ""},
	{`{"spec":{"replicas":1}}`, `{"spec":{"replicas":2,"paused":true}}`, "spec.paused spec.replicas"},
	{`{}`, `{"data":{"a.b":"x\"}\\","c":""},"e":{}}`, `data["a.b"] data.c e`},
	{`{"c":[{"name":"web","image":"1"},{"name":"old"}]}`, `{"c":[{"name":"new"},{"name":"web","image":"2"}]}`, "c[new] c[old] c[web].image"},
	{`{"c":[{"type":"A"},{"type":"B"}]}`, `{"c":[{"type":"B"},{"type":"A"}]}`, "c"},
	{`{"c":[{"name":"a","v":1},{"name":"a"}]}`, `{"c":[{"name":"a","v":2},{"name":"a"}]}`, "c[0].v"},
	{`{"args":["a"],"x":[1]}`, `{"args":["a","b"],"x":{"y":1}}`, "args x"},
	{`{"\u001b[2J":1}`, `{}`, `["\x1b[2J"]`},
	{`{"metadata":{"resourceVersion":"1","generation":1},"a":1}`, `{"metadata":{"resourceVersion":"2","generation":2},"a":2}`, "a"},
	{`{"metadata":{"managedFields":[1]}}`, `{"metadata":{"managedFields":[2]}}`, "metadata.managedFields"},
}

func TestTheFieldsThatDifferAreNamed(t *testing.T) {
	for _, c := range comparisons {
		var d Difference
		if d.Compare([]byte(c[0]), []byte(c[1])); strings.Join(d.Fields, " ") != c[2] {
			t.Errorf("%s to %s: got %q, want %s", c[0], c[1], d.Fields, c[2])
		}
	}
}

func TestFieldsBeyondTheLimitAreCounted(t *testing.T) {
	wide := map[string]int{}
	for i := range maxFields + 3 {
		wide[fmt.Sprint(i)] = i
	}
	data, _ := json.Marshal(wide)
	var d Difference
	if d.Compare([]byte("{}"), data); len(d.Fields) != maxFields || d.MoreFields != 3 {
		t.Errorf("got %d fields and %d more", len(d.Fields), d.MoreFields)
	}
}

func FuzzFieldsAreNamedJustIfObjectsDiffer(f *testing.F) {
	for _, c := range comparisons {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, before, after string) {
		var sides [2][]byte
		for i, text := range []string{before, after} {
			var value map[string]any
			if json.Unmarshal([]byte(text), &value) != nil || value == nil {
				return
			}
			delete(value, "metadata")
			sides[i], _ = json.Marshal(value)
		}
		var d Difference
		if d.Compare(sides[0], sides[1]); (len(d.Fields) == 0) != bytes.Equal(sides[0], sides[1]) {
			t.Errorf("%s to %s: got %q", sides[0], sides[1], d.Fields)
		}
	})
}
