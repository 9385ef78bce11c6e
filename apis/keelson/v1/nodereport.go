package v1

import (
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// StatusModeLabel is on every Node that an agent runs. Its value is a StatusMode.
const StatusModeLabel = "keelson.dev/status-mode"

// StatusMode is how a node's reports reach the server.
type StatusMode string

// The modes. With StatusBoth the agent pushes, and the server polls when a push is overdue.
const (
	StatusPush StatusMode = "push"
	StatusPoll StatusMode = "poll"
	StatusBoth StatusMode = "both"
)

// NodeReport is what an agent says about its node. It is the subresource "report" of a Node, and is never stored: the
// server keeps the latest in memory, and writes only Status to the Node.
type NodeReport struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	// Edition changes whenever the agent has something new to say. A heartbeat is a report with nothing else.
	Edition string             `json:"edition,omitempty"`
	Mode    StatusMode         `json:"mode,omitempty"`
	Status  *corev1.NodeStatus `json:"status,omitempty"`
	// Usage is absent until the agent has measured twice.
	Usage *NodeUsage `json:"usage,omitempty"`

	// Age is how long ago the agent last sent or confirmed the report. It is absent if no replica has one.
	Age *metav1.Duration `json:"age,omitempty"`
	// Tunnel is set while the agent's tunnel is open.
	Tunnel *NodeTunnel `json:"tunnel,omitempty"`
}

// NodeReportList has one report for each Node of a workspace, without the figures of Pods.
type NodeReportList struct {
	metav1.TypeMeta `json:",inline"`

	Items []NodeReport `json:"items"`
}

// NodeTunnel is the connection by which the server reaches an agent.
type NodeTunnel struct {
	// Replica is the address of the server that holds it.
	Replica string          `json:"replica"`
	Age     metav1.Duration `json:"age"`
}

// NodeUsage is what a node and its containers use.
type NodeUsage struct {
	// Window is the time over which the use of CPU is averaged.
	Window  metav1.Duration `json:"window"`
	Figures `json:",inline"`
	// Containers are in the order of namespace, Pod and name.
	Containers []ContainerUsage `json:"containers,omitempty"`
}

// ContainerUsage is what one running container uses.
type ContainerUsage struct {
	Namespace string `json:"namespace"`
	Pod       string `json:"pod"`
	Name      string `json:"name"`
	Figures   `json:",inline"`
}

// Figures are a use of CPU, and a working set of memory.
type Figures struct {
	Nanocores   int64 `json:"nanocores"`
	MemoryBytes int64 `json:"memoryBytes"`
}

// NodeReceipt is the server's answer to a report.
type NodeReceipt struct {
	// Resend asks for the whole report, in answer to a heartbeat whose edition this server does not have.
	Resend bool `json:"resend,omitempty"`
	// ClientAuthorities are those whose client certificates count in the node's workspace, in PEM. Only a node that
	// listens is told.
	ClientAuthorities string `json:"clientAuthorities,omitempty"`
}
