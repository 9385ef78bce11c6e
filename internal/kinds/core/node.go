package core

import (
	"encoding/json"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/apimachinery/pkg/util/validation/field"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func nodeKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Node", Plural: "nodes", ShortNames: []string{"no"},
	}, kind.Rules[*corev1.Node]{
		Default:  defaultNode,
		Prepare:  prepareNode,
		Validate: check.With(checkNode),
		Warn:     warnNode,
		Parts:    []kind.Part[*corev1.Node]{{Name: "status", Prepare: prepareNode, Validate: check.With(checkNode)}},
		Columns:  nodeColumns(),
		Fields: map[string]func(*corev1.Node) string{
			"spec.unschedulable": func(n *corev1.Node) string { return strconv.FormatBool(n.Spec.Unschedulable) },
		},
		Traits: quirk.Traits{StatusOnCreate: true},
	})
}

func defaultNode(n *corev1.Node) {
	// Where the two disagree podCIDR wins: the writer may know only that one.
	switch spec := &n.Spec; {
	case spec.PodCIDR != "" && (len(spec.PodCIDRs) == 0 || spec.PodCIDRs[0] != spec.PodCIDR):
		spec.PodCIDRs = []string{spec.PodCIDR}
	case len(spec.PodCIDRs) > 0:
		spec.PodCIDR = spec.PodCIDRs[0]
	}
	if n.Status.Allocatable == nil {
		n.Status.Allocatable = n.Status.Capacity.DeepCopy()
	}
	check.RoundAmounts(n.Status.Capacity, n.Status.Allocatable)
}

// prepareNode drops the fields of features that are gone or not yet on by default, and treats what is
// empty as absent.
func prepareNode(_ *kind.Call, n, _ *corev1.Node) error {
	n.Spec.ConfigSource, n.Status.Config, n.Spec.PodPreemptionPolicy = nil, nil, nil //nolint:staticcheck // To drop it.
	if len(n.Status.Allocatable) == 0 {
		n.Status.Allocatable = n.Status.Capacity.DeepCopy()
	}
	for i := range n.Status.Images {
		check.NilIfEmpty(&n.Status.Images[i].Names)
	}
	return nil
}

func checkNode(at check.At, n, old *corev1.Node) {
	// kube-apiserver reports taints and swap under metadata.
	checkTaints(at.Field("metadata", "taints"), n.Spec.Taints)
	if swap := n.Status.NodeInfo.Swap; old == nil && swap != nil && swap.Capacity != nil {
		check.AtLeast(at.Field("metadata", "nodeSwapStatus", "capacity"), *swap.Capacity, 1)
	}
	checkNodeAnnotations(at.Field("metadata", "annotations"), n.Annotations)
	for name, amount := range n.Status.Capacity {
		at.Field("status", "capacity", string(name)).AmountOf(name, amount)
	}
	for name, amount := range n.Status.Allocatable {
		at.Field("status", "allocatable", string(name)).AmountOf(name, amount)
	}
	cidrs := at.Field("spec", "podCIDRs")
	for i, cidr := range n.Spec.PodCIDRs {
		cidrs.Index(i).LooseCIDR(cidr)
	}
	cidrs.OnePerFamily(n.Spec.PodCIDRs)
	if old != nil {
		checkNodeUpdate(at, n, old)
	}
}

func checkNodeUpdate(at check.At, n, old *corev1.Node) {
	const setOnce = "cannot be changed once it is set"
	spec := at.Field("spec")
	if len(old.Spec.PodCIDRs) > 0 && !slices.Equal(n.Spec.PodCIDRs, old.Spec.PodCIDRs) {
		spec.Field("podCIDRs").Forbidden(setOnce)
	}
	if old.Spec.ProviderID != "" && n.Spec.ProviderID != old.Spec.ProviderID {
		spec.Field("providerID").Forbidden(setOnce)
	}
	if n.Spec.DoNotUseExternalID != old.Spec.DoNotUseExternalID {
		spec.Field("externalID").Forbidden("cannot be changed")
	}
	addresses := check.Unique[corev1.NodeAddress]{}
	for i, address := range n.Status.Addresses {
		addresses.Check(at.Field("status", "addresses").Index(i), address)
	}
}

func checkTaints(at check.At, taints []corev1.Taint) {
	seen := check.Unique[string]{}
	for i, taint := range taints {
		at := at.Index(i)
		at.Field("key").Is(taint.Key, content.IsLabelKey)
		at.Field("value").Is(taint.Value, content.IsLabelValue)
		check.NeedsEnum(at.Field("effect"), taint.Effect,
			corev1.TaintEffectNoSchedule, corev1.TaintEffectPreferNoSchedule, corev1.TaintEffectNoExecute)
		seen.Check(at, taint.Key+":"+string(taint.Effect))
	}
}

// checkNodeAnnotations covers the two annotations whose JSON the scheduler once read.
func checkNodeAnnotations(at check.At, annotations map[string]string) {
	if text := annotations[corev1.TaintsAnnotationKey]; text != "" {
		var taints []corev1.Taint
		if err := json.Unmarshal([]byte(text), &taints); err != nil {
			at.Invalid(corev1.TaintsAnnotationKey, err.Error())
			return
		}
		checkTaints(at.Field(corev1.TaintsAnnotationKey), taints)
	}
	if text := annotations[corev1.PreferAvoidPodsAnnotationKey]; text != "" {
		var avoid corev1.AvoidPods
		if err := json.Unmarshal([]byte(text), &avoid); err != nil {
			at.Field("AvoidPods").Invalid(corev1.PreferAvoidPodsAnnotationKey, err.Error())
			return
		}
		for i, entry := range avoid.PreferAvoidPods {
			at := at.Field(corev1.PreferAvoidPodsAnnotationKey).Index(i).Field("PodSignature")
			owner := entry.PodSignature.PodController
			if at.Present(owner != nil) && !ptr.Deref(owner.Controller, false) {
				at.Field("PodController", "Controller").Invalid(false, "must be true")
			}
		}
	}
}

func warnNode(n, _ *corev1.Node) (warnings []string) {
	if n.Spec.DoNotUseExternalID != "" {
		warnings = append(warnings, "spec.externalID: deprecated, and read by nothing")
	}
	for i, cidr := range n.Spec.PodCIDRs {
		warnings = append(warnings, validation.GetWarningsForCIDR(field.NewPath("spec", "podCIDRs").Index(i), cidr)...)
	}
	return warnings
}
