package crd

import (
	"context"
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apiextensions-apiserver/pkg/apihelpers"
	v1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/keelson-io/keelson/internal/untyped"
	"github.com/keelson-io/keelson/internal/webhook"
	"github.com/keelson-io/keelson/kind"
)

func outlineOf(t testing.TB, def definition, revision int) *Outline {
	data, err := json.Marshal(def)
	if err != nil {
		t.Fatal(err)
	}
	o, err := ReadOutline(func() []byte { return data }, int64(revision))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func named(names v1.CustomResourceDefinitionNames) definition {
	return &v1.CustomResourceDefinition{
		ObjectMeta: metav1.ObjectMeta{Name: names.Plural + ".a.example"},
		Spec:       v1.CustomResourceDefinitionSpec{Group: "a.example", Names: names},
	}
}

func TestWhatIsServedAtOnceIsWhatWillBeEstablished(t *testing.T) {
	for seed := range uint64(100) {
		random := rand.New(rand.NewPCG(seed, 0))
		word := func() string { return fmt.Sprint("w", random.IntN(14)) }
		var defs []definition
		for i := range 5 {
			defs = append(defs, named(v1.CustomResourceDefinitionNames{
				Plural: fmt.Sprint("w", i), Singular: word(), ShortNames: []string{word()}, Kind: word(), ListKind: word(),
			}))
		}
		served := func() (revisions []int64) {
			var outlines []*Outline
			for i, def := range defs {
				outlines = append(outlines, outlineOf(t, def, i))
			}
			for _, o := range InForce(outlines) {
				revisions = append(revisions, o.Revision)
			}
			return revisions
		}
		first := served()
		for i, def := range defs {
			def.Status, _ = Settle(def, defs, time.Now())
			if apihelpers.IsCRDConditionTrue(def, v1.Established) != slices.Contains(first, int64(i)) || !slices.Equal(served(), first) {
				t.Fatalf("seed %d: %v were served, then %v, once %s had the status %+v", seed, first, served(), def.Name, def.Status)
			}
		}
	}
}

func TestNamesAreGrantedOneByOneAndAKindStaysEstablished(t *testing.T) {
	first := named(v1.CustomResourceDefinitionNames{Plural: "as", Singular: "a", Kind: "A", ListKind: "AList"})
	second := named(v1.CustomResourceDefinitionNames{
		Plural: "bs", Singular: "b", Kind: "B", ListKind: "BList", ShortNames: []string{"bb"},
	})
	all := []definition{first, second}
	for _, def := range all {
		def.Status, _ = Settle(def, all, time.Now())
	}
	second.Spec.Names.ShortNames, second.Spec.Names.Categories = []string{"free", "a"}, []string{"new"}
	second.Status, _ = Settle(second, all, time.Now())
	has, accepted := second.Status.AcceptedNames, findCondition(&second.Status, v1.NamesAccepted)
	if fmt.Sprint(has.ShortNames, has.Categories) != "[bb] [new]" || accepted.Reason != "ShortNamesConflict" ||
		!strings.Contains(accepted.Message, `"a"`) || !apihelpers.IsCRDConditionTrue(second, v1.Established) {
		t.Errorf("got %+v", second.Status)
	}
	if _, changed := Settle(second, all, time.Now().Add(time.Hour)); changed {
		t.Error("a settled status changed again")
	}
}

func twoVersions() definition {
	def := named(v1.CustomResourceDefinitionNames{Plural: "as", Kind: "A"})
	schema := &v1.CustomResourceValidation{OpenAPIV3Schema: &v1.JSONSchemaProps{Type: "object", XPreserveUnknownFields: new(true)}}
	def.Spec.Versions = []v1.CustomResourceDefinitionVersion{{Name: "v1", Storage: true, Schema: schema}, {Name: "v2", Schema: schema}}
	def.Spec.Conversion = &v1.CustomResourceConversion{Strategy: v1.WebhookConverter, Webhook: &v1.WebhookConversion{
		ClientConfig: &v1.WebhookClientConfig{}, ConversionReviewVersions: []string{"v1beta1"},
	}}
	return def
}

func TestASchemaIsReadOnFirstUseAndKeptOnlyForObjects(t *testing.T) {
	o, reads := outlineOf(t, twoVersions(), 1), 0
	stored := o.stored
	o.stored = func() []byte { reads++; return stored() }
	definition := o.Kinds(Converters{})[0].Definition
	for i, want := range []int{0, 1, 2, 2} {
		if reads != want {
			t.Errorf("before step %d the schema was read %d times, want %d", i, reads, want)
		}
		var err error
		if i == 0 {
			_, err = definition.OpenAPI(3, "#/meta")
		} else {
			_, err = definition.Prune(&untyped.Object{})
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

func FuzzAConvertersAnswerNeverChangesWhichObjectItIs(f *testing.F) {
	const start = `{"response":{"result":{"status":"Success"},"convertedObjects":[`
	f.Add(start + `{"apiVersion":"a.example/v2","kind":"A","metadata":{"name":"a","labels":null,"generation":9},"n":1}]}}`)
	f.Add(start + `{"apiVersion":"a.example/v2","kind":"A","metadata":{"name":"a","labels":[]}}]}}`)
	f.Add(start + `null]}}`)
	f.Add(`<html>`)
	o := outlineOf(f, twoVersions(), 1)
	f.Fuzz(func(t *testing.T, answer string) {
		kinds := o.Kinds(Converters{Post: func(context.Context, webhook.Target, webhook.Limits, []byte) ([]byte, error) {
			return []byte(answer), nil
		}})
		obj, err := kind.Convert(t.Context(), &untyped.Object{ObjectMeta: metav1.ObjectMeta{Name: "a", Generation: 1}}, kinds[0], kinds[1])
		if err == nil && (obj.GetName() != "a" || obj.GetGeneration() != 1 || obj.(custom).Fields["metadata"] != nil) {
			t.Errorf("got %+v", obj)
		}
	})
}

func TestABrokenRuleNamesTheTypeThatItIsOn(t *testing.T) {
	def := twoVersions()
	if err := yaml.Unmarshal([]byte(`
type: object
x-kubernetes-validations: [{rule: "false", message: root}, {rule: "false", message: within, fieldPath: .text}]
properties:
  text: {type: string}
  lists:
    type: object
    additionalProperties:
      type: array
      x-kubernetes-validations: [{rule: "false", message: list}]
      items: {type: integer, x-kubernetes-validations: [{rule: "false", message: item}]}
`), def.Spec.Versions[0].Schema.OpenAPIV3Schema); err != nil {
		t.Fatal(err)
	}
	obj := &untyped.Object{Fields: object{"text": "a", "lists": object{"a.b": []any{int64(1)}}}}
	const want = `[<nil>: Invalid value: "object": root text: Invalid value: "object": within ` +
		`lists[a.b]: Invalid value: "array": list lists[a.b][0]: Invalid value: "integer": item]`
	if got := fmt.Sprint(outlineOf(t, def, 1).Kinds(Converters{})[0].Validate(obj, nil)); got != want {
		t.Errorf("got %s", got)
	}
}
