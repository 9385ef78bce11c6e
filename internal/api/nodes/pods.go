package nodes

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"slices"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/keelson-io/keelson/internal/api/proxy"
	"github.com/keelson-io/keelson/internal/tunnel"
	"github.com/keelson-io/keelson/kind"
)

func badRequest(format string, args ...any) error {
	return apierrors.NewBadRequest(fmt.Sprintf(format, args...))
}

func unavailable(format string, args ...any) error {
	return apierrors.NewServiceUnavailable(fmt.Sprintf(format, args...))
}

// unreached words an error on the way to something, unless that has answered with a status.
func unreached(what string, err error) error {
	if status := apierrors.APIStatus(nil); err == nil || errors.As(err, &status) {
		return err
	}
	return unavailable("error trying to reach %s: %v", what, err)
}

// errand is one request to a node's own API.
type errand struct {
	nodeID
	path  string
	query url.Values
	// unverified is the user's wish not to verify a kubelet.
	unverified bool
}

func (e errand) target() string { return (&url.URL{Path: e.path, RawQuery: e.query.Encode()}).String() }

func (e errand) failed(err error) error { return unreached(fmt.Sprintf("node %q", e.name), err) }

// locate returns the errand for a verb such as "exec" on a Pod, or on one of its containers if that is not nil. Its
// node's name is empty if the Pod has none yet. Clients know the refusals by their words.
func locate(c *kind.Connection, verb string, container *string) (errand, error) {
	pod, err := kind.Get[*corev1.Pod](c.Cluster(), "pods", c.Namespace, c.Name)
	if err != nil {
		return errand{}, err
	}
	e := errand{nodeID: nodeID{c.Workspace, pod.Spec.NodeName}, path: "/" + verb + "/" + pod.Namespace + "/" + pod.Name, query: url.Values{}}
	if container == nil {
		return e, nil
	}
	var names []string
	for _, list := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range list {
			names = append(names, list[i].Name)
		}
	}
	for i := range pod.Spec.EphemeralContainers {
		names = append(names, pod.Spec.EphemeralContainers[i].Name)
	}
	switch name := *container; {
	case name == "" && len(pod.Spec.Containers) == 1:
		e.path += "/" + pod.Spec.Containers[0].Name
	case name == "":
		return e, badRequest("a container name must be specified for pod %s, choose one of: %v", pod.Name, names)
	case !slices.Contains(names, name):
		return e, badRequest("container %s is not valid for pod %s", name, pod.Name)
	default:
		e.path += "/" + name
	}
	return e, nil
}

func (f *Fleet) serveLog(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	query := r.URL.Query()
	options, err := tunnel.LogOptions(c.Name, query)
	if err != nil {
		return err
	}
	e, err := locate(c, "containerLogs", &options.Container)
	if err != nil {
		return err
	}
	if e.name == "" {
		w.WriteHeader(http.StatusNoContent)
		return nil
	}
	e.unverified = options.InsecureSkipTLSVerifyBackend
	for name, set := range map[string]bool{"follow": options.Follow, "previous": options.Previous, "timestamps": options.Timestamps} {
		if set {
			e.query.Set(name, "true")
		}
	}
	for _, name := range []string{"sinceSeconds", "sinceTime", "tailLines", "limitBytes"} {
		if value := query.Get(name); value != "" {
			e.query.Set(name, value)
		}
	}
	if isWebSocket(r) {
		return f.logToSocket(w, r, e)
	}
	return f.forward(w, r, http.MethodGet, e)
}

func (f *Fleet) serveExec(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	o := c.Options.(*corev1.PodExecOptions)
	return f.serveCommand(w, r, c, "exec", o)
}

func (f *Fleet) serveAttach(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	o := c.Options.(*corev1.PodAttachOptions)
	return f.serveCommand(w, r, c, "attach",
		&corev1.PodExecOptions{Stdin: o.Stdin, Stdout: o.Stdout, Stderr: o.Stderr, TTY: o.TTY, Container: o.Container})
}

func (f *Fleet) serveCommand(w http.ResponseWriter, r *http.Request, c *kind.Connection, verb string, o *corev1.PodExecOptions) error {
	e, err := locate(c, verb, &o.Container)
	if err != nil {
		return err
	}
	if err := readyForUpgrade(r, c, e); err != nil {
		return err
	}
	e.query[corev1.ExecCommandParam] = o.Command
	o.Stderr = o.Stderr && !o.TTY // A terminal has one output.
	for name, set := range map[string]bool{
		corev1.ExecStdinParam: o.Stdin, corev1.ExecStdoutParam: o.Stdout, corev1.ExecStderrParam: o.Stderr, corev1.ExecTTYParam: o.TTY,
	} {
		if set {
			e.query.Set(name, "1")
		}
	}
	if isWebSocket(r) {
		return f.translateCommand(w, r, e, o)
	}
	return f.forward(w, r, http.MethodPost, e)
}

func (f *Fleet) servePortForward(w http.ResponseWriter, r *http.Request, c *kind.Connection) error {
	e, err := locate(c, "portForward", nil)
	if err != nil {
		return err
	}
	if err := readyForUpgrade(r, c, e); err != nil {
		return err
	}
	if isWebSocket(r) {
		return f.translatePortForward(w, r, e, c.Options.(*corev1.PodPortForwardOptions).Ports)
	}
	return f.forward(w, r, http.MethodPost, e)
}

func readyForUpgrade(r *http.Request, c *kind.Connection, e errand) error {
	switch {
	case e.name == "":
		return badRequest("pod %s does not have a host assigned", c.Name)
	case !proxy.IsUpgrade(r):
		return badRequest("Upgrade request required")
	}
	return nil
}

// forward passes a request on as it is, and turns a refusal into a status.
func (f *Fleet) forward(w http.ResponseWriter, r *http.Request, method string, e errand) error {
	r = r.WithContext(r.Context())
	r.Method = method
	return e.failed(proxy.Forward(w, r, proxy.Target{
		Transport: f.transport(e), URL: &url.URL{Scheme: "http", Host: "node", Path: e.path, RawQuery: e.query.Encode()}, Stream: true,
		Inspect: func(answer *http.Response) error {
			if answer.StatusCode >= http.StatusMultipleChoices {
				return tunnel.Refusal(answer)
			}
			// What a container prints is no page, whatever its node says.
			answer.Header.Set("Content-Type", "text/plain")
			return nil
		},
	}))
}

func (f *Fleet) transport(e errand) http.RoundTripper {
	return proxy.Dialing(func(ctx context.Context) (net.Conn, error) { return f.dialNode(ctx, e.nodeID, e.unverified) })
}

// get returns a successful answer, whose body the caller must close.
func (f *Fleet) get(ctx context.Context, e errand, header http.Header) (*http.Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://node"+e.target(), nil)
	if err != nil {
		return nil, err
	}
	request.Header = header
	answer, err := f.transport(e).RoundTrip(request)
	if err != nil {
		return nil, e.failed(err)
	}
	if answer.StatusCode != http.StatusOK {
		defer answer.Body.Close()
		return nil, tunnel.Refusal(answer)
	}
	return answer, nil
}
