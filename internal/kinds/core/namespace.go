package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"
	"k8s.io/apimachinery/pkg/api/validation"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

func namespaceKind() *kind.Kind {
	return kind.Stored(kind.Names{
		GroupVersion: corev1.SchemeGroupVersion, Kind: "Namespace", Plural: "namespaces", ShortNames: []string{"ns"},
	}, kind.Rules[*corev1.Namespace]{
		ValidName: validation.ValidateNamespaceName,
		Default:   defaultNamespace,
		Prepare:   prepareNamespace,
		Validate: check.With(func(at check.At, ns, _ *corev1.Namespace) {
			for _, name := range ns.Spec.Finalizers {
				at.Field("spec", "finalizers").Is(string(name), isFinalizer)
			}
		}),
		Parts: []kind.Part[*corev1.Namespace]{
			{Name: "status", Validate: check.With(checkNamespacePhase)},
			{
				Name: "finalize", UpdateOnly: true, Unowned: []string{"status"},
				Prepare: func(_ *kind.Call, ns, old *corev1.Namespace) error {
					ns.Status = old.Status
					return nil
				},
				Validate: check.With(func(at check.At, ns, _ *corev1.Namespace) {
					for i, name := range ns.Spec.Finalizers {
						at.Field("spec", "finalizers").Index(i).Is(string(name), isFinalizer)
					}
				}),
			},
		},
		Columns: []kind.Column[*corev1.Namespace]{
			kind.NameColumn[*corev1.Namespace](),
			{
				Name: "Status", Description: "Whether the namespace is in use or being deleted.",
				Cell: func(ns *corev1.Namespace, _ time.Time) any { return string(ns.Status.Phase) },
			},
			kind.AgeColumn[*corev1.Namespace](),
		},
		Fields: map[string]func(*corev1.Namespace) string{
			"status.phase": func(ns *corev1.Namespace) string { return string(ns.Status.Phase) },
		},
		Terminate: func(ns *corev1.Namespace) {
			ns.Status.Phase, ns.DeletionGracePeriodSeconds = corev1.NamespaceTerminating, nil
		},
		Held:   func(ns *corev1.Namespace) bool { return len(ns.Spec.Finalizers) > 0 },
		Traits: quirk.Traits{DeleteReturnsObject: true, NoDeleteCollection: true},
	})
}

func defaultNamespace(ns *corev1.Namespace) {
	ns.Status.Phase = cmp.Or(ns.Status.Phase, corev1.NamespaceActive)
	if ns.Name != "" {
		metav1.SetMetaDataLabel(&ns.ObjectMeta, corev1.LabelMetadataName, ns.Name)
	}
}

// prepareNamespace sees to it that a namespace is held until it is empty: only "finalize" can release it.
func prepareNamespace(_ *kind.Call, ns, old *corev1.Namespace) error {
	if old != nil {
		ns.Spec.Finalizers = old.Spec.Finalizers
		return nil
	}
	defaultNamespace(ns) // Only now is a generated name known, and the status emptied.
	if !slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes) {
		ns.Spec.Finalizers = append(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
	}
	return nil
}

func checkNamespacePhase(at check.At, ns, _ *corev1.Namespace) {
	phase := at.Field("status", "Phase") // kube-apiserver spells it so.
	switch deleted := ns.DeletionTimestamp != nil; {
	case deleted && ns.Status.Phase != corev1.NamespaceTerminating:
		phase.Invalid(ns.Status.Phase, "must be Terminating once the namespace is deleted")
	case !deleted && ns.Status.Phase != corev1.NamespaceActive:
		phase.Invalid(ns.Status.Phase, "must be Active until the namespace is deleted")
	}
}

func isFinalizer(name string) []string {
	standard := []string{string(corev1.FinalizerKubernetes), metav1.FinalizerOrphanDependents, metav1.FinalizerDeleteDependents}
	if !strings.Contains(name, "/") && !slices.Contains(standard, name) {
		return []string{"must be a standard finalizer or have a domain, as in example.com/name"}
	}
	return content.IsLabelKey(name)
}
