package schema

import (
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/managedfields"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

// The tables fall behind when k8s.io/api is upgraded without running go generate.
func TestTablesHaveEveryFieldOfEveryStableType(t *testing.T) {
	structs := map[string]reflect.Type{}
	for name, goType := range scheme.Scheme.AllKnownTypes() {
		if name.Version == "v1" || name.Version == "v2" {
			gatherStructs(goType, structs)
		}
	}
	if len(structs) < 500 {
		t.Fatalf("only %d types were found", len(structs))
	}
	var names []string
	for name := range structs {
		names = append(names, name)
	}
	for _, dialect := range []Dialect{V2, V3} {
		definitions, err := Definitions(dialect, names)
		if err != nil {
			t.Fatal(err)
		}
		expectFields(t, definitions, structs, `"%s":{`)
	}
	expectFields(t, rows(mergeTypes), structs, `"name":"%s"`)
}

func gatherStructs(t reflect.Type, structs map[string]reflect.Type) {
	switch t.Kind() {
	case reflect.Pointer, reflect.Slice, reflect.Map:
		gatherStructs(t.Elem(), structs)
	case reflect.Struct:
		name := Name(reflect.New(t).Interface())
		if strings.HasPrefix(name, "io.k8s.api.") && structs[name] == nil {
			structs[name] = t
			for field := range t.Fields() {
				gatherStructs(field.Type, structs)
			}
		}
	}
}

func expectFields(t *testing.T, table map[string]string, structs map[string]reflect.Type, pattern string) {
	t.Helper()
	for name, goType := range structs {
		for field := range goType.Fields() {
			tag, _, _ := strings.Cut(field.Tag.Get("json"), ",")
			if tag != "" && tag != "-" && !strings.Contains(table[name], strings.Replace(pattern, "%s", tag, 1)) {
				t.Errorf("%s lacks %s: run go generate in this package", name, tag)
			}
		}
	}
}

func TestMergeTypesEqualThoseOfTheOpenAPIDefinitions(t *testing.T) {
	volume := &corev1.PersistentVolume{}
	const manifest = `{"apiVersion":"v1","kind":"PersistentVolume",
		"metadata":{"finalizers":["a"],"ownerReferences":[{"uid":"u"}],"labels":{"a":"b"}},
		"spec":{"claimRef":{"name":"granular"},"csi":{"nodeStageSecretRef":{"name":"atomic"}},"accessModes":["a"]}}`
	if err := json.Unmarshal([]byte(manifest), volume); err != nil {
		t.Fatal(err)
	}
	definitions, err := Definitions(V3, []string{Name(volume)})
	if err != nil {
		t.Fatal(err)
	}
	models := map[string]*spec.Schema{}
	for name, text := range definitions {
		models[name] = &spec.Schema{}
		if err := json.Unmarshal([]byte(text), models[name]); err != nil {
			t.Fatal(err)
		}
	}
	models[Name(volume)].AddExtension("x-kubernetes-group-version-kind",
		[]any{map[string]any{"group": "", "version": "v1", "kind": "PersistentVolume"}})

	want := must(must(must(managedfields.NewTypeConverter(models, false)).ObjectToTyped(volume)).ToFieldSet())
	got := must(must(must(MergeType(volume)).FromStructured(volume)).ToFieldSet())
	if !got.Equals(want) {
		t.Errorf("got\n%s\nwant\n%s", got, want)
	}
}

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}
