package agent

import (
	"maps"
	"os"
	"runtime"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/api/validate/content"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/keelson-io/keelson/internal/agent/host"
)

const (
	maxPods = 110
	// kubeletVersion is the release of Kubernetes whose Pods the agent knows.
	kubeletVersion = "v1.37.2+keelson"
	runtimeLabel   = "keelson.dev/runtime"
)

// describe returns a Node with all that does not depend on the machine. Its capacity is also its allocatable.
func describe(c *Config, name, address, runtimeVersion string) *corev1.Node {
	kind, _, _ := strings.Cut(runtimeVersion, "://")
	labels := map[string]string{corev1.LabelOSStable: "linux", corev1.LabelArchStable: runtime.GOARCH}
	for key, value := range map[string]string{corev1.LabelHostname: name, runtimeLabel: kind} {
		if len(content.IsLabelValue(value)) == 0 {
			labels[key] = value
		}
	}
	maps.Copy(labels, c.Labels)
	capacity := corev1.ResourceList{corev1.ResourcePods: *resource.NewQuantity(maxPods, resource.DecimalSI)}
	return &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: labels},
		Spec:       corev1.NodeSpec{Taints: c.Taints},
		Status: corev1.NodeStatus{
			Capacity: capacity, Allocatable: capacity,
			Addresses: []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: address}, {Type: corev1.NodeHostName, Address: name}},
			NodeInfo: corev1.NodeSystemInfo{
				OperatingSystem: "linux", Architecture: runtime.GOARCH, KubeletVersion: kubeletVersion, ContainerRuntimeVersion: runtimeVersion,
			},
		},
	}
}

// examine adds what this machine says of itself.
func examine(node *corev1.Node) {
	node.Status.Capacity[corev1.ResourceCPU] = *resource.NewQuantity(int64(runtime.NumCPU()), resource.DecimalSI)
	node.Status.Capacity[corev1.ResourceMemory] = *resource.NewQuantity(memory("MemTotal"), resource.BinarySI)
	info := &node.Status.NodeInfo
	info.MachineID, info.BootID = after("/etc/machine-id", ""), after("/proc/sys/kernel/random/boot_id", "")
	info.KernelVersion = after("/proc/sys/kernel/osrelease", "")
	info.OSImage = strings.Trim(after("/etc/os-release", "PRETTY_NAME="), `"'`)
}

// measure returns what this machine uses.
func measure() host.Figures {
	const tick, idle, waiting, guests = 10 * time.Millisecond, 3, 4, 8
	figures := host.Figures{Memory: memory("MemTotal") - memory("MemAvailable")}
	for i, field := range strings.Fields(after("/proc/stat", "cpu ")) {
		// The time of guests is also in that of users.
		if ticks, _ := strconv.ParseInt(field, 10, 64); i != idle && i != waiting && i < guests {
			figures.CPUTime += time.Duration(ticks) * tick
		}
	}
	return figures
}

func memory(name string) int64 {
	kilobytes, _ := strconv.ParseInt(strings.TrimSuffix(after("/proc/meminfo", name+":"), " kB"), 10, 64)
	return kilobytes << 10
}

// after returns the rest of a file's first line with a prefix, or nothing.
func after(path, prefix string) string {
	text, _ := os.ReadFile(path)
	for line := range strings.Lines(string(text)) {
		if rest, found := strings.CutPrefix(line, prefix); found {
			return strings.TrimSpace(rest)
		}
	}
	return ""
}
