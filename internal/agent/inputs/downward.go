package inputs

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"

	"github.com/keelson-io/keelson/internal/agent/engine"
)

// field returns a field of a Pod as the downward API shows it.
func field(pod *corev1.Pod, path string) (string, error) {
	name, key, keyed := strings.Cut(strings.TrimSuffix(path, "']"), "['")
	entries := pod.Annotations
	switch name {
	case "metadata.name":
		return pod.Name, nil
	case "metadata.namespace":
		return pod.Namespace, nil
	case "metadata.uid":
		return string(pod.UID), nil
	case "spec.nodeName", "spec.host":
		return pod.Spec.NodeName, nil
	case "spec.serviceAccountName":
		return pod.Spec.ServiceAccountName, nil
	case "status.hostIP", "status.hostIPs":
		return pod.Status.HostIP, nil
	case "status.podIP":
		return pod.Status.PodIP, nil
	case "status.podIPs":
		var addresses []string
		for _, address := range pod.Status.PodIPs {
			addresses = append(addresses, address.IP)
		}
		return strings.Join(addresses, ","), nil
	case "metadata.labels":
		entries = pod.Labels
	case "metadata.annotations":
	default:
		return "", fmt.Errorf("the downward API has no field %q", path)
	}
	if keyed {
		return entries[key], nil
	}
	var lines []string
	for _, key := range slices.Sorted(maps.Keys(entries)) {
		lines = append(lines, key+"="+strconv.Quote(entries[key]))
	}
	return strings.Join(lines, "\n"), nil
}

// amount returns a request or a limit in units of the divisor, rounded up. No limit means all that the node has.
func (s *Store) amount(pod *corev1.Pod, c *corev1.Container, ref *corev1.ResourceFieldSelector) (string, error) {
	if ref.ContainerName != "" {
		all := engine.Containers(pod)
		i := slices.IndexFunc(all, func(c *corev1.Container) bool { return c.Name == ref.ContainerName })
		if i < 0 {
			return "", fmt.Errorf("the Pod has no container %q", ref.ContainerName)
		}
		c = all[i]
	}
	bound, text, _ := strings.Cut(ref.Resource, ".")
	name := corev1.ResourceName(text)
	quantity := c.Resources.Requests[name]
	if bound == "limits" {
		if quantity = c.Resources.Limits[name]; quantity.IsZero() {
			quantity = s.node.Allocatable[name]
		}
	}
	divisor := ref.Divisor
	if divisor.IsZero() {
		divisor = *resource.NewQuantity(1, resource.DecimalSI)
	}
	value, unit := quantity.Value(), divisor.Value()
	if name == corev1.ResourceCPU {
		value, unit = quantity.MilliValue(), divisor.MilliValue()
	}
	return strconv.FormatInt((value+unit-1)/unit, 10), nil
}
