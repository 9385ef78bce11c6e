// Package node defines the kind of node.k8s.io: the RuntimeClass. The Node itself is in package core.
package node

import (
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	v1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/validate/content"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/internal/kinds/podspec"
	"github.com/keelson-io/keelson/internal/quirk"
	"github.com/keelson-io/keelson/kind"
)

// Kinds returns the kinds of the group.
func Kinds() []*kind.Kind {
	names := kind.Names{GroupVersion: v1.SchemeGroupVersion, Kind: "RuntimeClass", Plural: "runtimeclasses"}
	return []*kind.Kind{kind.Stored(names, kind.Rules[*v1.RuntimeClass]{
		Validate: check.With(checkClass),
		Warn:     warnOfOldLabels,
		Columns: []kind.Column[*v1.RuntimeClass]{
			kind.NameColumn[*v1.RuntimeClass](),
			{
				Name: "Handler", Description: "The container runtime's name for the configuration.",
				Cell: func(c *v1.RuntimeClass, _ time.Time) any { return c.Handler },
			},
			kind.AgeColumn[*v1.RuntimeClass](),
		},
		Traits: quirk.Traits{CreateOnUpdate: true, UpdateNeedsVersion: true, AnyFinalizer: true},
	})}
}

func checkClass(at check.At, class, old *v1.RuntimeClass) {
	at.Field("handler").Is(class.Handler, content.IsDNS1123Label)
	if old != nil {
		at.Field("handler").Immutable(class.Handler, old.Handler)
	}
	if class.Overhead != nil {
		podspec.CheckOverhead(at.Field("overhead"), class.Overhead.PodFixed)
	}
	if class.Scheduling == nil {
		return
	}
	at.Field("scheduling", "nodeSelector").Labels(class.Scheduling.NodeSelector)
	at = at.Field("scheduling", "tolerations")
	// The second "tolerations" is in the paths that clients get from Kubernetes.
	podspec.CheckTolerations(at.Field("tolerations"), class.Scheduling.Tolerations)
	seen := check.Unique[corev1.Toleration]{}
	check.Each(at, class.Scheduling.Tolerations, func(at check.At, t corev1.Toleration) {
		t.TolerationSeconds = nil
		seen.Check(at, t)
	})
}

func warnOfOldLabels(class, _ *v1.RuntimeClass) []string {
	if class.Scheduling == nil {
		return nil
	}
	var warnings []string
	for key := range class.Scheduling.NodeSelector {
		if successor := check.NewerNodeLabel(key); successor != "" {
			warnings = append(warnings, fmt.Sprintf("scheduling.nodeSelector: %s is deprecated; use %s", key, successor))
		}
	}
	slices.Sort(warnings)
	return warnings
}
