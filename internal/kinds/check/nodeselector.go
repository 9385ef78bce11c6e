package check

import (
	"fmt"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// NodeTerms requires a node selector to have terms, and valid ones.
func (a At) NodeTerms(selector *corev1.NodeSelector) {
	terms := a.Field("nodeSelectorTerms")
	terms.Present(len(selector.NodeSelectorTerms) > 0)
	for i, term := range selector.NodeSelectorTerms {
		terms.Index(i).NodeTerm(term, true)
	}
}

// NodeTerm requires a valid term of a node selector. With labelValues, its values must be ones that a label can have.
func (a At) NodeTerm(term corev1.NodeSelectorTerm, labelValues bool) {
	for i, requirement := range term.MatchExpressions {
		at := a.Field("matchExpressions").Index(i)
		at.Field("key").Is(requirement.Key, content.IsLabelKey)
		at.nodeLabelOperator(requirement)
		for j, value := range requirement.Values {
			if labelValues {
				at.Field("values").Index(j).Is(value, content.IsLabelValue)
			}
		}
	}
	for i, requirement := range term.MatchFields {
		a.Field("matchFields").Index(i).nodeField(requirement)
	}
}

func (a At) nodeLabelOperator(r corev1.NodeSelectorRequirement) {
	values := a.Field("values")
	switch r.Operator {
	case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
		values.Present(len(r.Values) > 0)
	case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
		if len(r.Values) > 0 {
			values.Forbidden(fmt.Sprintf("the operator %s takes no values", r.Operator))
		}
	case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
		if len(r.Values) != 1 {
			values.Required(fmt.Sprintf("the operator %s takes exactly one value", r.Operator))
		}
	default:
		a.Field("operator").Invalid(r.Operator, "must be In, NotIn, Exists, DoesNotExist, Gt or Lt")
	}
}

func (a At) nodeField(r corev1.NodeSelectorRequirement) {
	if r.Operator != corev1.NodeSelectorOpIn && r.Operator != corev1.NodeSelectorOpNotIn {
		a.Field("operator").Invalid(r.Operator, "must be In or NotIn")
	} else if len(r.Values) != 1 {
		a.Field("values").Required("a field is compared with exactly one value")
	}
	if r.Key != metav1.ObjectNameField {
		a.Field("key").Invalid(r.Key, "must be "+metav1.ObjectNameField)
		return
	}
	for i, name := range r.Values {
		a.Field("values").Index(i).Is(name, content.IsDNS1123Subdomain)
	}
}

// NewerNodeLabel returns the label that has replaced a deprecated label of nodes, and "" for any other.
func NewerNodeLabel(key string) string {
	switch key {
	case "beta.kubernetes.io/arch":
		return corev1.LabelArchStable
	case "beta.kubernetes.io/os":
		return corev1.LabelOSStable
	case corev1.LabelInstanceType:
		return corev1.LabelInstanceTypeStable
	case corev1.LabelFailureDomainBetaRegion:
		return corev1.LabelTopologyRegion
	case corev1.LabelFailureDomainBetaZone:
		return corev1.LabelTopologyZone
	case "node-role.kubernetes.io/master":
		return "node-role.kubernetes.io/control-plane"
	}
	return ""
}
