package usage

import (
	"context"
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	resourcev1 "k8s.io/api/resource/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/keelson-io/keelson/internal/controller"
	"github.com/keelson-io/keelson/internal/quota"
)

// ledger is a quota that is being counted.
type ledger struct {
	*corev1.ResourceQuota
	// names has what the quota limits, by the resource that uses it.
	names map[schema.GroupResource][]corev1.ResourceName
	used  corev1.ResourceList
}

func newLedger(q *corev1.ResourceQuota) *ledger {
	l := &ledger{ResourceQuota: q, names: map[schema.GroupResource][]corev1.ResourceName{}, used: corev1.ResourceList{}}
	for name := range q.Spec.Hard {
		if source, ok := quota.Source(name); ok {
			l.names[source] = append(l.names[source], name)
		}
		if amount, ok := q.Status.Used[name]; ok {
			l.used[name] = amount
		}
	}
	return l
}

// count enters in the ledgers what the objects of one resource use, unless it fails.
func (a *accountant) count(ctx context.Context, namespace string, r *controller.Resource, ledgers []*ledger) error {
	source, now := r.GroupResource, time.Now()
	sums := make([]corev1.ResourceList, len(ledgers))
	for i, l := range ledgers {
		sums[i] = corev1.ResourceList{}
		for _, name := range l.names[source] {
			sums[i][name] = resource.Quantity{Format: resource.DecimalSI}
		}
	}
	var lapse time.Time
	err := a.each(ctx, namespace, r, func(obj runtime.Object) {
		usage := quota.Usage(source, obj, now)
		for i, l := range ledgers {
			if quota.InScope(&l.Spec, obj) {
				for _, name := range l.names[source] {
					quota.Add(sums[i], name, usage[name])
				}
			}
		}
		if at := lapseOf(obj); at.After(now) && (lapse.IsZero() || at.Before(lapse)) {
			lapse = at
		}
	})
	if err != nil {
		return err
	}
	for i, l := range ledgers {
		maps.Copy(l.used, sums[i])
	}
	if !lapse.IsZero() {
		a.AddAfter(namespace, time.Until(lapse))
	}
	return nil
}

// lapseOf returns a time by which a Pod that is stuck in its deletion has stopped counting, which no event tells.
func lapseOf(obj runtime.Object) time.Time {
	pod, ok := obj.(*corev1.Pod)
	if !ok || pod.DeletionTimestamp == nil || pod.DeletionGracePeriodSeconds == nil {
		return time.Time{}
	}
	return pod.DeletionTimestamp.Add(time.Duration(*pod.DeletionGracePeriodSeconds+1) * time.Second)
}

// each visits the objects of a resource, in as much detail as their usage needs.
func (a *accountant) each(ctx context.Context, namespace string, r *controller.Resource, visit func(runtime.Object)) error {
	path := r.Path(namespace, "")
	switch {
	case !quota.Detailed(r.GroupResource):
		return a.ListMeta(ctx, path, func(*controller.Meta) { visit(&metav1.PartialObjectMetadata{}) })
	case r.Resource == "pods":
		return controller.List(ctx, a.Client, path, func(obj *corev1.Pod) { visit(obj) })
	case r.Resource == "services":
		return controller.List(ctx, a.Client, path, func(obj *corev1.Service) { visit(obj) })
	case r.Resource == "persistentvolumeclaims":
		return controller.List(ctx, a.Client, path, func(obj *corev1.PersistentVolumeClaim) { visit(obj) })
	}
	return controller.List(ctx, a.Client, path, func(obj *resourcev1.ResourceClaim) { visit(obj) })
}
