package nodes

import (
	"net/url"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/keelson-io/keelson/internal/tunnel"
)

// maxPorts is what a WebSocket's 255 channels allow, at two for each port.
const maxPorts = 127

func execOptions(query url.Values, _ string) (runtime.Object, error) {
	return &corev1.PodExecOptions{
		Stdin: tunnel.IsSet(query, "stdin"), Stdout: tunnel.IsSet(query, "stdout"), Stderr: tunnel.IsSet(query, "stderr"),
		TTY: tunnel.IsSet(query, "tty"), Container: query.Get("container"), Command: query["command"],
	}, nil
}

func attachOptions(query url.Values, _ string) (runtime.Object, error) {
	return &corev1.PodAttachOptions{
		Stdin: tunnel.IsSet(query, "stdin"), Stdout: tunnel.IsSet(query, "stdout"), Stderr: tunnel.IsSet(query, "stderr"),
		TTY: tunnel.IsSet(query, "tty"), Container: query.Get("container"),
	}, nil
}

func portForwardOptions(query url.Values, _ string) (runtime.Object, error) {
	options := &corev1.PodPortForwardOptions{}
	for _, list := range query["ports"] {
		for text := range strings.SplitSeq(list, ",") {
			port, err := strconv.ParseUint(text, 10, 16)
			if err != nil {
				return nil, apierrors.NewBadRequest("cannot convert to []int32: " + err.Error())
			}
			if options.Ports = append(options.Ports, int32(port)); len(options.Ports) > maxPorts {
				return nil, badRequest("one request forwards at most %d ports", maxPorts)
			}
		}
	}
	return options, nil
}

func podProxyOptions(_ url.Values, subpath string) (runtime.Object, error) {
	return &corev1.PodProxyOptions{Path: subpath}, nil
}

func serviceProxyOptions(_ url.Values, subpath string) (runtime.Object, error) {
	return &corev1.ServiceProxyOptions{Path: subpath}, nil
}

func nodeProxyOptions(_ url.Values, subpath string) (runtime.Object, error) {
	return &corev1.NodeProxyOptions{Path: subpath}, nil
}
