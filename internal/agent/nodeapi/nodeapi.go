// Package nodeapi is what a node serves: the paths and protocols of a kubelet, so that the server treats both alike,
// and besides them its report and connections to its Pods. It reaches the node only through host.Host.
package nodeapi

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	keelsonv1 "github.com/keelson-io/keelson/apis/keelson/v1"
	"github.com/keelson-io/keelson/internal/agent/host"
	"github.com/keelson-io/keelson/internal/tunnel"
)

// Node is what a handler answers from.
type Node struct {
	host.Host
	// Report returns the present report. Measure returns figures that any number of callers may share.
	Report  func(*http.Request) *keelsonv1.NodeReport
	Measure func(context.Context) (host.Usage, error)
}

// Handler trusts every caller. On a listener it belongs behind a Guard.
func Handler(n Node) http.Handler {
	mux := http.NewServeMux()
	for pattern, serve := range map[string]func(http.ResponseWriter, *http.Request) error{
		"GET /healthz":          n.serveHealth,
		"GET /report":           func(w http.ResponseWriter, r *http.Request) error { return answer(w, http.StatusOK, n.Report(r)) },
		"GET /pods":             n.servePods,
		"GET /metrics":          n.serveMetrics,
		"GET /metrics/resource": n.serveMetrics,

		"GET /containerLogs/{namespace}/{pod}/{container}": n.serveLogs,
		"POST /exec/{namespace}/{pod}/{container}":         n.serveExec,
		"POST /attach/{namespace}/{pod}/{container}":       n.serveAttach,
		"POST /portForward/{namespace}/{pod}":              n.servePortForward,
		"POST /dial/{namespace}/{pod}/{port}":              n.serveDial,
	} {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			if err := serve(w, r); err != nil {
				refuse(w, err)
			}
		})
	}
	return mux
}

func answer(w http.ResponseWriter, code int, value any) error {
	data, err := json.Marshal(value)
	if err == nil {
		w.Header().Set("Content-Type", "application/json")
		w.WriteHeader(code)
		_, _ = w.Write(append(data, '\n')) // Only a caller who has gone fails this.
	}
	return err
}

func statusOf(err error) metav1.Status {
	status := metav1.Status{Status: metav1.StatusFailure, Code: http.StatusInternalServerError, Message: err.Error()}
	if known := apierrors.APIStatus(nil); errors.As(err, &known) {
		status = known.Status()
	}
	status.Kind, status.APIVersion = "Status", "v1"
	return status
}

func refuse(w http.ResponseWriter, err error) {
	status := statusOf(err)
	_ = answer(w, int(status.Code), status) // A Status can be encoded.
}

func (n Node) serveHealth(w http.ResponseWriter, r *http.Request) error {
	if err := n.Health(r.Context()); err != nil {
		return err
	}
	_, _ = io.WriteString(w, "ok")
	return nil
}

func (n Node) servePods(w http.ResponseWriter, _ *http.Request) error {
	list := corev1.PodList{TypeMeta: metav1.TypeMeta{Kind: "PodList", APIVersion: "v1"}, Items: []corev1.Pod{}}
	for _, pod := range n.Pods() {
		list.Items = append(list.Items, *pod)
	}
	return answer(w, http.StatusOK, list)
}

// requirePod refuses with a code while that is still possible, before an upgrade.
func (n Node) requirePod(r *http.Request) error {
	for _, pod := range n.Pods() {
		if pod.Namespace == r.PathValue("namespace") && pod.Name == r.PathValue("pod") {
			return nil
		}
	}
	return apierrors.NewNotFound(corev1.Resource("pods"), r.PathValue("pod"))
}

func (n Node) serveLogs(w http.ResponseWriter, r *http.Request) error {
	options, err := tunnel.LogOptions(r.PathValue("pod"), r.URL.Query())
	if err != nil {
		return err
	}
	options.Container = r.PathValue("container")
	w.Header().Set("Content-Type", "text/plain")
	out := &logWriter{to: w, follow: options.Follow}
	err = n.Logs(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), options, out)
	if err != nil && out.begun {
		panic(http.ErrAbortHandler)
	}
	return err
}

type logWriter struct {
	to            http.ResponseWriter
	follow, begun bool
}

func (w *logWriter) Write(data []byte) (int, error) {
	w.begun = true
	n, err := w.to.Write(data)
	if err == nil && w.follow {
		err = http.NewResponseController(w.to).Flush()
	}
	return n, err
}

func parsePort(text string) (int32, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, apierrors.NewBadRequest("the port must be a number from 1 to 65535")
	}
	return int32(port), nil
}

// serveDial names a Pod, never an address, so that nothing else on the node's network can be reached.
func (n Node) serveDial(w http.ResponseWriter, r *http.Request) error {
	port, err := parsePort(r.PathValue("port"))
	if err != nil {
		return err
	}
	if r.Header.Get("Upgrade") != tunnel.Bytes {
		return apierrors.NewBadRequest("this path needs an upgrade to " + tunnel.Bytes)
	}
	conn, err := n.Dial(r.Context(), r.PathValue("namespace"), r.PathValue("pod"), port)
	if err != nil {
		return err
	}
	return tunnel.Grant(r.Context(), w, conn)
}
