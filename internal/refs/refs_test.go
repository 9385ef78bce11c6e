package refs

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/fieldpath"
	"github.com/keelson-io/keelson/kind"
)

func TestAReferenceIsCompletedByItsDeclaration(t *testing.T) {
	for _, c := range []struct{ to, value, want string }{
		{"secrets", `a`, "secrets /a"},
		{"secrets", `""`, ""},
		{"secrets", `7`, ""},
		{"secrets", `{name: a, namespace: other, optional: true}`, "secrets other/a optional"},
		{"secrets jobs.batch", `{name: a}`, "secrets /a"},
		{"secrets jobs.batch", `{name: a, resource: jobs}`, "jobs.batch /a"},
		{"secrets jobs.batch", `{name: a, group: batch}`, "jobs.batch /a"},
		{"secrets jobs.batch", `{name: a, group: "", resource: jobs}`, "jobs /a"},
		{"", `{name: a, resource: pods}`, "pods /a"},
		{"", `{name: a, apiVersion: apps/v1, kind: Deployment}`, "Deployment.apps /a"},
		{"", `{name: a, apiVersion: v1, kind: Pod}`, "Pod /a"},
		{"", `{name: a, apiGroup: batch, kind: Job}`, "Job.batch /a"},
		{"", `{name: a, group: [x], kind: Job}`, "Job /a"},
	} {
		var object map[string]any
		if err := yaml.Unmarshal([]byte("ref: "+c.value), &object); err != nil {
			t.Fatal(err)
		}
		var got string
		for _, f := range Find([]kind.Reference{{Field: "ref", To: strings.Fields(c.to)}}, object) {
			if got += fmt.Sprintf("%s %s/%s", f.Type(), f.Namespace, f.Name); f.Optional {
				got += " optional"
			}
		}
		if got != c.want {
			t.Errorf("%s to %q: got %q, want %q", c.value, c.to, got, c.want)
		}
	}
}

func FuzzDeclarationsSurviveTheirAnnotation(f *testing.F) {
	for _, seed := range []string{"", "\ufeff# none\r\n- field: a[*].b\r\n  to: [secrets]\r\n", `[{"field":"a","mustExist":true}]`, "- {feild: a}", "a: &a b"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		declarations, err := Parse(text)
		if err != nil || len(Check(declarations, func(fieldpath.Path) Shape { return Named })) > 0 {
			return
		}
		if again, err := Parse(Annotate(declarations)); err == nil && !reflect.DeepEqual(Annotate(again), Annotate(declarations)) {
			t.Errorf("%q became %v, and then %v", text, declarations, again)
		}
	})
}
