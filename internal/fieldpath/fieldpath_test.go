package fieldpath

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestAPathLeadsToItsValues(t *testing.T) {
	var object map[string]any
	if err := json.Unmarshal([]byte(`{"a":{"x.y":1,"b":2,"c":null},"l":[{"n":3},{},{"n":4},5]}`), &object); err != nil {
		t.Fatal(err)
	}
	for text, want := range map[string]string{
		"a.b": "a.b=2", ".a.b": "a.b=2", "a['x.y']": "a['x.y']=1", `["a"]["b"]`: "a.b=2", "a[*]": "a.b=2 a['x.y']=1",
		"l[*].n": "l[0].n=3 l[2].n=4", "l[3]": "l[3]=5", "l[4]": "", "a.c": "", "a.b.c": "", "l.n": "", "a[0]": "",
	} {
		path, err := Parse(text)
		if err != nil {
			t.Fatal(err)
		}
		var got []string
		for _, m := range path.Follow(object) {
			got = append(got, fmt.Sprint(m.At, "=", m.Value))
		}
		if strings.Join(got, " ") != want {
			t.Errorf("%s: got %q, want %q", text, got, want)
		}
	}
}

func TestMalformedPathsAreRefused(t *testing.T) {
	for _, text := range []string{"", ".", "a..b", "a.", "a[", "a[]", "a[-1]", "a[x]", "a['x]", "a['']", "a[0]b", "a.*", "a b", strings.Repeat("a", 1025)} {
		if path, err := Parse(text); err == nil {
			t.Errorf("%q was read as %v", text, path)
		}
	}
}

func FuzzAPathSurvivesItsText(f *testing.F) {
	for _, seed := range []string{"a.b[0]", "a[*]['x.y']", `a["it']s"]`, "[1]", "a[", `["'"]`} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		path, err := Parse(text)
		if err != nil {
			return
		}
		if again, err := Parse(path.String()); err != nil || !slices.Equal(again, path) {
			t.Errorf("%q became %q, and then %v, %v", text, path, again, err)
		}
	})
}
