package main

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"io"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// readyNode has what a kubelet reports of itself, with ten images.
func readyNode(i int) *corev1.Node {
	room := corev1.ResourceList{"cpu": resource.MustParse("16"), "memory": resource.MustParse("64Gi"), "pods": resource.MustParse("110")}
	node := &corev1.Node{
		TypeMeta: core("Node"),
		ObjectMeta: metav1.ObjectMeta{
			Name: nodeName(i), Labels: map[string]string{"kubernetes.io/hostname": nodeName(i), "kubernetes.io/os": "linux"},
		},
		Status: corev1.NodeStatus{
			Capacity: room, Allocatable: room,
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeHostName, Address: nodeName(i)}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue, Reason: "KubeletReady"}},
			NodeInfo:   corev1.NodeSystemInfo{MachineID: serial(i), OperatingSystem: "linux", Architecture: "amd64"},
		},
	}
	for image := range 10 {
		name := fmt.Sprintf("registry.example.com/shop/part-%d@sha256:%064d", image, image)
		node.Status.Images = append(node.Status.Images, corev1.ContainerImage{Names: []string{name}, SizeBytes: 100 << 20})
	}
	return node
}

// kubelet watches the Pods of one Node as the real one does: in protobuf, on a connection of its own. It must get an
// event for each write that it has been told of, and no other. Writers run at once, so the order is not known.
type kubelet struct {
	client *client
	ended  chan struct{}

	mu  sync.Mutex
	due []dueEvent
}

type dueEvent struct{ eventType, text []byte }

// expect comes before the write.
func (k *kubelet) expect(eventType, text string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.due = append(k.due, dueEvent{[]byte(eventType), []byte(text)})
}

func (k *kubelet) lacking() int {
	k.mu.Lock()
	defer k.mu.Unlock()
	return len(k.due)
}

// receive returns only with an error.
func (k *kubelet) receive(stream io.Reader) error {
	for events := bufio.NewReaderSize(stream, eventBytes); ; {
		event, err := k.client.encoding.nextEvent(events)
		if err != nil {
			return err
		}
		k.mu.Lock()
		i := slices.IndexFunc(k.due, func(d dueEvent) bool { return bytes.Contains(event, d.eventType) && bytes.Contains(event, d.text) })
		if i >= 0 {
			k.due = slices.Delete(k.due, i, i+1)
		}
		k.mu.Unlock()
		if i < 0 {
			return fmt.Errorf("got an event for no write: %.400q", event)
		}
	}
}

// startKubelets leaves them watching until ctx ends.
func (c *cluster) startKubelets(ctx context.Context, fail func(error)) error {
	config, err := c.newAccount(ctx, "kubelets")
	if err != nil {
		return err
	}
	c.kubelets = make([]*kubelet, c.scale)
	_, err = inParallel(ctx, c.scale, c.connections, func(_ context.Context, _, node int) error {
		own, err := connect(ctx, config, "protobuf", 1)
		if err != nil {
			return err
		}
		// Without a time of its own a watch would be ended after 30 minutes.
		path := fmt.Sprintf("/api/v1/pods?watch=true&timeoutSeconds=%.0f&fieldSelector=spec.nodeName%%3D%s", c.budget.Seconds()+1, nodeName(node))
		stream, err := own.open(ctx, 0, get(path), own.encoding.mediaType)
		if err != nil {
			return err
		}
		k := &kubelet{client: own, ended: make(chan struct{})}
		c.kubelets[node] = k
		go func() {
			defer close(k.ended)
			defer stream.Close()
			if err := k.receive(stream); ctx.Err() == nil {
				fail(fmt.Errorf("the watcher of %s: %w", nodeName(node), err))
			}
		}()
		return nil
	})
	if err != nil {
		return err
	}
	m, err := readMemory(c.server.PIDs)
	c.note("Resident memory with the Nodes and their watchers", "MB", 0, m.resident)
	return err
}

// awaitKubelets returns once each has the events of all writes so far.
func (c *cluster) awaitKubelets(ctx context.Context) error {
	deadline := time.Now().Add(deliveryLimit)
	for node, k := range c.kubelets {
		for ; k.lacking() > 0; time.Sleep(time.Millisecond) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if time.Now().After(deadline) {
				return fmt.Errorf("the watcher of %s lacks %d events after %v", nodeName(node), k.lacking(), deliveryLimit)
			}
		}
	}
	return nil
}

// dismissKubelets follows the end of their context.
func (c *cluster) dismissKubelets() {
	for _, k := range c.kubelets {
		if k != nil {
			<-k.ended
			k.client.close()
		}
	}
	c.kubelets = nil
}
