package api_test

import (
	"os"
	"strings"
	"testing"

	"github.com/keelson-io/keelson"
)

func TestAnErrorAboutASecretNamesThePlaceAndTheCause(t *testing.T) {
	admin, _ := startGuarded(t, keelson.Config{})
	const apply, typed = secrets + "/s?fieldManager=m", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s"},`
	for want, r := range map[string]struct{ method, path, body, header string }{
		"illegal base64 data at input byte 2": {"POST", secrets, typed + `"data":{"k":"ab!d"}}`, asYAML},
		"cannot unmarshal number into":        {"POST", secrets, typed + `"stringData":{"pin":1234}}`, asYAML},
		"Secret.stringData":                   {"PATCH", apply, typed + `"stringData":{"pin":1234}}`, applyPatch},
		"the JSON is malformed at byte 9":     {"POST", secrets, `{"data":x}`, "Content-Type: application/json"},
		"the YAML is malformed at line 2":     {"POST", secrets, "stringData:\n  k: a: b\n", asYAML},
		`unknown field "strngData"`:           {"PATCH", apply, typed + `"strngData":{}}`, applyPatch},
		`must have the apiVersion "v1"`:       {"PATCH", apply, `{"metadata":{"name":"s"}}`, applyPatch},
	} {
		got := admin.Must(400, r.method, r.path, r.body, r.header).At("message")
		if !strings.Contains(got, want) || strings.Contains(got, "1234") {
			t.Errorf("%s: got %q, want %q", r.body, got, want)
		}
	}
}

func TestBackupsAndImportsAreAuditedHoweverTheirPathsAreSpelt(t *testing.T) {
	log := auditing(t, "rules: [{level: Metadata, nonResourceURLs: [/keelson/v1/backup, /keelson/v1/import]}]")
	admin, _ := startGuarded(t, keelson.Config{Audit: log})
	admin.Must(200, "GET", "/keelson/v1/backup/", "")
	admin.Must(200, "POST", "//keelson/v1/import", `{"apiVersion":"v1","kind":"Secret","metadata":{"name":"s","namespace":"default"}}`)
	must(0, admin.Stop())
	written := string(must(os.ReadFile(log.Path)))
	for _, want := range []string{
		`"requestURI":"/keelson/v1/backup/"`, `"objectRef":{"resource":"secrets","namespace":"default","name":"s"`,
	} {
		if !strings.Contains(written, want) {
			t.Errorf("the log lacks %s:\n%s", want, written)
		}
	}
}
