package admit

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	podresource "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/kind"
)

// limitRanger applies a namespace's LimitRanges: their defaults, and their bounds on containers, pods and claims.
func limitRanger() match.Admission {
	return match.Admission{
		Name: "LimitRanger", Resources: []string{"pods", volumeClaims},
		Mutate:   onSizing(giveDefaultResources),
		Validate: each(onSizing(checkPodLimits), onWrite(checkClaimLimits, "")),
	}
}

// onSizing runs f for the writes that can set a pod's resources.
func onSizing(f func(c *kind.Call, pod *corev1.Pod) error) step {
	return each(onCreate(f), onWrite(func(c *kind.Call, pod, _ *corev1.Pod) error { return f(c, pod) }, "resize"))
}

func limitsOf(c *kind.Call) ([]corev1.LimitRangeItem, error) {
	ranges, err := kind.List[*corev1.LimitRange](c, "limitranges", c.Namespace)
	var limits []corev1.LimitRangeItem
	for _, each := range ranges {
		limits = append(limits, each.Spec.Limits...)
	}
	return limits, err
}

func giveDefaultResources(c *kind.Call, pod *corev1.Pod) error {
	limits, err := limitsOf(c)
	var given []string
	for _, limit := range limits {
		if limit.Type != corev1.LimitTypeContainer {
			continue
		}
		for container, isInit := range containers(&pod.Spec) {
			title := "container " + container.Name
			if isInit {
				title = "init " + title
			}
			if names := fillIn(&container.Resources.Requests, limit.DefaultRequest); names != "" {
				given = append(given, names+" request for "+title)
			}
			if names := fillIn(&container.Resources.Limits, limit.Default); names != "" {
				given = append(given, names+" limit for "+title)
			}
		}
	}
	if len(given) > 0 {
		note := "LimitRanger plugin set: " + strings.Join(given, "; ")
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "kubernetes.io/limit-ranger", note)
	}
	return err
}

// fillIn adds the defaults that a list lacks, and names them.
func fillIn(list *corev1.ResourceList, defaults corev1.ResourceList) string {
	var added []string
	for _, name := range sortedNames(defaults) {
		if _, set := (*list)[name]; set {
			continue
		}
		if *list == nil {
			*list = corev1.ResourceList{}
		}
		(*list)[name] = defaults[name].DeepCopy()
		added = append(added, string(name))
	}
	return strings.Join(added, ", ")
}

func checkPodLimits(c *kind.Call, pod *corev1.Pod) error {
	limits, err := limitsOf(c)
	if err != nil {
		return err
	}
	var problems []string
	for _, limit := range limits {
		switch limit.Type {
		case corev1.LimitTypeContainer:
			for container := range containers(&pod.Spec) {
				size := sized{"container " + container.Name, container.Resources.Requests, container.Resources.Limits}
				problems = append(problems, size.outside(limit)...)
			}
		case corev1.LimitTypePod:
			options := podresource.PodResourcesOptions{ExcludeOverhead: true}
			size := sized{"the pod", podresource.PodRequests(pod, options), podresource.PodLimits(pod, options)}
			problems = append(problems, size.outside(limit)...)
		}
	}
	return limitError(problems)
}

func checkClaimLimits(c *kind.Call, claim, _ *corev1.PersistentVolumeClaim) error {
	if claim.DeletionTimestamp != nil {
		return nil
	}
	limits, err := limitsOf(c)
	if err != nil {
		return err
	}
	var problems []string
	for _, limit := range limits {
		if limit.Type == corev1.LimitTypePersistentVolumeClaim {
			// A claim gets what it requests, so that is its limit too.
			size := sized{"the claim", claim.Spec.Resources.Requests, claim.Spec.Resources.Requests}
			problems = append(problems, size.outside(corev1.LimitRangeItem{Min: limit.Min, Max: limit.Max})...)
		}
	}
	return limitError(problems)
}

func limitError(problems []string) error {
	if len(problems) == 0 {
		return nil
	}
	return errors.New("outside the namespace's LimitRange: " + strings.Join(problems, "; "))
}

// sized is a container, a pod or a claim.
type sized struct {
	title            string
	requests, limits corev1.ResourceList
}

// outside says in which ways s is not within the bounds.
func (s sized) outside(bounds corev1.LimitRangeItem) []string {
	var problems []string
	report := func(name corev1.ResourceName, needs string, bound fmt.Stringer) {
		problems = append(problems, fmt.Sprintf("%s has %s request %s and limit %s, but needs %s %s",
			s.title, name, amountIn(s.requests, name), amountIn(s.limits, name), needs, bound))
	}
	for _, name := range sortedNames(bounds.Min) {
		least := bounds.Min[name]
		request, requested := s.requests[name]
		if limit, limited := s.limits[name]; !requested || request.Cmp(least) < 0 || limited && limit.Cmp(least) < 0 {
			report(name, "a request of at least", &least)
		}
	}
	for _, name := range sortedNames(bounds.Max) {
		most, request := bounds.Max[name], s.requests[name]
		if limit, limited := s.limits[name]; !limited || limit.Cmp(most) > 0 || request.Cmp(most) > 0 {
			report(name, "a limit of at most", &most)
		}
	}
	for _, name := range sortedNames(bounds.MaxLimitRequestRatio) {
		// The tolerance keeps a ratio that is exactly the bound from failing by rounding.
		const tolerance = 1 + 1e-12
		most, request, limit := bounds.MaxLimitRequestRatio[name], s.requests[name], s.limits[name]
		if request.IsZero() || limit.IsZero() ||
			limit.AsApproximateFloat64()/request.AsApproximateFloat64() > most.AsApproximateFloat64()*tolerance {
			report(name, "both, in a ratio of at most", &most)
		}
	}
	return problems
}

func amountIn(list corev1.ResourceList, name corev1.ResourceName) string {
	if amount, set := list[name]; set {
		return amount.String()
	}
	return "none"
}

func sortedNames(list corev1.ResourceList) []corev1.ResourceName {
	return slices.Sorted(maps.Keys(list))
}
