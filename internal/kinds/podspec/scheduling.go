package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
)

func (s *subject) checkScheduling(at check.At) {
	if len(s.NodeSelector) > 0 {
		at.Field("nodeSelector").Labels(s.NodeSelector)
	}
	CheckTolerations(at.Field("tolerations"), s.Tolerations)
	if s.PreemptionPolicy != nil {
		needsEnum(at.Field("preemptionPolicy"), *s.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
	gates := check.Unique[string]{}
	for i, gate := range s.SchedulingGates {
		at := at.Field("schedulingGates").Index(i)
		at.Is(gate.Name, isLabelKey)
		gates.Check(at, gate.Name)
	}
	if s.Affinity != nil {
		checkAffinity(at.Field("affinity"), s.Affinity)
	}
	if len(s.TopologySpreadConstraints) > 0 {
		checkSpread(at.Field("topologySpreadConstraints"), s.TopologySpreadConstraints)
	}
}

// CheckTolerations validates a list of tolerations.
func CheckTolerations(list check.At, tolerations []corev1.Toleration) {
	for i, t := range tolerations {
		at := list.Index(i)
		at.Field("key").Optional(t.Key, isLabelKey)
		if t.Key == "" && t.Operator != corev1.TolerationOpExists {
			at.Field("operator").Invalid(t.Operator, "must be Exists in a toleration without a key, which tolerates every taint")
		}
		switch t.Operator {
		case corev1.TolerationOpEqual, "":
			at.Field("operator").Optional(t.Value, content.IsLabelValue)
		case corev1.TolerationOpExists:
			if t.Value != "" {
				at.Field("operator").Invalid(t.Value, "Exists takes no value")
			}
		default:
			check.Enum(at.Field("operator"), t.Operator, corev1.TolerationOpEqual, corev1.TolerationOpExists)
		}
		if t.Effect == corev1.TaintEffectNoExecute {
			continue
		}
		if t.TolerationSeconds != nil {
			at.Field("effect").Invalid(t.Effect, "must be NoExecute in a toleration with tolerationSeconds")
		}
		if t.Effect != "" {
			check.Enum(at.Field("effect"), t.Effect,
				corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		}
	}
}

const (
	requiredField  = "requiredDuringSchedulingIgnoredDuringExecution"
	preferredField = "preferredDuringSchedulingIgnoredDuringExecution"
)

// podTerms is the terms of a podAffinity or of a podAntiAffinity, which have the same shape.
type podTerms struct {
	name string
	*corev1.PodAffinity
}

func podTermsOf(affinity *corev1.Affinity) []podTerms {
	if affinity == nil {
		return nil
	}
	both := []podTerms{{"podAffinity", affinity.PodAffinity}, {"podAntiAffinity", (*corev1.PodAffinity)(affinity.PodAntiAffinity)}}
	return slices.DeleteFunc(both, func(terms podTerms) bool { return terms.PodAffinity == nil })
}

func checkAffinity(at check.At, affinity *corev1.Affinity) {
	if node := affinity.NodeAffinity; node != nil {
		if required := node.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			terms := at.Field("nodeAffinity", requiredField, "nodeSelectorTerms")
			terms.Present(len(required.NodeSelectorTerms) > 0)
			for i, term := range required.NodeSelectorTerms {
				checkNodeTerm(terms.Index(i), term, true)
			}
		}
		for i, preferred := range node.PreferredDuringSchedulingIgnoredDuringExecution {
			at := at.Field("nodeAffinity", preferredField).Index(i)
			check.Between(at.Field("weight"), preferred.Weight, 1, 100)
			checkNodeTerm(at.Field("preference"), preferred.Preference, false)
		}
	}
	for _, terms := range podTermsOf(affinity) {
		for i, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
			checkPodTerm(at.Field(terms.name, requiredField).Index(i), term)
		}
		for i, preferred := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			at := at.Field(terms.name, preferredField).Index(i)
			check.Between(at.Field("weight"), preferred.Weight, 1, 100)
			checkPodTerm(at.Field("podAffinityTerm"), preferred.PodAffinityTerm)
		}
	}
}

// checkNodeTerm validates a choice of nodes. One that is only preferred may have values that no label can.
func checkNodeTerm(term check.At, t corev1.NodeSelectorTerm, required bool) {
	for i, r := range t.MatchExpressions {
		at := term.Field("matchExpressions").Index(i)
		at.Field("key").Is(r.Key, isLabelKey)
		switch r.Operator {
		case corev1.NodeSelectorOpIn, corev1.NodeSelectorOpNotIn:
			at.Field("values").Present(len(r.Values) > 0)
		case corev1.NodeSelectorOpExists, corev1.NodeSelectorOpDoesNotExist:
			forbid(at, "this operator takes no values", member{"values", len(r.Values) > 0})
		case corev1.NodeSelectorOpGt, corev1.NodeSelectorOpLt:
			needsOneValue(at, r)
		default:
			at.Field("operator").Invalid(r.Operator, "must be In, NotIn, Exists, DoesNotExist, Gt or Lt")
		}
		for j, value := range r.Values {
			if required {
				at.Field("values").Index(j).Is(value, content.IsLabelValue)
			}
		}
	}
	for i, r := range t.MatchFields {
		at := term.Field("matchFields").Index(i)
		if r.Operator == corev1.NodeSelectorOpIn || r.Operator == corev1.NodeSelectorOpNotIn {
			needsOneValue(at, r)
		} else {
			at.Field("operator").Invalid(r.Operator, "must be In or NotIn")
		}
		if r.Key != metav1.ObjectNameField {
			at.Field("key").Invalid(r.Key, "must be metadata.name")
			continue
		}
		for j, value := range r.Values {
			at.Field("values").Index(j).Is(value, isSubdomain)
		}
	}
}

func needsOneValue(at check.At, r corev1.NodeSelectorRequirement) {
	if len(r.Values) != 1 {
		at.Field("values").Required("this operator takes exactly one value")
	}
}

func checkPodTerm(at check.At, term corev1.PodAffinityTerm) {
	at.Field("labelSelector").Selector(term.LabelSelector)
	at.Field("namespaceSelector").Selector(term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		at.Field("namespace").Is(namespace, isLabel)
	}
	at.Field("topologyKey").Present(term.TopologyKey != "")
	at.Field("topologyKey").Is(term.TopologyKey, isLabelKey)
	checkLabelKeys(at.Field("matchLabelKeys"), term.MatchLabelKeys, term.LabelSelector)
	checkLabelKeys(at.Field("mismatchLabelKeys"), term.MismatchLabelKeys, term.LabelSelector)
	checkKeysAreFree(at, term.MatchLabelKeys, term.LabelSelector)
	mismatched := map[string]bool{}
	for _, key := range term.MismatchLabelKeys {
		mismatched[key] = true
	}
	for i, key := range term.MatchLabelKeys {
		if mismatched[key] {
			at.Field("matchLabelKeys").Index(i).Invalid(key, "is also in mismatchLabelKeys")
		}
	}
}

// checkLabelKeys validates keys whose values in the Pod's own labels are to narrow a selector.
func checkLabelKeys(at check.At, keys []string, selector *metav1.LabelSelector) {
	if len(keys) > 0 && selector == nil {
		at.Forbidden("needs a labelSelector to add to")
		return
	}
	for i, key := range keys {
		at.Index(i).Is(key, isLabelKey)
	}
}

// checkKeysAreFree requires that a selector says nothing about the keys but what NarrowSelectors has added.
func checkKeysAreFree(at check.At, keys []string, selector *metav1.LabelSelector) {
	if len(keys) == 0 || selector == nil {
		return
	}
	expressions := map[string]int{}
	for _, expression := range selector.MatchExpressions {
		expressions[expression.Key]++
	}
	for i, key := range keys {
		if _, matched := selector.MatchLabels[key]; expressions[key]+count(matched) > 1 {
			at.Index(i).Invalid(key, "is in both matchLabelKeys and labelSelector")
		}
	}
}

func checkSpread(list check.At, constraints []corev1.TopologySpreadConstraint) {
	identity := func(c corev1.TopologySpreadConstraint) string {
		return "{" + c.TopologyKey + ", " + string(c.WhenUnsatisfiable) + "}"
	}
	last := map[string]int{}
	for i, c := range constraints {
		last[identity(c)] = i
	}
	for i, c := range constraints {
		at := list.Index(i)
		check.AtLeast(at.Field("maxSkew"), c.MaxSkew, 1)
		at.Field("topologyKey").Present(c.TopologyKey != "")
		check.Enum(at.Field("whenUnsatisfiable"), c.WhenUnsatisfiable, corev1.DoNotSchedule, corev1.ScheduleAnyway)
		if last[identity(c)] != i {
			at.Field("{topologyKey, whenUnsatisfiable}").Duplicate(identity(c))
		}
		if c.MinDomains != nil {
			check.AtLeast(at.Field("minDomains"), *c.MinDomains, 1)
			if c.WhenUnsatisfiable != corev1.DoNotSchedule {
				at.Field("minDomains").Invalid(*c.MinDomains, "needs whenUnsatisfiable to be DoNotSchedule")
			}
		}
		enumIfSet(at, "nodeAffinityPolicy", c.NodeAffinityPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		enumIfSet(at, "nodeTaintsPolicy", c.NodeTaintsPolicy, corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
		at.Field("labelSelector").Selector(c.LabelSelector)
		checkLabelKeys(at.Field("matchLabelKeys"), c.MatchLabelKeys, c.LabelSelector)
		checkKeysAreFree(at, c.MatchLabelKeys, c.LabelSelector)
	}
}

// NarrowSelectors adds a new Pod's own values for matchLabelKeys and mismatchLabelKeys to the selectors
// beside them, so that the scheduler need not know those fields.
func NarrowSelectors(pod *corev1.Pod) {
	narrow := func(selector *metav1.LabelSelector, operator metav1.LabelSelectorOperator, keys []string) {
		for _, key := range keys {
			if value, labelled := pod.Labels[key]; labelled && selector != nil {
				selector.MatchExpressions = append(selector.MatchExpressions,
					metav1.LabelSelectorRequirement{Key: key, Operator: operator, Values: []string{value}})
			}
		}
	}
	narrowTerm := func(term corev1.PodAffinityTerm) {
		narrow(term.LabelSelector, metav1.LabelSelectorOpIn, term.MatchLabelKeys)
		narrow(term.LabelSelector, metav1.LabelSelectorOpNotIn, term.MismatchLabelKeys)
	}
	for _, terms := range podTermsOf(pod.Spec.Affinity) {
		for _, term := range terms.RequiredDuringSchedulingIgnoredDuringExecution {
			narrowTerm(term)
		}
		for _, preferred := range terms.PreferredDuringSchedulingIgnoredDuringExecution {
			narrowTerm(preferred.PodAffinityTerm)
		}
	}
	for _, c := range pod.Spec.TopologySpreadConstraints {
		narrow(c.LabelSelector, metav1.LabelSelectorOpIn, c.MatchLabelKeys)
	}
}
