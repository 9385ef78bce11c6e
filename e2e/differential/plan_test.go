package differential

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func widgetRoot(t *testing.T) *field {
	t.Helper()
	kinds, err := parseSchemas([]byte(`{"components": {"schemas": {
		"x.Widget": {"x-kubernetes-group-version-kind": [{"version": "v1", "kind": "Widget"}], "properties": {
			"metadata": {"type": "object"},
			"spec": {"allOf": [{"$ref": "#/components/schemas/x.Spec"}]}}},
		"x.Spec": {"type": "object", "properties": {
			"size": {"type": "integer"}, "at": {"type": "string"}, "clusterIP": {"type": "string"},
			"parts": {"type": "array", "items": {"$ref": "#/components/schemas/x.Part"}}}},
		"x.Part": {"type": "object", "required": ["name"], "properties": {
			"name": {"type": "string"}, "mode": {"type": "string", "enum": ["On", "Off"]},
			"inner": {"$ref": "#/components/schemas/x.Part"}}}}}}`))
	must(t, err)
	return &field{schema: kinds[metav1.GroupVersionKind{Version: "v1", Kind: "Widget"}]}
}

func TestAPlanChangesEveryFieldAloneAndGraftsThoseThatSeedsLack(t *testing.T) {
	l, err := loadLibrary(fstest.MapFS{
		"examples/a.yaml": {Data: []byte("Sizes: [{at: noon}, {size: 3}]")},
		"seeds/a.yaml":    {Data: []byte("{apiVersion: v1, kind: Widget, spec: {$each: Sizes, clusterIP: None}}")},
	})
	must(t, err)
	r := &resource{APIResource: metav1.APIResource{Name: "widgets", Kind: "Widget"}, apiVersion: "v1"}
	fields := widgetRoot(t).descendants()
	p := newPlan(l, r, l.seeds(r), fields)

	var sent []string
	for _, trial := range p.trials {
		sent = append(sent, fmt.Sprintf("%s %s", trial.via, encode(valueAt(trial.applyTo(trial.seed.object), place{"spec"}))))
	}
	for _, want := range []string{
		`create {"at":"noon","clusterIP":"None"}`,
		`create {"at":"","clusterIP":"None"}`,
		`create {"clusterIP":"None"}`,
		`create {"clusterIP":"None","size":-1}`,
		`update {"clusterIP":"None","size":4}`,
		`create {"at":"noon","clusterIP":"None","parts":[{"mode":"Off","name":"sample"}]}`,
		`create {"at":"noon","clusterIP":"None","parts":[{"name":"sample"},{"name":"sample"}]}`,
		`update {"at":"noon","clusterIP":"None","parts":[{"inner":{"name":"sample"},"name":"sample"}]}`,
	} {
		if !slices.Contains(sent, want) {
			t.Errorf("no trial sends %s", want)
		}
	}
	for _, f := range fields {
		if len(p.bases[f]) == 0 {
			t.Errorf("no trial sends a valid %s", f)
		}
	}
}

func TestEveryEachInTestdataNamesExamples(t *testing.T) {
	l, err := loadLibrary(os.DirFS("testdata"))
	must(t, err)
	for _, document := range l.documents {
		if len(l.expand(document)) == 0 {
			t.Errorf("no seed comes of %s", encode(document))
		}
	}
	for name, examples := range l.examples {
		for _, example := range examples {
			if len(l.expand(example)) == 0 {
				t.Errorf("nothing comes of the %s example %s", name, encode(example))
			}
		}
	}
}

func TestACacheAnswersFromItsFileWithoutStartingTheServer(t *testing.T) {
	file := filepath.Join(t.TempDir(), "folder", "answers.gz")
	start := func() (*server, error) { return nil, os.ErrInvalid }
	// Both are open before either saves, as in two runs at once.
	var caches []*cache
	for _, url := range []string{"/one", "/two"} {
		c, err := openCache(file, start)
		must(t, err)
		c.answers[question{url: url}.id()], c.grown = answer{Code: 200, Body: []byte(url)}, true
		caches = append(caches, c)
	}
	for _, c := range caches {
		must(t, c.save())
	}
	c, err := openCache(file, start)
	must(t, err)
	for _, url := range []string{"/one", "/two"} {
		if a, err := c.ask(t.Context(), question{url: url}); err != nil || string(a.Body) != url {
			t.Errorf("%s: got %q, %v", url, a.Body, err)
		}
	}
	if _, err := c.ask(t.Context(), question{url: "/new"}); err == nil {
		t.Error("a new question did not go to the server")
	}
}
