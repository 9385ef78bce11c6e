package core

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/keelson-io/keelson/kind"
)

func nodeColumns() []kind.Column[*corev1.Node] {
	address := func(name string, which corev1.NodeAddressType) kind.Column[*corev1.Node] {
		return kind.Column[*corev1.Node]{
			Name: name, Description: "The node's first address of the type " + string(which) + ".", Wide: true,
			Cell: func(n *corev1.Node, _ time.Time) any {
				for _, address := range n.Status.Addresses {
					if address.Type == which {
						return address.Address
					}
				}
				return "<none>"
			},
		}
	}
	reported := func(name, what string, value func(*corev1.NodeSystemInfo) string) kind.Column[*corev1.Node] {
		return kind.Column[*corev1.Node]{
			Name: name, Description: "The " + what + " that the node reports.", Wide: true,
			Cell: func(n *corev1.Node, _ time.Time) any { return cmp.Or(value(&n.Status.NodeInfo), "<unknown>") },
		}
	}
	return []kind.Column[*corev1.Node]{
		kind.NameColumn[*corev1.Node](),
		{Name: "Status", Description: "Whether the node is ready and takes new pods.", Cell: nodeStatus},
		{Name: "Roles", Description: "The roles that the node's labels name.", Cell: nodeRoles},
		kind.AgeColumn[*corev1.Node](),
		{
			Name: "Version", Description: "The version of the node's kubelet.",
			Cell: func(n *corev1.Node, _ time.Time) any { return n.Status.NodeInfo.KubeletVersion },
		},
		address("Internal-IP", corev1.NodeInternalIP),
		address("External-IP", corev1.NodeExternalIP),
		reported("OS-Image", "operating system", func(i *corev1.NodeSystemInfo) string { return i.OSImage }),
		reported("Kernel-Version", "kernel", func(i *corev1.NodeSystemInfo) string { return i.KernelVersion }),
		reported("Container-Runtime", "container runtime", func(i *corev1.NodeSystemInfo) string {
			return i.ContainerRuntimeVersion
		}),
	}
}

func nodeStatus(n *corev1.Node, _ time.Time) any {
	status := "Unknown"
	for _, condition := range n.Status.Conditions {
		if condition.Type == corev1.NodeReady {
			status = "NotReady"
			if condition.Status == corev1.ConditionTrue {
				status = "Ready"
			}
		}
	}
	if n.Spec.Unschedulable {
		status += ",SchedulingDisabled"
	}
	return status
}

func nodeRoles(n *corev1.Node, _ time.Time) any {
	var roles []string
	for key, value := range n.Labels {
		if role, ok := strings.CutPrefix(key, "node-role.kubernetes.io/"); ok && role != "" {
			roles = append(roles, role)
		} else if key == "kubernetes.io/role" && value != "" {
			roles = append(roles, value)
		}
	}
	slices.Sort(roles)
	return cmp.Or(strings.Join(slices.Compact(roles), ","), "<none>")
}
