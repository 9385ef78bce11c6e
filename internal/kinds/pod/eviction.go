package pod

import (
	"fmt"
	"net/http"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	metavalidation "k8s.io/apimachinery/pkg/apis/meta/v1/validation"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/utils/ptr"

	"github.com/keelson-io/keelson/kind"
)

const (
	budgetsResource = "poddisruptionbudgets.policy"
	// maxDisruptedPods bounds the evictions that a budget remembers until its controller has seen them.
	maxDisruptedPods = 2000
	// staleBudgetRetry is the seconds after which to ask again about a budget whose status is out of date.
	staleBudgetRetry = 10
)

// evict deletes a Pod if its disruption budget allows. The budget is charged in one transaction with a mark
// on the Pod, so that concurrent evictions cannot overspend it.
func evict(c *kind.Call, eviction *policyv1.Eviction) (runtime.Object, error) {
	if err := checkNamesPod(c, eviction); err != nil {
		return nil, err
	}
	options := ptr.Deref(eviction.DeleteOptions, metav1.DeleteOptions{})
	if errs := metavalidation.ValidateDeleteOptions(&options); len(errs) > 0 {
		return nil, apierrors.NewInvalid(schema.GroupKind{Group: metav1.GroupName, Kind: "DeleteOptions"}, "", errs)
	}
	pod, err := kind.Get[*corev1.Pod](c, podsResource, c.Namespace, c.Name)
	if err != nil {
		return nil, err
	}
	wanted := ptr.Deref(options.Preconditions, metav1.Preconditions{})
	if err := checkPreconditions(pod, ptr.Deref(wanted.UID, ""), ptr.Deref(wanted.ResourceVersion, "")); err != nil {
		return nil, err
	}
	charged, err := chargeBudget(c, pod)
	if err != nil {
		return nil, err
	}
	if len(options.DryRun) == 0 {
		if err := recordEviction(c, pod, charged); err != nil {
			return nil, err
		}
	}
	// The mark has given the Pod a new version, but the delete must not hit a namesake.
	options.Preconditions = &metav1.Preconditions{UID: new(pod.UID)}
	c.Delete(podsResource, pod.Namespace, pod.Name, &options)
	return done(), nil
}

func recordEviction(c *kind.Call, pod *corev1.Pod, charged *policyv1.PodDisruptionBudget) error {
	if charged != nil {
		if err := c.Put(budgetsResource, charged); err != nil {
			return err
		}
	}
	pod = pod.DeepCopy()
	setCondition(pod, c.Now, corev1.PodCondition{
		Type: corev1.DisruptionTarget, Status: corev1.ConditionTrue,
		Reason: "EvictionByEvictionAPI", Message: "The Pod is being evicted.",
	})
	return c.Put(podsResource, pod)
}

// chargeBudget returns the Pod's budget as the eviction leaves it, or nil if the eviction costs nothing.
func chargeBudget(c *kind.Call, pod *corev1.Pod) (*policyv1.PodDisruptionBudget, error) {
	if finished(pod) || pod.Status.Phase == corev1.PodPending || pod.DeletionTimestamp != nil {
		return nil, nil
	}
	budget, err := budgetOf(c, pod)
	if err != nil || budget == nil || !holds(pod, corev1.PodReady) && sparesUnhealthy(budget) {
		return nil, err
	}
	switch status := &budget.Status; {
	case status.ObservedGeneration < budget.Generation:
		return nil, overBudget(staleBudgetRetry, fmt.Sprintf("The status of the budget %s is not yet up to date.", budget.Name))
	case len(status.DisruptedPods) > maxDisruptedPods:
		return nil, apierrors.NewForbidden(policyv1.Resource("poddisruptionbudget"), budget.Name,
			fmt.Errorf("more than %d evictions are waiting for the disruption controller to confirm them", maxDisruptedPods))
	case status.DisruptionsAllowed <= 0:
		return nil, overBudget(0, fmt.Sprintf("The budget %s needs %d healthy Pods, and has %d.",
			budget.Name, status.DesiredHealthy, status.CurrentHealthy))
	}
	budget = budget.DeepCopy()
	spend(&budget.Status, pod.Name, c.Now)
	return budget, nil
}

func budgetOf(c *kind.Call, pod *corev1.Pod) (*policyv1.PodDisruptionBudget, error) {
	budgets, err := kind.List[*policyv1.PodDisruptionBudget](c, budgetsResource, pod.Namespace)
	if err != nil {
		return nil, err
	}
	var found *policyv1.PodDisruptionBudget
	for _, budget := range budgets {
		selector, err := metav1.LabelSelectorAsSelector(budget.Spec.Selector)
		if err != nil || !selector.Matches(labels.Set(pod.Labels)) {
			continue
		}
		if found != nil {
			// The API documents this code for budgets that overlap, and drain tools give up on it.
			return nil, &apierrors.StatusError{ErrStatus: metav1.Status{
				Status: metav1.StatusFailure, Code: http.StatusInternalServerError,
				Message: fmt.Sprintf("This pod has more than one PodDisruptionBudget (%s and %s); "+
					"narrow their selectors so that one applies.", found.Name, budget.Name),
			}}
		}
		found = budget
	}
	return found, nil
}

// sparesUnhealthy reports whether a Pod that is not ready may go without being counted.
func sparesUnhealthy(budget *policyv1.PodDisruptionBudget) bool {
	return ptr.Deref(budget.Spec.UnhealthyPodEvictionPolicy, "") == policyv1.AlwaysAllow ||
		budget.Status.DesiredHealthy > 0 && budget.Status.CurrentHealthy >= budget.Status.DesiredHealthy
}

func spend(status *policyv1.PodDisruptionBudgetStatus, pod string, now time.Time) {
	when := metav1.NewTime(now).Rfc3339Copy()
	if status.DisruptedPods == nil {
		status.DisruptedPods = map[string]metav1.Time{}
	}
	status.DisruptedPods[pod] = when
	if status.DisruptionsAllowed--; status.DisruptionsAllowed == 0 {
		meta.SetStatusCondition(&status.Conditions, metav1.Condition{
			Type: policyv1.DisruptionAllowedCondition, Status: metav1.ConditionFalse, Reason: policyv1.InsufficientPodsReason,
			ObservedGeneration: status.ObservedGeneration, LastTransitionTime: when,
		})
	}
}

// overBudget has the message that drain tools look for.
func overBudget(retrySeconds int, why string) error {
	err := apierrors.NewTooManyRequests("Cannot evict pod as it would violate the pod's disruption budget.", retrySeconds)
	err.ErrStatus.Details.Causes = []metav1.StatusCause{{Type: policyv1.DisruptionBudgetCause, Message: why}}
	return err
}
