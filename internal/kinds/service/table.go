package service

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/keelson-io/keelson/kind"
)

const none = "<none>"

func serviceColumns() []kind.Column[*corev1.Service] {
	return []kind.Column[*corev1.Service]{
		kind.NameColumn[*corev1.Service](),
		{
			Name: "Type", Description: "How the Service is exposed.",
			Cell: func(s *corev1.Service, _ time.Time) any { return string(s.Spec.Type) },
		},
		{
			Name: "Cluster-IP", Description: "Its first address inside the cluster.",
			Cell: func(s *corev1.Service, _ time.Time) any { return cmp.Or(s.Spec.ClusterIP, none) },
		},
		{Name: "External-IP", Description: "Its addresses or names outside the cluster.", Cell: externalAddresses},
		{Name: "Port(s)", Description: "Its ports, with their node ports.", Cell: servicePorts},
		kind.AgeColumn[*corev1.Service](),
		{
			Name: "Selector", Description: "The labels of the pods that serve it.", Wide: true,
			Cell: func(s *corev1.Service, _ time.Time) any { return labels.FormatLabels(s.Spec.Selector) },
		},
	}
}

func externalAddresses(s *corev1.Service, _ time.Time) any {
	if alias(s) {
		return s.Spec.ExternalName
	}
	if !balanced(s) {
		return cmp.Or(strings.Join(s.Spec.ExternalIPs, ","), none)
	}
	var points []string
	for _, ingress := range s.Status.LoadBalancer.Ingress {
		if point := cmp.Or(ingress.IP, ingress.Hostname); point != "" {
			points = append(points, point)
		}
	}
	slices.Sort(points)
	return cmp.Or(strings.Join(append(slices.Compact(points), s.Spec.ExternalIPs...), ","), "<pending>")
}

func servicePorts(s *corev1.Service, _ time.Time) any {
	ports := make([]string, len(s.Spec.Ports))
	for i, port := range s.Spec.Ports {
		ports[i] = fmt.Sprintf("%d/%s", port.Port, port.Protocol)
		if port.NodePort > 0 {
			ports[i] = fmt.Sprintf("%d:%d/%s", port.Port, port.NodePort, port.Protocol)
		}
	}
	return cmp.Or(strings.Join(ports, ","), none)
}

// digest is a cell that shows the first few of many entries, and counts the rest.
type digest struct {
	shown []string
	more  int
}

// add counts an entry, and words it only if it is shown.
func (d *digest) add(entry func() string) {
	if len(d.shown) < 3 {
		d.shown = append(d.shown, entry())
	} else {
		d.more++
	}
}

func (d *digest) String() string {
	if d.more > 0 {
		return fmt.Sprintf("%s + %d more...", strings.Join(d.shown, ","), d.more)
	}
	return strings.Join(d.shown, ",")
}
