package nodeapi

import (
	"context"
	"fmt"
	"io"
	"net/http"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/portforward"
	"k8s.io/streaming/pkg/httpstream"
)

// maxForwards is how many connections one port-forward carries at once.
const maxForwards = 1024

// servePortForward pairs the client's streams: each connection has one for its data and one for an error.
func (n Node) servePortForward(w http.ResponseWriter, r *http.Request) error {
	if err := n.requirePod(r); err != nil {
		return err
	}
	s := upgrade(w, r, portforward.PortForwardV1Name)
	if s == nil {
		return nil
	}
	defer s.Close()
	unpaired, busy := map[string]httpstream.Stream{}, make(chan struct{}, maxForwards)
	for len(unpaired) < maxForwards {
		data := s.next(s.ctx)
		if data == nil {
			break
		}
		id := data.Headers().Get(corev1.PortForwardRequestIDHeader)
		failure := unpaired[id]
		if failure == nil {
			unpaired[id] = data
			continue
		}
		delete(unpaired, id)
		if data.Headers().Get(corev1.StreamType) == corev1.StreamTypeError {
			data, failure = failure, data
		}
		go func() {
			defer s.RemoveStreams(data, failure)
			port := data.Headers().Get(corev1.PortHeader)
			err := fmt.Errorf("the limit is %d connections at once", maxForwards)
			select {
			case busy <- struct{}{}:
				err = n.forward(s.ctx, r.PathValue("namespace"), r.PathValue("pod"), port, data)
				<-busy
			default:
			}
			if err != nil {
				_, _ = fmt.Fprintf(failure, "error forwarding port %s to pod %s: %v", port, r.PathValue("pod"), err)
			}
			_, _ = failure.Close(), data.Close()
			// Data that no one reads would hold up the other connections.
			_, _ = io.Copy(io.Discard, data)
		}()
	}
	return nil
}

// forward lasts until the Pod has said all. A client that has finished sending still gets the answer.
func (n Node) forward(ctx context.Context, namespace, pod, portText string, data io.ReadWriter) error {
	port, err := parsePort(portText)
	if err != nil {
		return err
	}
	conn, err := n.Dial(ctx, namespace, pod, port)
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	go func() {
		_, _ = io.Copy(conn, data)
		if half, ok := conn.(interface{ CloseWrite() error }); ok {
			_ = half.CloseWrite()
		} else {
			_ = conn.Close()
		}
	}()
	// kubectl ends all its connections at an error in one, and a reset by either side is only the end of this one.
	_, _ = io.Copy(data, conn)
	return nil
}
