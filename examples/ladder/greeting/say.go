package greeting

import (
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// Say is the body of the action greetings/NAME/say, and its answer.
type Say struct {
	metav1.TypeMeta   `json:",inline" doc:"Say utters a Greeting, and notes that in its status."`
	metav1.ObjectMeta `json:"metadata"`

	Message string `json:"message,omitempty" doc:"In the answer, what was said."`
}

// DeepCopyObject implements runtime.Object.
func (s *Say) DeepCopyObject() runtime.Object { return kind.Copy(s) }

func say(c *kind.Call, _ *Say) (runtime.Object, error) {
	const greetings = "greetings.ladder.example.com"
	shared, err := kind.Get[*Greeting](c, greetings, c.Namespace, c.Name)
	if err != nil {
		return nil, err
	}
	g := kind.Copy(shared)
	g.Status.Message = g.Spec.Salutation + ", " + g.Spec.Name + "!"
	return &Say{Message: g.Status.Message}, c.Put(greetings, g)
}
