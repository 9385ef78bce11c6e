package admit

import (
	"cmp"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	schedulingv1 "k8s.io/api/scheduling/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

const priorityClasses = "priorityclasses." + schedulingv1.GroupName

// priority copies a pod's priority from its class, and allows only one default class.
func priority() match.Admission {
	return match.Admission{
		Name: "Priority", Resources: []string{"pods", priorityClasses},
		Mutate:   onWrite(givePriority, ""),
		Validate: onWrite(checkOneDefault, ""),
	}
}

func givePriority(c *kind.Call, pod, old *corev1.Pod) error {
	spec := &pod.Spec
	if old != nil {
		// The manifest that made a pod can replace it, although it lacks these.
		spec.Priority = cmp.Or(spec.Priority, old.Spec.Priority)
		spec.PreemptionPolicy = cmp.Or(spec.PreemptionPolicy, old.Spec.PreemptionPolicy)
		return nil
	}
	class, err := priorityClassOf(c, spec.PriorityClassName)
	if err != nil {
		return err
	}
	value, policy := int32(0), corev1.PreemptLowerPriority
	if class != nil {
		spec.PriorityClassName, value = class.Name, class.Value
		if class.PreemptionPolicy != nil {
			policy = *class.PreemptionPolicy
		}
	}
	if spec.Priority != nil && *spec.Priority != value {
		return fmt.Errorf("spec.priority is %d, but the pod's priority class gives %d; leave it out", *spec.Priority, value)
	}
	if spec.PreemptionPolicy != nil && *spec.PreemptionPolicy != policy {
		return fmt.Errorf("spec.preemptionPolicy is %s, but the pod's priority class gives %s; leave it out",
			*spec.PreemptionPolicy, policy)
	}
	spec.Priority, spec.PreemptionPolicy = &value, &policy
	return nil
}

func priorityClassOf(c *kind.Call, name string) (*schedulingv1.PriorityClass, error) {
	if name == "" {
		return defaultPriorityClass(c)
	}
	class, err := kind.Get[*schedulingv1.PriorityClass](c, priorityClasses, "", name)
	if apierrors.IsNotFound(err) {
		return nil, fmt.Errorf("there is no PriorityClass %q; create it first", name)
	}
	return class, err
}

// defaultPriorityClass returns the default class, or nil. If a race has left several, the lowest counts.
func defaultPriorityClass(c *kind.Call) (*schedulingv1.PriorityClass, error) {
	classes, err := kind.List[*schedulingv1.PriorityClass](c, priorityClasses, "")
	var lowest *schedulingv1.PriorityClass
	for _, class := range classes {
		if class.GlobalDefault && (lowest == nil || class.Value < lowest.Value) {
			lowest = class
		}
	}
	return lowest, err
}

func checkOneDefault(c *kind.Call, class, _ *schedulingv1.PriorityClass) error {
	if !class.GlobalDefault {
		return nil
	}
	current, err := defaultPriorityClass(c)
	if err == nil && current != nil && current.Name != class.Name {
		return fmt.Errorf("PriorityClass %q is the default already; clear its globalDefault first", current.Name)
	}
	return err
}
