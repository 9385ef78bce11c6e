package transfer

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	kjson "sigs.k8s.io/json"

	"github.com/keelson-io/keelson/internal/manifest"
)

const (
	firstYAML  = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\ndata:\n  text: |\n    one\n    # two\n    ---\n"
	secondYAML = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: b}\n"
	firstJSON  = `{"apiVersion":"v1","data":{"text":"one\n# two\n---\n"},"kind":"ConfigMap","metadata":{"name":"a"}}`
	secondJSON = `{"apiVersion":"v1","kind":"ConfigMap","metadata":{"name":"b"}}`
)

func readText(text string) (string, error) {
	v, err := ReadFiles([]string{"-"}, strings.NewReader(text))
	if err != nil {
		return "", err
	}
	var all []string
	for _, o := range v.objects {
		all = append(all, string(o.data))
	}
	return strings.Join(all, "\n"), nil
}

func TestFilesAreReadAsPeopleSaveThem(t *testing.T) {
	clean := firstYAML + "---\n" + secondYAML
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"clean":                  clean,
		"BOM and CRLF":           "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"CR":                     strings.ReplaceAll(clean, "\n", "\r"),
		"UTF-16":                 utf16,
		"empty documents":        "# head\n\n---\n---\n# none\n---\n" + firstYAML + "...\n--- # next\n" + secondYAML + "---\nnull\n---",
		"directives":             "%YAML 1.1\n---\n" + firstYAML + "...\n%YAML 1.1\n---\n" + secondYAML,
		"joined files with BOMs": "\ufeff---\n" + firstYAML + "\ufeff---\n" + secondYAML,
		"JSON after a marker":    "--- " + firstJSON + "\n# comment\n---\n" + secondJSON,
		"JSON values":            firstJSON + "\n" + secondJSON + "\n",
		"a JSON array":           "[" + firstJSON + "," + secondJSON + "]",
		"a List":                 "apiVersion: v1\nkind: List\nitems:\n- " + firstJSON + "\n- " + secondJSON,
		"a list as the API gives": firstYAML + "---\n" +
			`{"apiVersion":"v1","kind":"ConfigMapList","items":[{"metadata":{"name":"b","resourceVersion":"5"}}]}`,
		"the same twice": clean + "---\n" + firstJSON,
	} {
		if got, err := readText(text); err != nil || got != firstJSON+"\n"+secondJSON {
			t.Errorf("%s: got %v and\n%s", name, err, got)
		}
	}
}

func TestABadFileIsRefusedWithItsLine(t *testing.T) {
	withUID := func(name string) string {
		return "---\n{apiVersion: v1, kind: Node, metadata: {uid: u, name: " + name + "}}\n"
	}
	for want, text := range map[string]string{
		"there is no object":                  "# nothing\n",
		"line 7: found a tab":                 secondYAML + "---\na:\n  b: c\n\td: e\n",
		"stdin:1: this document is not in":    strings.Replace(firstJSON, "one", "caf\xe9", 1),
		`key "name" already set`:              strings.Replace(secondJSON, `"name"`, `"name":"a","name"`, 1),
		"is a --- missing":                    firstYAML + secondYAML,
		"stdin:5: the object lacks":           secondYAML + "---\nreplicas: 3\n",
		"stdin:1: this is no object":          "just words\n",
		"item 2: the Pod has no metadata.nam": "[" + secondJSON + `,{"apiVersion":"v1","kind":"Pod"}]`,
		"what follows line 1 is not JSON":     firstJSON + "\n" + secondJSON[:20],
		"stdin:1) is given again":             secondYAML + "---\n" + secondYAML + "data: {a: b}\n",
		"stdin:4: it has the uid of Node a":   withUID("a") + withUID("b"),
		"which is for keelson restore":        "keelson backup format 1\n",
		"needs a --- before":                  "{apiVersion: v1, kind: Node, metadata: {name: a}}\n{kind: Node}\n",
	} {
		if _, err := readText(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}

func TestAFolderGivesItsVisibleYAMLAndJSON(t *testing.T) {
	dir := t.TempDir()
	for path, text := range map[string]string{
		"a.YAML": firstYAML, "sub/b.json": secondJSON, "README.md": "no", "._a.yaml": "no", ".git/c.yml": "no",
	} {
		path = filepath.Join(dir, path)
		if os.MkdirAll(filepath.Dir(path), 0o700) != nil || os.WriteFile(path, []byte(text), 0o600) != nil {
			t.Fatal(path)
		}
	}
	if v, err := ReadFiles([]string{dir}, nil); err != nil || v.Len() != 2 {
		t.Fatalf("got %v and %v, want two objects", v, err)
	}
}

// wantRoundTrip requires that objects are read back from an export as they were.
func wantRoundTrip(t *testing.T, v *Inventory) {
	var out bytes.Buffer
	if err := v.WriteYAML(&out, func(string, int64, int64) {}); err != nil {
		t.Fatal(err)
	}
	back := newFiles()
	if err := manifest.Read([]string{"-"}, bytes.NewReader(out.Bytes()), back.addOnce); err != nil || back.Len() != v.Len() {
		t.Fatalf("got %d of %d objects and %v from\n%s", back.Len(), v.Len(), err, &out)
	}
	done := 0
	for _, wave := range waves(v.objects) {
		for _, o := range wave {
			var got, want any
			_, _ = kjson.UnmarshalCaseSensitivePreserveInts(back.objects[done].data, &got), o.decode(&want)
			if done++; !reflect.DeepEqual(got, want) {
				t.Fatalf("got %s, want %s", back.objects[done-1].data, o.data)
			}
		}
	}
}

func TestAnyStringSurvivesAnExport(t *testing.T) {
	pieces := []string{
		"", " ", "\n", "\r", "\t", "---", "...", "#", ":", "- ", "<<", "=", "~", "y", "null", "0x1", "1e3", "1_0", "2019-01-02",
		"%", "&", "*", "!", "|", "'", `"`, `\`, "{", "\x00", "\x7f", "\u0085", "\u2028", "\ufeff", "é", "😀",
	}
	random := rand.New(rand.NewPCG(1, 2))
	text := func() (s string) {
		for range 1 + random.IntN(1+random.IntN(5)) {
			s += pieces[random.IntN(len(pieces))]
		}
		return s
	}
	for range 1000 {
		data, _ := json.Marshal(map[string]any{
			"apiVersion": "v1", "kind": "A", "metadata": map[string]any{"name": "a"},
			"spec": map[string]any{text(): map[string]any{text(): []any{1.5, random.Int64()}}, text(): text()},
		})
		o, err := parseObject(data, (&object{}).TypeMeta)
		if err != nil {
			t.Fatal(err)
		}
		wantRoundTrip(t, &Inventory{objects: []*object{o}})
	}
}

func FuzzReadFiles(f *testing.F) {
	f.Add(firstYAML + "---\n" + secondYAML)
	f.Add("[" + firstJSON + "]" + secondJSON)
	f.Add("kind: NodeList\napiVersion: v1\nitems:\n- &a {metadata: {name: a}}\n- *a\n")
	f.Fuzz(func(t *testing.T, text string) {
		if v, err := ReadFiles([]string{"-"}, strings.NewReader(text)); err == nil {
			wantRoundTrip(t, v)
		}
	})
}
