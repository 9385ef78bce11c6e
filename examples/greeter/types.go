package greeter

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// Greeting asks for a ConfigMap of its own name that greets someone.
type Greeting struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`

	Spec   GreetingSpec   `json:"spec"`
	Status GreetingStatus `json:"status"`
}

// GreetingSpec says whom to greet, and how.
type GreetingSpec struct {
	Name       string `json:"name"`
	Salutation string `json:"salutation,omitempty"`
}

// GreetingStatus says which generation the ConfigMap shows.
type GreetingStatus struct {
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
}

// GreetingList is a list of Greetings.
type GreetingList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`

	Items []Greeting `json:"items"`
}

// DeepCopyObject implements runtime.Object.
func (g *Greeting) DeepCopyObject() runtime.Object {
	out := *g
	g.DeepCopyInto(&out.ObjectMeta)
	return &out
}

// DeepCopyObject implements runtime.Object.
func (l *GreetingList) DeepCopyObject() runtime.Object {
	out := &GreetingList{TypeMeta: l.TypeMeta, ListMeta: *l.DeepCopy(), Items: slices.Clone(l.Items)}
	for i := range l.Items {
		l.Items[i].DeepCopyInto(&out.Items[i].ObjectMeta)
	}
	return out
}

// NewScheme returns the built-in kinds and Greeting.
func NewScheme() (*runtime.Scheme, error) {
	s, version := runtime.NewScheme(), schema.GroupVersion{Group: "example.com", Version: "v1"}
	s.AddKnownTypes(version, &Greeting{}, &GreetingList{})
	metav1.AddToGroupVersion(s, version)
	return s, scheme.AddToScheme(s)
}
