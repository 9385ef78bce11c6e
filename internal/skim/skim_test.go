package skim_test

import (
	"encoding/json"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/keelson-io/keelson/internal/skim"
)

func checkEnds(t *testing.T, key, value string) {
	t.Helper()
	list := []any{value, map[string]string{value: key}}
	for _, c := range []struct {
		value  any
		length func(string) int
	}{{key, skim.String[string]}, {list, skim.Container[string]}, {map[string]any{key: list}, skim.Container[string]}} {
		data, err := json.Marshal(c.value)
		if err != nil {
			t.Fatal(err)
		}
		text := string(data)
		if end := c.length(text + `,"spec":[{}]}]`); end != len(text) {
			t.Errorf("%s ends at %d", text, end)
		}
		if cut := text[:len(text)-1]; c.length(cut) != 0 || c.length(" "+text) != 0 {
			t.Errorf("%s has an end when it is cut short or does not come first", text)
		}
	}
	members := map[string]any{key: list, key + "n": -1.5, key + "s": value}
	object, _ := json.Marshal(members)
	var pieces []string
	whole := skim.Members(object, func(name, value []byte) bool {
		pieces = append(pieces, `"`+string(name)+`":`+string(value))
		return json.Valid(value)
	})
	if !whole || len(pieces) != len(members) || "{"+strings.Join(pieces, ",")+"}" != string(object) {
		t.Errorf("%s has the members %q", object, pieces)
	}
	for cut := range object {
		if skim.Members(object[:cut], func(_, _ []byte) bool { return true }) {
			t.Errorf("%s is taken for an object", object[:cut])
		}
	}
	want := strings.IndexFunc(key+`"`, func(c rune) bool { return c < ' ' || c > 0x7f || c == '"' || c == '\\' })
	if got := skim.Plain([]byte(key)); got != want {
		t.Errorf("%q has %d plain bytes, want %d", key, got, want)
	}
}

func TestEndsAreFoundAtEveryAlignment(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	pieces := []string{"a", "abcde", `"`, `\`, "{", "}", "[", "]", "!", "#", "é", "\x7f", "\x1f", " "}
	text := func() string {
		var b strings.Builder
		for range random.IntN(16) {
			b.WriteString(pieces[random.IntN(len(pieces))])
		}
		return b.String()
	}
	for range 1500 {
		checkEnds(t, text(), text())
	}
}

func TestAnOpenStringRunsToTheEnd(t *testing.T) {
	for text, want := range map[string]int{`:"a\"b",`: 6, `:""`: 2, `:"a\"`: 5, `:"a\`: 4, `:"`: 2} {
		if got := skim.ClosingQuote([]byte(text), 1); got != want {
			t.Errorf("the string in %s closes at %d, want %d", text, got, want)
		}
	}
}

func FuzzEnds(f *testing.F) {
	f.Add(`}"`, `\`)
	f.Add(`k:{"name":"long enough"}`, `}}}}}}}}\\\\"`)
	f.Fuzz(checkEnds)
}
