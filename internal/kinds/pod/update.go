package pod

import (
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
)

// checkFixedAnnotations guards the annotations that a node acted on when it started the Pod.
func checkFixedAnnotations(at check.At, pod, old *corev1.Pod) {
	fixed := func(key string) bool {
		return key == corev1.MirrorPodAnnotationKey || strings.HasPrefix(key, podspec.AppArmorPrefix)
	}
	for key, was := range old.Annotations {
		if value, kept := pod.Annotations[key]; fixed(key) && (!kept || value != was) {
			at.Field("metadata", "annotations").Key(key).Forbidden("cannot be changed or removed")
		}
	}
	for key := range pod.Annotations {
		if _, had := old.Annotations[key]; fixed(key) && !had {
			at.Field("metadata", "annotations").Key(key).Forbidden("cannot be added to an existing Pod")
		}
	}
}

// checkSpecUpdate judges each change that a Pod allows and undoes it in a copy, which must then equal old.
func checkSpecUpdate(at check.At, spec, old *corev1.PodSpec) {
	if same(spec, old) {
		return
	}
	rest := *spec
	if !undoImages(at.Field("containers"), &rest.Containers, old.Containers) ||
		!undoImages(at.Field("initContainers"), &rest.InitContainers, old.InitContainers) ||
		!checkDeadline(at.Field("activeDeadlineSeconds"), spec.ActiveDeadlineSeconds, old.ActiveDeadlineSeconds) {
		return
	}
	checkTolerationsKept(at.Field("tolerations"), spec.Tolerations, old.Tolerations)
	checkNoNewGates(at.Field("schedulingGates"), spec.SchedulingGates, old.SchedulingGates)
	rest.ActiveDeadlineSeconds = old.ActiveDeadlineSeconds
	rest.Tolerations, rest.SchedulingGates = old.Tolerations, old.SchedulingGates
	if len(old.SchedulingGates) > 0 {
		undoNarrowing(at, &rest, old)
	}
	if !same(&rest, old) {
		at.Forbidden("pod updates may not change fields other than the containers' images, activeDeadlineSeconds, " +
			"tolerations and schedulingGates; create a new Pod instead")
	}
}

func undoImages(at check.At, containers *[]corev1.Container, old []corev1.Container) bool {
	if len(*containers) != len(old) {
		at.Forbidden("containers cannot be added to a Pod or removed from it")
		return false
	}
	*containers = slices.Clone(*containers)
	for i := range old {
		(*containers)[i].Image = old[i].Image
	}
	return true
}

// checkDeadline lets a deadline be set or brought forward. It reports whether further checks make sense.
func checkDeadline(at check.At, deadline, old *int64) bool {
	switch {
	case deadline == nil && old != nil:
		at.Invalid(deadline, "cannot be removed")
	case deadline != nil && old != nil && *deadline > *old:
		at.Invalid(*deadline, "can only be lowered")
		return false
	}
	return true
}

func checkTolerationsKept(at check.At, tolerations, old []corev1.Toleration) {
	kept := map[corev1.Toleration]bool{}
	for _, t := range tolerations {
		t.TolerationSeconds = nil
		kept[t] = true
	}
	for _, t := range old {
		if t.TolerationSeconds = nil; !kept[t] {
			at.Forbidden("an existing toleration must stay, and only its tolerationSeconds can change")
			return
		}
	}
}

func checkNoNewGates(at check.At, gates, old []corev1.PodSchedulingGate) {
	had := map[corev1.PodSchedulingGate]bool{}
	for _, gate := range old {
		had[gate] = true
	}
	for i, gate := range gates {
		if !had[gate] {
			at.Index(i).Field("name").Forbidden("scheduling gates can only be removed")
		}
	}
}

// undoNarrowing lets a Pod that still waits at a gate narrow its choice of nodes.
func undoNarrowing(at check.At, spec, old *corev1.PodSpec) {
	for key, was := range old.NodeSelector {
		if value, kept := spec.NodeSelector[key]; !kept || value != was {
			at.Field("nodeSelector").Invalid(spec.NodeSelector, "entries can only be added")
			break
		}
	}
	spec.NodeSelector = old.NodeSelector

	affinity, was := ptr.Deref(spec.Affinity, corev1.Affinity{}), ptr.Deref(old.Affinity, corev1.Affinity{})
	terms := at.Field("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution", "nodeSelectorTerms")
	checkTermsNarrowed(terms, requiredTerms(affinity.NodeAffinity), requiredTerms(was.NodeAffinity))
	if affinity.NodeAffinity = was.NodeAffinity; same(&affinity, &was) {
		spec.Affinity = old.Affinity
	}
}

func requiredTerms(affinity *corev1.NodeAffinity) []corev1.NodeSelectorTerm {
	if affinity == nil || affinity.RequiredDuringSchedulingIgnoredDuringExecution == nil {
		return nil
	}
	return affinity.RequiredDuringSchedulingIgnoredDuringExecution.NodeSelectorTerms
}

// checkTermsNarrowed lets each term gain requirements. A further term would widen the choice.
func checkTermsNarrowed(at check.At, terms, old []corev1.NodeSelectorTerm) {
	if len(old) > 0 && len(terms) != len(old) {
		at.Invalid(terms, "terms cannot be added or removed")
		return
	}
	extends := func(list, old []corev1.NodeSelectorRequirement) bool {
		return len(list) >= len(old) && same(list[:len(old)], old)
	}
	for i, was := range old {
		term := terms[i]
		// An empty term matches no node, so to fill it is to widen it.
		filled := len(was.MatchExpressions)+len(was.MatchFields) == 0 && len(term.MatchExpressions)+len(term.MatchFields) > 0
		if filled || !extends(term.MatchExpressions, was.MatchExpressions) || !extends(term.MatchFields, was.MatchFields) {
			at.Index(i).Invalid(term, "requirements can only be added, at the end")
		}
	}
}
