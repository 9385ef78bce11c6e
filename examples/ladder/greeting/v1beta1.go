package greeting

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// GreetingV1beta1 is the older version, which says "who" for "name".
type GreetingV1beta1 struct { //nolint:revive // It is named for its kind and version.
	metav1.TypeMeta   `json:",inline" doc:"Greeting asks for someone to be greeted."`
	metav1.ObjectMeta `json:"metadata"`

	Spec   SpecV1beta1 `json:"spec" doc:"Whom to greet, and how."`
	Status Status      `json:"status,omitzero" doc:"What has been said."`
}

// SpecV1beta1 says whom to greet, and how.
type SpecV1beta1 struct {
	Who        string `json:"who" doc:"Whom to greet."`
	Salutation string `json:"salutation,omitempty" doc:"The word to greet with. The default is Hello."`
}

// DeepCopyObject implements runtime.Object.
func (g *GreetingV1beta1) DeepCopyObject() runtime.Object { return kind.Copy(g) }

// v1beta1 needs no rules of its own: those of v1 see its objects converted.
func v1beta1(v1 *kind.Kind) *kind.Kind {
	names := v1.Names
	names.Version = "v1beta1"
	return kind.Converted(names, kind.Rules[*GreetingV1beta1]{}, v1,
		func(g *GreetingV1beta1) *Greeting {
			return &Greeting{Spec: Spec{Name: g.Spec.Who, Salutation: g.Spec.Salutation}, Status: g.Status}
		},
		func(g *Greeting) *GreetingV1beta1 {
			return &GreetingV1beta1{Spec: SpecV1beta1{Who: g.Spec.Name, Salutation: g.Spec.Salutation}, Status: g.Status}
		})
}
