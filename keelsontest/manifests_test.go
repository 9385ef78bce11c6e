package keelsontest

import (
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"k8s.io/apimachinery/pkg/util/json"
)

const crdKind = "CustomResourceDefinition"

// Folder returns a new folder with files, given as name and content in turn. The package's other tests use it too.
func Folder(t testing.TB, files ...string) string {
	dir := t.TempDir()
	for i := 0; i < len(files); i += 2 {
		if err := os.WriteFile(filepath.Join(dir, files[i]), []byte(files[i+1]), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestFilesAsPeopleSaveThemReadLikeCleanOnes(t *testing.T) {
	want, err := readManifests([]string{"testdata"}, crdKind)
	if err != nil || len(want) != 1 {
		t.Fatal(want, err)
	}
	data, _ := os.ReadFile("testdata/widgets.yaml")
	clean := string(data)
	data, _ = json.Marshal(want[0].Object)
	asJSON := string(data)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, files := range map[string][]string{
		"byte order mark":     {"a.yaml", "\ufeff---\n" + clean},
		"UTF-16":              {"a.yaml", wide},
		"CRLF":                {"a.yml", strings.ReplaceAll("---\n"+clean+"---\n", "\n", "\r\n")},
		"empty documents":     {"a.yaml", "# licence\n---\n--- # next\n" + clean + "...\n---\n# end"},
		"no last newline":     {"A.YAML", strings.TrimSpace(clean)},
		"JSON":                {"a.json", "\ufeff" + strings.ReplaceAll(asJSON, `,"`, ",\r\n\t\"")},
		"a List":              {"a.json", `{"kind":"List","items":[null,` + asJSON + `]}`},
		"the later one":       {"a.yaml", strings.Replace(clean, "Cluster", "Namespaced", 1), "b.yaml", clean},
		"beside other things": {"a.yaml", clean, "kustomization.yaml", "resources: [a.yaml]", "patch.yaml", "- op: add", "empty.yaml", ""},
		"beside litter":       {"a.yaml", clean, "._a.yaml", "\x00\x05", "a.yaml~", "{", "README.md", "a: b: c"},
	} {
		got, err := readManifests([]string{Folder(t, files...)}, crdKind)
		if err != nil || len(got) != 1 || !reflect.DeepEqual(got[0].Object, want[0].Object) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}
