package service

import (
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/keelson-io/keelson/internal/kinds/check"
	"github.com/keelson-io/keelson/kind"
)

// record names the object that keeps an address or a node port taken.
type record struct{ resource, name string }

// recordsOf returns the records that exist for as long as s is stored as it is. s may be nil.
func recordsOf(s *corev1.Service) sets.Set[record] {
	records := sets.New[record]()
	if s == nil {
		return records
	}
	for _, text := range s.Spec.ClusterIPs {
		if address := check.LooseIP(text); address.IsValid() {
			records.Insert(record{addressResource, address.String()})
		}
	}
	if onNodes(s) {
		for port := range nodePortsOf(s) {
			records.Insert(record{nodePortResource, nodePortName(port)})
		}
	}
	if healthChecked(s) {
		records.Insert(record{nodePortResource, nodePortName(s.Spec.HealthCheckNodePort)})
	}
	return records
}

// recordAllocations writes what a Service gains and erases what it gives up, in its own transaction.
func recordAllocations(c *kind.Call, s, old *corev1.Service) error {
	now, before := recordsOf(s), recordsOf(old)
	for r := range before.Difference(now) {
		c.Remove(r.resource, "", r.name)
	}
	for r := range now.Difference(before) {
		if err := c.Put(r.resource, r.object(s)); err != nil {
			return err
		}
	}
	return nil
}

func (r record) object(owner *corev1.Service) kind.Object {
	if r.resource == nodePortResource {
		return &metav1.PartialObjectMetadata{ObjectMeta: metav1.ObjectMeta{Name: r.name}}
	}
	return &networkingv1.IPAddress{
		ObjectMeta: metav1.ObjectMeta{Name: r.name, Labels: map[string]string{
			networkingv1.LabelIPAddressFamily: string(familyOf(check.LooseIP(r.name))),
			networkingv1.LabelManagedBy:       "ipallocator.k8s.io",
		}},
		Spec: networkingv1.IPAddressSpec{
			ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: owner.Namespace, Name: owner.Name},
		},
	}
}
