package configfile

import (
	"bytes"
	"errors"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation/field"
)

type settings struct {
	metav1.TypeMeta `json:""`
	Rules           []rule            `json:"rules"`
	Labels          map[string]string `json:"labels,omitempty"`
}

type rule struct {
	Name  string          `json:"name"`
	On    *bool           `json:"on"`
	Count int8            `json:"count"`
	Wait  metav1.Duration `json:"wait"`
	Key   []byte          `json:"key"`
	Rules []rule          `json:"rules"`
}

const clean = `kind: Settings
rules:
- name: "007"
  on: true
  wait: 1m
- name: b
  count: 3
  key: aGk=
labels: {a.b/c: d}
`

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	want := settings{
		TypeMeta: metav1.TypeMeta{Kind: "Settings"}, Labels: map[string]string{"a.b/c": "d"},
		Rules: []rule{{Name: "007", On: new(true), Wait: metav1.Duration{Duration: time.Minute}},
			{Name: "b", Count: 3, Key: []byte("hi")}},
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":           clean,
		"Windows":         "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":          wide,
		"empty documents": "# mine\n---\n---\n" + clean + "---\n# no more\n",
		"bare words":      strings.NewReplacer(`"007"`, "007", "true", "yes").Replace(clean),
		"merge":           strings.Replace(clean, "count: 3", "<<: [&x {count: 3, name: lost}, *x]", 1),
		"JSON with tabs": "{\n\t\"kind\": \"Settings\",\n\t\"labels\": {\"a.b/c\": \"d\"},\n\t\"rules\": [" +
			`{"name": "007", "on": true, "wait": "1m"}, {"name": "b", "count": 3, "key": "aGk=", "on": null}]}`,
	} {
		var got settings
		if _, err := Read(save(t, text), &got); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestAMistakeIsReportedWithItsLineAndWithoutItsValue(t *testing.T) {
	change := func(from, to string) string { return strings.Replace(clean, from, to, 1) }
	for want, text := range map[string]string{
		":1: the file holds no settings":                 "# nothing\n",
		":1: must be a mapping":                          "hunter2,ann,1\n",
		`:7: rules[1]: unknown field "Count"; the field`: change("count", "Count"),
		`:8: rules[1]: "name" is already set in line 6`:  change("key", "name"),
		":4: rules[0].on: must be true or false":         change("true", "hunter2"),
		":5: rules[0].wait: is no valid duration":        change("1m", "hunter2"),
		":7: rules[1].count: must be a number":           change("3", "300"),
		":8: rules[1].key: must be base64":               change("aGk=", "hunter2"),
		":6: rules[1].name: must be a single value":      change("name: b", "name: [hunter2]"),
		":2: rules: must be a list":                      "kind: x\nrules: hunter2\n",
		":7: this is not valid YAML or JSON":             change("count: 3", "count: hunter2: x"),
		":11: a second document":                         clean + "---\nkind: hunter2\n",
		": an alias refers to no anchor":                 change("aGk=", "*hunter2"),
		":1: the file expands to more than":              "rules: &loop [{rules: *loop}]",
	} {
		_, err := Read(save(t, text), new(settings))
		if err == nil || !strings.Contains(err.Error(), "f.yaml"+want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	if _, err := Text(save(t, strings.Repeat(" ", maxBytes+1))); err == nil {
		t.Error("a file past the limit was read")
	}
}

func TestACallersFindingGetsTheLineOfItsField(t *testing.T) {
	f, err := Read(save(t, clean), new(settings))
	if err != nil {
		t.Fatal(err)
	}
	rules := field.NewPath("rules")
	for want, err := range map[string]error{
		":7: rules[1].count: too low": f.Invalid(field.ErrorList{field.Invalid(rules.Index(1).Child("count"),
			"hunter2", "too low")}),
		":6: rules[1].wait: Required value": f.Invalid(field.ErrorList{field.Required(rules.Index(1).Child("wait"), "")}),
		":9: labels[a.b/c]: no":             f.Errorf("labels[a.b/c]", "no"),
		":1: kind must be Policy":           f.Expect("Policy", "v1"),
		":1: apiVersion must be v1 or v2":   f.Expect("Settings", "v1", "v2"),
	} {
		if err == nil || !strings.HasSuffix(err.Error(), want) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
}

func TestAFollowedFileKeepsItsLastGoodContent(t *testing.T) {
	path, now := save(t, "one"), time.Now()
	var log bytes.Buffer
	followed, err := Follow(path, func(_ string, text []byte) (*string, error) {
		if string(text) == "bad" {
			return nil, errors.New("it is bad")
		}
		return new(string(text)), nil
	}, slog.New(slog.NewTextHandler(&log, nil)))
	if err != nil {
		t.Fatal(err)
	}
	for _, step := range [][2]string{{"one", "one"}, {"two", "two"}, {"bad", "two"}, {"bad", "two"}, {"", "two"}, {"three", "three"}} {
		if err = os.WriteFile(path, []byte(step[0]), 0o600); step[0] == "" {
			err = os.Remove(path)
		}
		now = now.Add(lookEvery)
		if got := *followed.Current(now); err != nil || got != step[1] {
			t.Errorf("after %q: got %q, %v", step[0], got, err)
		}
	}
	if complaints := strings.Count(log.String(), "level=ERROR"); complaints != 2 {
		t.Errorf("want one complaint about the bad file and one about the missing one:\n%s", &log)
	}
}

func FuzzEveryErrorNamesTheFile(f *testing.F) {
	f.Add(clean)
	f.Add("rules: [&a {<<: *a}]")
	f.Add("? [a]\n: b\nlabels: {<<: x}")
	f.Fuzz(func(t *testing.T, text string) {
		file, err := Parse("f", []byte(text))
		if err == nil {
			if err = file.Decode(new(settings)); err == nil {
				err = file.Expect("Settings", "v1")
			}
		}
		if err != nil && !strings.HasPrefix(err.Error(), "f:") {
			t.Error(err)
		}
	})
}
