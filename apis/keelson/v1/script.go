package v1

import (
	admission "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/kind"
)

// ConversionScriptAnnotation, on a CustomResourceDefinition, names the Script that converts between its versions.
const ConversionScriptAnnotation = "keelson.dev/conversion-script"

// Script is JavaScript that the server runs to mutate, validate or convert objects.
type Script struct {
	metav1.TypeMeta   `json:",inline" doc:"JavaScript that the server runs to mutate, validate or convert objects."`
	metav1.ObjectMeta `json:"metadata"`

	Spec ScriptSpec `json:"spec" doc:"The code, and the writes that it is for."`
}

// DeepCopyObject implements runtime.Object.
func (s *Script) DeepCopyObject() runtime.Object { return kind.Copy(s) }

// ScriptSpec is a script's code, and the writes that it is for. Those are chosen as a webhook's are.
type ScriptSpec struct {
	Source         string `json:"source" doc:"Defines one or more of the functions mutate, validate and convert."`
	TimeoutSeconds *int32 `json:"timeoutSeconds,omitempty" doc:"Bounds each run, from 1 to 10. The default is 2."`

	Rules             []admission.RuleWithOperations `json:"rules,omitempty" doc:"The writes that mutate and validate see."`
	MatchPolicy       *admission.MatchPolicyType     `json:"matchPolicy,omitempty" doc:"Equivalent, the default, matches other versions too; Exact does not."`
	NamespaceSelector *metav1.LabelSelector          `json:"namespaceSelector,omitempty" doc:"Narrows the rules by the namespace's labels."`
	ObjectSelector    *metav1.LabelSelector          `json:"objectSelector,omitempty" doc:"Narrows the rules by the object's labels."`
	MatchConditions   []admission.MatchCondition     `json:"matchConditions,omitempty" patchMergeKey:"name" doc:"Narrow the rules by CEL."`

	FailurePolicy      *admission.FailurePolicyType      `json:"failurePolicy,omitempty" doc:"What becomes of a write if a run fails: Fail, the default, or Ignore."`
	ReinvocationPolicy *admission.ReinvocationPolicyType `json:"reinvocationPolicy,omitempty" doc:"IfNeeded runs mutate again if the object changes after it. The default is Never."`
}
