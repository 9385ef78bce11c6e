package main

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	aggregatoropenapi "k8s.io/kube-aggregator/pkg/generated/openapi"
	"k8s.io/kube-openapi/pkg/common"
	"k8s.io/kube-openapi/pkg/validation/spec"
)

var v1 = schema.GroupVersion{Group: "ladder.example.com", Version: "v1"}

// Greeting is the ladder's kind. It is its own internal version.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec struct {
		Name       string `json:"name"`
		Salutation string `json:"salutation,omitempty"`
	} `json:"spec"`
	Status struct {
		Message string `json:"message,omitempty"`
	} `json:"status,omitzero"`
}

// GreetingList is a list of Greetings.
type GreetingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`

	Items []Greeting `json:"items"`
}

// The generic server asks for these of every type. Larger projects generate them.

func (g *Greeting) DeepCopyObject() runtime.Object {
	copied := *g
	copied.ObjectMeta = *g.DeepCopy()
	return &copied
}

func (l *GreetingList) DeepCopyObject() runtime.Object {
	copied := &GreetingList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range copied.Items {
		copied.Items[i].ObjectMeta = *l.Items[i].DeepCopy()
	}
	return copied
}

func (Greeting) OpenAPIModelName() string     { return "com.example.ladder.v1.Greeting" }
func (GreetingList) OpenAPIModelName() string { return "com.example.ladder.v1.GreetingList" }

func newScheme() *runtime.Scheme {
	scheme := runtime.NewScheme()
	scheme.AddKnownTypes(v1, &Greeting{}, &GreetingList{})
	scheme.AddKnownTypes(schema.GroupVersion{Group: v1.Group, Version: runtime.APIVersionInternal}, &Greeting{}, &GreetingList{})
	metav1.AddToGroupVersion(scheme, v1)
	metav1.AddToGroupVersion(scheme, schema.GroupVersion{Version: "v1"})
	scheme.AddTypeDefaultingFunc(&Greeting{}, func(obj any) {
		if g := obj.(*Greeting); g.Spec.Salutation == "" {
			g.Spec.Salutation = "Hello"
		}
	})
	_ = scheme.SetVersionPriority(v1) // One version has no order to get wrong.
	return scheme
}

// definitions borrows those of the common types from another project.
func definitions(ref common.ReferenceCallback) map[string]common.OpenAPIDefinition {
	type members = map[string]spec.Schema
	object := func(m members) spec.Schema {
		return spec.Schema{SchemaProps: spec.SchemaProps{Type: []string{"object"}, Properties: m}}
	}
	named := func(name string) spec.Schema { return spec.Schema{SchemaProps: spec.SchemaProps{Ref: ref(name)}} }
	text := *spec.StringProperty()
	greeting := Greeting{}.OpenAPIModelName()
	objectMeta, listMeta := metav1.ObjectMeta{}.OpenAPIModelName(), metav1.ListMeta{}.OpenAPIModelName()

	all := aggregatoropenapi.GetOpenAPIDefinitions(ref)
	all[greeting] = common.OpenAPIDefinition{Dependencies: []string{objectMeta}, Schema: object(members{
		"apiVersion": text, "kind": text, "metadata": named(objectMeta),
		"spec": object(members{"name": text, "salutation": text}), "status": object(members{"message": text}),
	})}
	all[GreetingList{}.OpenAPIModelName()] = common.OpenAPIDefinition{Dependencies: []string{greeting, listMeta}, Schema: object(members{
		"apiVersion": text, "kind": text, "metadata": named(listMeta), "items": *spec.ArrayProperty(new(named(greeting))),
	})}
	return all
}
