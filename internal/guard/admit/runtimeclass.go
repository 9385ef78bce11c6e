package admit

import (
	"errors"
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	nodev1 "k8s.io/api/node/v1"
	"k8s.io/apimachinery/pkg/api/equality"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// runtimeClass gives a pod the overhead of its runtime, and sends it to the nodes that have that runtime.
func runtimeClass() match.Admission {
	return match.Admission{
		Name: "RuntimeClass", Resources: []string{"pods"}, Mutate: onCreate(giveRuntime), Validate: onCreate(checkOverhead),
	}
}

// runtimeOf returns the overhead and the placement that a pod's class asks for, if any.
func runtimeOf(c *kind.Call, pod *corev1.Pod) (corev1.ResourceList, *nodev1.Scheduling, error) {
	name := pod.Spec.RuntimeClassName
	if name == nil || *name == "" {
		return nil, nil, nil
	}
	class, err := kind.Get[*nodev1.RuntimeClass](c, "runtimeclasses."+nodev1.GroupName, "", *name)
	switch {
	case apierrors.IsNotFound(err):
		return nil, nil, fmt.Errorf("RuntimeClass %q not found; create it first", *name)
	case err != nil:
		return nil, nil, err
	case class.Overhead == nil:
		return nil, class.Scheduling, nil
	}
	return class.Overhead.PodFixed, class.Scheduling, nil
}

func giveRuntime(c *kind.Call, pod *corev1.Pod) error {
	overhead, placement, err := runtimeOf(c, pod)
	if err != nil {
		return err
	}
	spec := &pod.Spec
	if len(spec.Overhead) == 0 {
		spec.Overhead = overhead.DeepCopy()
	} else if len(overhead) > 0 {
		if err := checkOverhead(c, pod); err != nil {
			return err
		}
	}
	if placement == nil {
		return nil
	}
	for label, value := range placement.NodeSelector {
		if own, set := spec.NodeSelector[label]; set && own != value {
			return fmt.Errorf("spec.nodeSelector wants %s=%s, but the pod's RuntimeClass needs %s=%s", label, own, label, value)
		}
		if spec.NodeSelector == nil {
			spec.NodeSelector = map[string]string{}
		}
		spec.NodeSelector[label] = value
	}
	for _, added := range placement.Tolerations {
		if !slices.ContainsFunc(spec.Tolerations, func(own corev1.Toleration) bool { return toleratesAsMuch(own, added) }) {
			kept := slices.DeleteFunc(spec.Tolerations, func(own corev1.Toleration) bool { return toleratesAsMuch(added, own) })
			spec.Tolerations = slices.Concat(kept, []corev1.Toleration{*added.DeepCopy()})
		}
	}
	return nil
}

// toleratesAsMuch reports whether a makes b needless.
func toleratesAsMuch(a, b corev1.Toleration) bool {
	exact := func(t corev1.Toleration) bool { return t.Operator == "" || t.Operator == corev1.TolerationOpEqual }
	anyValue := a.Operator == corev1.TolerationOpExists
	return (a.Key == b.Key || a.Key == "" && anyValue) &&
		(a.Effect == b.Effect || a.Effect == "") &&
		(anyValue || a.Value == b.Value && (a.Operator == b.Operator || exact(a) && exact(b))) &&
		(a.TolerationSeconds == nil || b.TolerationSeconds != nil && *a.TolerationSeconds >= *b.TolerationSeconds)
}

func checkOverhead(c *kind.Call, pod *corev1.Pod) error {
	overhead, _, err := runtimeOf(c, pod)
	if err == nil && len(overhead)+len(pod.Spec.Overhead) > 0 && !equality.Semantic.DeepEqual(overhead, pod.Spec.Overhead) {
		return errors.New("spec.overhead is not that of the pod's RuntimeClass; leave it out")
	}
	return err
}
