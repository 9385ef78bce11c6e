package pod

import (
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// bind assigns a Pod to a node, once.
func bind(c *kind.Call, binding *corev1.Binding) (runtime.Object, error) {
	if err := checkNamesPod(c, binding); err != nil {
		return nil, err
	}
	if errs := check.Run(func(at check.At) { validateBinding(at, binding) }); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Kind: "Binding"}, binding.Name, errs)
	}
	pod, err := kind.Get[*corev1.Pod](c, podsResource, c.Namespace, binding.Name)
	if err != nil {
		return nil, err
	}
	if err := checkPreconditions(pod, binding.UID, binding.ResourceVersion); err != nil {
		return nil, err
	}
	if err := checkUnbound(pod); err != nil {
		return nil, apierrors.NewConflict(corev1.Resource("pods/binding"), pod.Name, err)
	}

	pod = pod.DeepCopy()
	pod.Spec.NodeName = binding.Target.Name
	if pod.Annotations == nil {
		pod.Annotations = map[string]string{}
	}
	maps.Copy(pod.Annotations, binding.Annotations)
	setCondition(pod, c.Now, corev1.PodCondition{Type: corev1.PodScheduled, Status: corev1.ConditionTrue})
	return done(), c.Put(podsResource, pod)
}

func validateBinding(at check.At, binding *corev1.Binding) {
	at.Field("metadata", "name").Present(binding.Name != "")
	at.Field("metadata", "annotations").Annotations(binding.Annotations)
	check.Enum(at.Field("target", "kind"), binding.Target.Kind, "Node", "")
	at.Field("target", "name").Present(binding.Target.Name != "")
}

func checkUnbound(pod *corev1.Pod) error {
	switch {
	case pod.DeletionTimestamp != nil:
		return fmt.Errorf("pod %s is being deleted", pod.Name)
	case pod.Spec.NodeName != "":
		return fmt.Errorf("pod %s is already assigned to node %q", pod.Name, pod.Spec.NodeName)
	case len(pod.Spec.SchedulingGates) > 0:
		return fmt.Errorf("pod %s still has scheduling gates", pod.Name)
	}
	return nil
}

// checkNamesPod requires that an action under a Pod names that Pod.
func checkNamesPod(c *kind.Call, in kind.Object) error {
	if c.Subresource != "" && in.GetName() != c.Name {
		return apierrors.NewBadRequest(
			fmt.Sprintf("the %s names the Pod %q, but the URL names %q", c.Subresource, in.GetName(), c.Name))
	}
	return nil
}

// checkPreconditions requires the uid and the version, where they are not empty.
func checkPreconditions(pod *corev1.Pod, uid types.UID, version string) error {
	var why error
	switch {
	case uid != "" && uid != pod.UID:
		why = fmt.Errorf("the request is for uid %s, but the Pod's is %s", uid, pod.UID)
	case version != "" && version != pod.ResourceVersion:
		why = fmt.Errorf("the request is for resourceVersion %s, but the Pod's is %s", version, pod.ResourceVersion)
	default:
		return nil
	}
	return apierrors.NewConflict(corev1.Resource(podsResource), pod.Name, why)
}

// done is the answer to an action that has nothing to return.
func done() *metav1.Status {
	return &metav1.Status{Status: metav1.StatusSuccess}
}
