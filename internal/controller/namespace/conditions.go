package namespace

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/controller"
)

// remains is what keeps a namespace from going.
type remains struct {
	// objects counts by resource, and finalizers by finalizer.
	objects, finalizers       map[string]int
	discoveryErr, deletionErr error
}

func (left *remains) count(r *controller.Resource, obj *controller.Meta) {
	left.objects[r.String()]++
	for _, name := range obj.Finalizers {
		left.finalizers[name]++
	}
}

// report sets the conditions of a namespace, and returns whether that changed any.
func (left *remains) report(status *corev1.NamespaceStatus) (changed bool) {
	for _, c := range []struct {
		name                      corev1.NamespaceConditionType
		trouble, reason           string
		calmMessage, reasonIfCalm string
	}{
		{
			corev1.NamespaceDeletionDiscoveryFailure, describe(left.discoveryErr), "DiscoveryFailed",
			"Every resource is known", "ResourcesDiscovered",
		},
		{
			corev1.NamespaceDeletionContentFailure, describe(left.deletionErr), "ContentDeletionFailed",
			"No delete has failed", "ContentDeleted",
		},
		{
			corev1.NamespaceContentRemaining, tally("Content is left", left.objects, "%s has %d %s"), "SomeResourcesRemain",
			"No content is left", "ContentRemoved",
		},
		{
			corev1.NamespaceFinalizersRemaining, tally("Finalizers are left", left.finalizers, "%s in %d %s"), "SomeFinalizersRemain",
			"No content has a finalizer", "ContentHasNoFinalizers",
		},
	} {
		condition := corev1.NamespaceCondition{Type: c.name, Status: corev1.ConditionTrue, Reason: c.reason, Message: c.trouble}
		if c.trouble == "" {
			condition.Status, condition.Reason, condition.Message = corev1.ConditionFalse, c.reasonIfCalm, c.calmMessage
		}
		changed = set(status, condition) || changed
	}
	return changed
}

func set(status *corev1.NamespaceStatus, condition corev1.NamespaceCondition) (changed bool) {
	condition.LastTransitionTime = metav1.Now()
	i := slices.IndexFunc(status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == condition.Type })
	if i < 0 {
		status.Conditions = append(status.Conditions, condition)
		return true
	}
	old := status.Conditions[i]
	if old.Status == condition.Status {
		condition.LastTransitionTime = old.LastTransitionTime
	}
	status.Conditions[i] = condition
	return condition != old
}

func describe(err error) string {
	if err == nil {
		return ""
	}
	return fmt.Sprintf("%.2000s", err)
}

// tally words counts by a format that takes a name, its count and a noun. It returns "" if there are none.
func tally(heading string, counts map[string]int, format string) string {
	if len(counts) == 0 {
		return ""
	}
	var parts []string
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		noun := "resource instances"
		if counts[name] == 1 {
			noun = "resource instance"
		}
		parts = append(parts, fmt.Sprintf(format, name, counts[name], noun))
	}
	return heading + ": " + strings.Join(parts, ", ")
}
