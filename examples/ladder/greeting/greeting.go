// Package greeting is the ladder's kind in Go. The same definition runs inside Keelson and in a server of its own.
package greeting

import (
	"cmp"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation/field"

	"github.com/keelson-io/keelson/kind"
)

// Greeting is the version that is stored.
type Greeting struct {
	metav1.TypeMeta   `json:",inline" doc:"Greeting asks for someone to be greeted."`
	metav1.ObjectMeta `json:"metadata"`

	Spec   Spec   `json:"spec" doc:"Whom to greet, and how."`
	Status Status `json:"status,omitzero" doc:"What has been said."`
}

// Spec says whom to greet, and how.
type Spec struct {
	Name       string `json:"name" doc:"Whom to greet."`
	Salutation string `json:"salutation,omitempty" doc:"The word to greet with. The default is Hello."`
}

// Status says what has been said.
type Status struct {
	Message string `json:"message,omitempty" doc:"The last words that were said."`
}

// DeepCopyObject implements runtime.Object.
func (g *Greeting) DeepCopyObject() runtime.Object { return kind.Copy(g) }

// Kinds returns both versions of Greeting.
func Kinds() []*kind.Kind {
	v1 := kind.Stored(kind.Names{
		GroupVersion: schema.GroupVersion{Group: "ladder.example.com", Version: "v1"},
		Kind:         "Greeting", Plural: "greetings", ShortNames: []string{"greet"}, Namespaced: true,
	}, kind.Rules[*Greeting]{
		Default:  func(g *Greeting) { g.Spec.Salutation = cmp.Or(g.Spec.Salutation, "Hello") },
		Validate: validate,
		Parts:    []kind.Part[*Greeting]{{Name: "status"}},
		Actions:  []*kind.Kind{kind.Acting(kind.Names{Kind: "Say", Plural: "say"}, say)},
		Fields:   map[string]func(*Greeting) string{"spec.name": func(g *Greeting) string { return g.Spec.Name }},
		Columns:  []kind.Column[*Greeting]{{Name: "Salutation", Cell: func(g *Greeting, _ time.Time) any { return g.Spec.Salutation }}},
	})
	return []*kind.Kind{v1, v1beta1(v1)}
}

func validate(g, _ *Greeting) field.ErrorList {
	switch at := field.NewPath("spec", "name"); g.Spec.Name {
	case "":
		return field.ErrorList{field.Required(at, "")}
	case g.Spec.Salutation:
		return field.ErrorList{field.Invalid(at, g.Spec.Name, "must differ from the salutation")}
	}
	return nil
}
