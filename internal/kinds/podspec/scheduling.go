package podspec

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/spelling"
)

func (s *subject) checkScheduling(at check.At) {
	if len(s.NodeSelector) > 0 {
		at.Field("nodeSelector").Labels(s.NodeSelector)
	}
	CheckTolerations(at.Field("tolerations"), s.Tolerations)
	if s.PreemptionPolicy != nil {
		check.NeedsEnum(at.Field("preemptionPolicy"), *s.PreemptionPolicy, corev1.PreemptLowerPriority, corev1.PreemptNever)
	}
	gates := check.Unique[string]{}
	for i, gate := range s.SchedulingGates {
		at := at.Field("schedulingGates").Index(i)
		at.Is(gate.Name, spelling.LabelKey)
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
		at.Field("key").Optional(t.Key, spelling.LabelKey)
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
	both := []podTerms{
		{"podAffinity", affinity.PodAffinity},
		{"podAntiAffinity", (*corev1.PodAffinity)(affinity.PodAntiAffinity)},
	}
	return slices.DeleteFunc(both, func(terms podTerms) bool { return terms.PodAffinity == nil })
}

func checkAffinity(at check.At, affinity *corev1.Affinity) {
	if node := affinity.NodeAffinity; node != nil {
		if required := node.RequiredDuringSchedulingIgnoredDuringExecution; required != nil {
			at.Field("nodeAffinity", requiredField).NodeTerms(required)
		}
		for i, preferred := range node.PreferredDuringSchedulingIgnoredDuringExecution {
			at := at.Field("nodeAffinity", preferredField).Index(i)
			check.Between(at.Field("weight"), preferred.Weight, 1, 100)
			at.Field("preference").NodeTerm(preferred.Preference, false)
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

func checkPodTerm(at check.At, term corev1.PodAffinityTerm) {
	at.Field("labelSelector").Selector(term.LabelSelector)
	at.Field("namespaceSelector").Selector(term.NamespaceSelector)
	for _, namespace := range term.Namespaces {
		at.Field("namespace").Is(namespace, spelling.Label)
	}
	at.Field("topologyKey").Present(term.TopologyKey != "")
	at.Field("topologyKey").Is(term.TopologyKey, spelling.LabelKey)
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
		at.Index(i).Is(key, spelling.LabelKey)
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
	for i, key := range slices.Backward(keys) {
		if _, matched := selector.MatchLabels[key]; expressions[key]+count(matched) > 1 {
			at.Index(i).Invalid(key, "is in both matchLabelKeys and labelSelector")
			delete(expressions, key) // A key that is listed twice is reported once.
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
		enumIfSet(at, "nodeAffinityPolicy", c.NodeAffinityPolicy,
			corev1.NodeInclusionPolicyHonor, corev1.NodeInclusionPolicyIgnore)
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
