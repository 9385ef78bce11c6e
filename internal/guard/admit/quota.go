package admit

import (
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	podresource "k8s.io/component-helpers/resource"

	"github.com/keelson-io/keelson/internal/guard/admit/match"
	"github.com/keelson-io/keelson/internal/quota"
	"github.com/keelson-io/keelson/kind"
)

// resourceQuota refuses a write that a quota has no room for, and charges the others to its status.used.
// The charge is part of the write's transaction, so concurrent writes cannot overdraw a quota and a write
// that fails costs nothing. Giving back is left to the usage controller.
func resourceQuota(kept bool) match.Admission {
	return match.Admission{Name: "ResourceQuota", Validate: func(c *kind.Call, obj, old kind.Object) error {
		if !canUseMore(c) {
			return nil
		}
		quotas, err := kind.List[*corev1.ResourceQuota](c, "resourcequotas", c.Namespace)
		if err != nil || len(quotas) == 0 {
			return err
		}
		w := write{source: c.Kind.GroupResource(), obj: obj, old: old}
		w.usage = quota.Usage(w.source, obj, c.Now)
		if old != nil {
			w.oldUsage = quota.Usage(w.source, old, c.Now)
		}
		for _, q := range quotas {
			// A quota that no controller may ever look at would fill up for good.
			if !kept && len(q.Status.Hard) == 0 {
				continue
			}
			if err := w.charge(c, q); err != nil {
				return err
			}
		}
		return nil
	}}
}

func canUseMore(c *kind.Call) bool {
	switch {
	case !c.Kind.Namespaced || c.Kind.Do != nil:
		return false
	case c.Operation == kind.Create:
		return c.Subresource == ""
	case c.Operation == kind.Update && quota.Detailed(c.Kind.GroupResource()):
		return c.Subresource == "" || c.Subresource == "resize" || c.Subresource == "status" && c.Kind.Plural == volumeClaims
	}
	return false
}

// write is a create or an update, with what the object uses after and before it.
type write struct {
	source          schema.GroupResource
	obj, old        kind.Object
	usage, oldUsage corev1.ResourceList
}

// charge goes by a quota's spec, so that a new or a lower limit holds without waiting for the controller.
func (w *write) charge(c *kind.Call, q *corev1.ResourceQuota) error {
	if !quota.InScope(&q.Spec, w.obj) {
		return nil
	}
	if pod, ok := w.obj.(*corev1.Pod); ok && (w.old == nil || c.Subresource == "resize") {
		if err := checkStatesResources(pod, q); err != nil {
			return err
		}
	}
	more := w.increase(q)
	if len(more) == 0 {
		return nil
	}
	charged := q.DeepCopy()
	if charged.Status.Used == nil {
		charged.Status.Used = corev1.ResourceList{}
	}
	before := corev1.ResourceList{}
	var exceeded []corev1.ResourceName
	for _, name := range sortedNames(more) {
		if _, counted := q.Status.Used[name]; !counted || c.Apart {
			delete(charged.Status.Used, name)
			if err := w.count(c, charged, name); err != nil {
				return err
			}
		}
		quota.Add(before, name, charged.Status.Used[name])
		quota.Add(charged.Status.Used, name, more[name])
		if total := charged.Status.Used[name]; total.Cmp(q.Spec.Hard[name]) > 0 {
			exceeded = append(exceeded, name)
		}
	}
	if len(exceeded) > 0 {
		// Controllers copy this text into events and conditions, where tools look for it.
		return fmt.Errorf("exceeded quota: %s, requested: %s, used: %s, limited: %s",
			q.Name, amounts(more, exceeded), amounts(before, exceeded), amounts(q.Spec.Hard, exceeded))
	}
	if c.Apart {
		return nil // No transaction spans stores. The count holds instead, and the controller shows it.
	}
	return c.Put("resourcequotas", charged)
}

// count fills in a figure that the controller has yet to.
func (w *write) count(c *kind.Call, q *corev1.ResourceQuota, name corev1.ResourceName) error {
	objects, err := c.List(c.Kind.StoredAs().GroupResource().String(), c.Namespace)
	for _, obj := range objects {
		if quota.InScope(&q.Spec, obj) {
			quota.Add(q.Status.Used, name, quota.Usage(w.source, obj, c.Now)[name])
		}
	}
	return err
}

// increase returns how much more of each thing that q limits is used after the write.
func (w *write) increase(q *corev1.ResourceQuota) corev1.ResourceList {
	countedBefore := w.old != nil && quota.InScope(&q.Spec, w.old)
	more := corev1.ResourceList{}
	for name := range q.Spec.Hard {
		amount := w.usage[name].DeepCopy()
		if countedBefore {
			amount.Sub(w.oldUsage[name])
		}
		if amount.Sign() > 0 {
			more[name] = amount
		}
	}
	return more
}

// checkStatesResources keeps a pod from escaping a quota on CPU or memory by not saying what it needs.
func checkStatesResources(pod *corev1.Pod, q *corev1.ResourceQuota) error {
	if podresource.IsPodLevelResourcesSet(pod) {
		return nil
	}
	var problems []string
	for _, name := range sortedNames(q.Spec.Hard) {
		bare, isLimit := strings.CutPrefix(string(name), "limits.")
		resource := corev1.ResourceName(strings.TrimPrefix(bare, corev1.DefaultResourceRequestsPrefix))
		if resource != corev1.ResourceCPU && resource != corev1.ResourceMemory {
			continue
		}
		var silent []string
		for container := range containers(&pod.Spec) {
			stated := container.Resources.Requests
			if isLimit {
				stated = container.Resources.Limits
			}
			if _, ok := stated[resource]; !ok {
				silent = append(silent, container.Name)
			}
		}
		if len(silent) > 0 {
			problems = append(problems, fmt.Sprintf("%s for: %s", name, strings.Join(silent, ",")))
		}
	}
	if len(problems) > 0 {
		return fmt.Errorf("failed quota: %s: must specify %s", q.Name, strings.Join(problems, "; "))
	}
	return nil
}

func amounts(list corev1.ResourceList, names []corev1.ResourceName) string {
	pairs := make([]string, len(names))
	for i, name := range names {
		pairs[i] = string(name) + "=" + amountIn(list, name)
	}
	return strings.Join(pairs, ",")
}
